# shellcheck shell=bash
# Hosts whose RDMA devices are the stand-in's; stand_in/stand_in.h lists their attributes.
source test/verbs/streams.bash

export LD_LIBRARY_PATH=$BUILD/test/verbs:$BUILD/lib STAND_IN_LOG=$work/calls

# add_device HOST NAME ATTRIBUTE...
add_device() {
    local device=$work/$1/class/infiniband/$2
    mkdir -p "$device"
    [[ -e $device/events ]] || mkfifo "$device/events"
    printf '%s\n' "${@:3}" > "$device/attributes"
}

# change HOST NAME ATTRIBUTE...
change() {
    printf '%s\n' "${@:3}" >> "$work/$1/class/infiniband/$2/attributes"
}

# announce HOST NAME EVENT
announce() {
    local -A types=([DEVICE_FATAL]=08 [PORT_ACTIVE]=09 [PORT_ERR]=0a [SM_CHANGE]=0d [GID_CHANGE]=12)
    printf '%b' "\\x${types[$3]}" 1<> "$work/$1/class/infiniband/$2/events"
}

# as HOST COMMAND...
as() {
    SYSFS_PATH=$work/$1 SIM_HOST=$1 exec "${@:2}"
}
