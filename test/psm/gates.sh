# shellcheck shell=bash
# Open MPI and libfabric look for the originals' device files before they call the library.
# Sourcing this runs the script again in mount and network namespaces of its own, where empty files
# have those names, and puts the drop-ins first on the library path.

if [[ ${1-} != --inside ]]; then
    namespaces=(--mount --net)
    ((EUID == 0)) || namespaces+=(--map-root-user)
    if ! refusal=$(unshare "${namespaces[@]}" true 2>&1); then
        echo "cannot make a private mount namespace: $refusal"
        exit 77
    fi
    stage=$(mktemp -d)
    trap 'rmdir "$stage"' EXIT
    unshare "${namespaces[@]}" "$0" --inside "$stage" "$@"
    exit
fi

stage=$2
shift 2
mount -t tmpfs stage "$stage"
ip link set lo up

mkdir "$stage"/{dev,dev/pts,dev/shm,class}
for device in null zero random urandom; do
    touch "$stage/dev/$device"
    mount --bind "/dev/$device" "$stage/dev/$device"
done
ln -s /proc/self/fd "$stage/dev/fd"
touch "$stage"/dev/{hfi1_0,ipath}
mount --rbind "$stage/dev" /dev

for card in hfi1_0 qib0; do
    mkdir -p "$stage/class/infiniband/$card/ports/1"
    echo "4: ACTIVE" > "$stage/class/infiniband/$card/ports/1/state"
done
mount --bind "$stage/class" /sys/class

export LD_LIBRARY_PATH=$BUILD/lib/skua${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} TMPDIR=$stage
export PSM_IDENTIFY=1 PSM2_IDENTIFY=1

# need PROGRAM...: skips the test unless all are installed.
need() {
    local program
    for program; do
        command -v "$program" > /dev/null || { echo "$program is not installed" && exit 77; }
    done
}

# expect PATTERN LOG
expect() {
    grep -Eq "$1" "$2" || { tail -n 40 "$2" && echo "no line matches '$1'" && exit 1; }
}
