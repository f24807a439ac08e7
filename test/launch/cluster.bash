# shellcheck shell=bash
# A cluster on one machine: host1 to host3, each with a real sshd and a /tmp of its own, and the
# host "login". The script that sources this starts again there as the ordinary user "skua", in a
# copy of the tests. The user, the keys and all files exist only in the namespaces of hosts.bash.

start_sshd() {
    mount -t tmpfs tmpfs /tmp
    mount -t tmpfs tmpfs /dev/shm
    hostname "$1"
    /usr/sbin/sshd -f /run/ssh/config -E "/run/ssh/$1.log" -o "PidFile /run/ssh/$1.pid"
}

# inside HOST COMMAND...: as root, with the host's name and files too.
inside() {
    nsenter --target "$(< "/run/ssh/$1.pid")" --net --mount --uts "${@:2}"
}

# replace FILE: with standard input, for us alone.
replace() {
    cat > "/run/${1##*/}"
    mount --bind "/run/${1##*/}" "$1"
}

add_user() {
    { grep -v '^skua:' /etc/passwd && echo "skua:*:$1:$1::/run/home:/bin/bash"; } | replace /etc/passwd
    { grep -v '^skua:' /etc/group && echo "skua:x:$1:"; } | replace /etc/group
    mkdir -p /run/home/.ssh /run/ssh /run/sshd
    ssh-keygen -q -t ed25519 -N '' -f /run/ssh/key
    ssh-keygen -q -t ed25519 -N '' -f /run/home/.ssh/id_ed25519
    cp /run/home/.ssh/{id_ed25519.pub,authorized_keys}
    echo "host?,[host?]:2222 $(< /run/ssh/key.pub)" > /run/home/.ssh/known_hosts
    # A talkative login, as on many a real cluster. Other launchers would print this.
    # shellcheck disable=SC2016
    echo '[[ $BASH_EXECUTION_STRING != *mpspawn* ]] || echo Welcome' > /run/home/.bashrc
    chown -R "$1:$1" /run/home
    printf '%s\n' "HostKey /run/ssh/key" "Port 22" "Port 2222" "StrictModes no" \
        "KexAlgorithms curve25519-sha256" > /run/ssh/config
}

# The checkout may be closed to other users. The name of the tree tries every launcher's quoting.
copy_tree() {
    local tree="/run/skua's tree"
    mkdir -p "$tree/test" /run/source
    cp -a "$BUILD"/{bin,lib,examples} "$tree"
    cp -a "$BUILD"/test/{tools,launch} "$tree/test"
    cp -a test docs /run/source
    chmod -R a+rX "$tree" /run/source
    BUILD=$tree
    cd /run/source || exit
}

build_cluster() {
    umask 022
    chmod 755 /run
    copy_tree
    add_user "$1"
    echo "hosts: files" | replace /etc/nsswitch.conf
    # host4 runs no sshd, and nothing has the address of host5.
    printf '%s\n' "127.0.0.1 localhost" "10.77.0.254 login" 10.77.0.{1\ host1,2\ host2,3\ host3} \
        10.77.0.{4\ host4,5\ host5} | replace /etc/hosts
    export -f start_sshd
    for number in 1 2 3; do
        add_host "$number"
        on "host$number" unshare --mount --uts bash -ec "start_sshd host$number"
        until [[ -s /run/ssh/host$number.pid ]]; do sleep 0.01; done
    done
    add_host 4
    mount -t tmpfs tmpfs /tmp
    mount -t tmpfs tmpfs /dev/shm
}

if [[ ! ${ON_CLUSTER:-} ]]; then
    if ((EUID != 0)) || [[ ! -x /usr/sbin/sshd ]]; then
        echo "this needs openssh-server, and root to give it a user"
        exit 77
    fi
    source test/ips/hosts.bash
    build_cluster 54321
    # shellcheck disable=SC2016 # The inner shell expands it.
    on_login=(unshare --uts bash -c 'hostname login && exec "$@"' -)
    if declare -F add_services > /dev/null; then add_services; fi
    "${on_login[@]}" setpriv --reuid skua --regid skua --clear-groups \
        env -i ON_CLUSTER=1 BUILD="$BUILD" HOME=/run/home USER=skua TMPDIR=/run/home \
        PATH=/usr/bin:/bin "test/launch/${0##*/}"
    exit
fi

source test/tools/checks.bash
# shellcheck disable=SC2034 # The tests use them.
ring=$BUILD/examples/ring job_ranks=$BUILD/test/tools/job_ranks
TOP=$PWD

# mpirun warns when it loses a harmless race with the ssh that it starts.
ranks_print() {
    output=$(sed '/plm:rsh: Warning: setpgid/d' <<< "$output")
    prints "$@"
}

# What ring prints with two ranks on each of three hosts.
ring_crossed_three_hosts() {
    local rank transports=(udp shm) lines=()
    for rank in {0..5}; do
        lines+=("rank $rank got \"hello from rank $(((rank + 5) % 6))\" over ${transports[rank % 2]}")
    done
    ranks_print "${lines[@]}"
}

# carries_our_variables LAUNCHER...: to a rank on host2.
carries_our_variables() {
    expect 0 env SKUA_BULK=stream SKUA_DEVICES='self, udp' LD_LIBRARY_PATH=/a=b skua-run "$@" \
        sh -c 'hostname; printenv SKUA_BULK SKUA_DEVICES LD_LIBRARY_PATH OMPI_MCA_pml'
    ranks_print host2 stream 'self, udp' "$BUILD/lib/skua:/a=b" skua
}

# run_manual LABEL: the commands that docs/clusters.md gives for it.
run_manual() {
    cp "$ring" .
    cp "$BUILD/test/launch/open_mpi_sum" mpi_app
    printf 'host%d slots=2\n' 1 2 3 > hosts
    "$TOP/test/manual/commands" "$TOP/docs/clusters.md" "$1" > commands
    [[ -s commands ]] || die "the manual has no commands for $1"
    expect 0 env LD_LIBRARY_PATH="$BUILD/lib" bash -e commands
}
