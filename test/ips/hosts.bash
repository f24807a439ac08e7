# shellcheck shell=bash
# Hosts on one machine. The script that sources this starts again in namespaces of its own, so its
# traffic reaches nothing else, and all that it starts or sets up ends with it.
set -euo pipefail
PATH=$PATH:/usr/sbin

if [[ ! ${IN_OWN_NETWORK:-} ]]; then
    isolate=(unshare --net --mount --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || isolate+=(--map-root-user)
    if ! "${isolate[@]}" nft list ruleset; then
        echo "this needs nftables, and the right to make network namespaces"
        exit 77
    fi
    IN_OWN_NETWORK=1 exec "${isolate[@]}" "$0" "$@"
fi

unset SKUA_NET
mount -t tmpfs tmpfs /run
ip link set lo up
ip link add switch type bridge
ip address add 10.77.0.254/24 dev switch
ip link set switch up

# on HOST COMMAND...
on() {
    nsenter --net="/run/netns/$1" "${@:2}"
}

# add_bare_host NAME: it has only loopback.
add_bare_host() {
    ip netns add "$1"
    on "$1" ip link set lo up
}

# add_host NUMBER: hostNUMBER, whose eth0 is 10.77.0.NUMBER, on port portNUMBER of the switch.
add_host() {
    add_bare_host "host$1"
    ip link add "port$1" up master switch type veth peer name eth0 netns "host$1"
    on "host$1" ip address add "10.77.0.$1/24" dev eth0
    on "host$1" ip link set eth0 up
}

# filter HOST [RULE]: replaces the rule for packets that arrive.
filter() {
    on "$1" nft "flush ruleset;
        table inet test { chain input { type filter hook input priority 0; ${2:-accept}; }; }"
}

# lose HOST PERCENT: of UDP packets. A veth would pass a train as one packet, so it is cut up first.
lose() {
    on "$1" ip link set eth0 gso_max_segs 1
    filter "$1" "meta l4proto udp numgen random mod 100 < $2 counter drop"
}
