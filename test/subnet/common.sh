# shellcheck shell=bash
# For tests that run parts of themselves inside a simulated subnet.
set -euo pipefail
shopt -s inherit_errexit
export PATH=$BUILD/bin:$BUILD/test/subnet:$PATH LC_ALL=C

die() {
    echo "FAILED: $*" >&2
    exit 1
}

# in_subnet FUNCTION: runs it in a new subnet, which the SUBNET_ variables shape.
in_subnet() {
    echo "$1 ${SUBNET_OPENSM:-}"
    test/subnet/with-subnet "$(realpath "$0")" "$1"
}

# same WHAT THEIRS OURS
same() {
    [[ $2 ]] || die "$1: nothing to compare"
    [[ $2 == "$3" ]] || { diff <(echo "$2") <(echo "$3") | head -n 20 >&2 || die "$1 differ"; }
}

# refuses STATUS TEXT ARGUMENT...
refuses() {
    local status=0 said
    said=$(timeout -k 2 20 skua-subnet "${@:3}" 2>&1 > /dev/null) || status=$?
    [[ $status == "$1" && $said == *"$2"* ]] || die "${*:3}: status $status, '$said'; wanted '$2'"
}

lid_of() {
    ibnetdiscover -p | awk -v name="'$1'" '$0 ~ "\\( " name && !seen++ { print $2 }'
}

# eventually COMMAND...: OpenSM follows a change of the fabric in its own time.
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@" &> /dev/null; do
        ((SECONDS < deadline)) || die "never: $*"
        sleep 0.05
    done
}

# Two-port hosts, parallel and looped cables, a dead port, and links of several kinds.
odd_topology() {
    cat << 'END'
Hca 1 "host0"
[1] "left"[1]

Hca 1 "host1"
[1] "left"[2]

Hca 2 "twin"
[1] "left"[3]
[2] "right"[1]

Hca 2 "half"
[2] "right"[2] w=1

Hca 1 "fast"
[1] "right"[6] s=4 e=2

Switch 8 "left"
[1] "host0"[1]
[2] "host1"[1]
[3] "twin"[1]
[4] "right"[3]
[5] "right"[4] s=2
[7] "left"[8]
[8] "left"[7]

Switch 6 "right"
[1] "twin"[2]
[2] "half"[2] w=1
[3] "left"[4]
[4] "left"[5] s=2
[6] "fast"[1] s=4 e=2
END
}

# Host 1 shares a partition with host 5 alone, and as a limited member sees the SM's host too.
partitions() {
    echo 'Default=0x7fff : ALL=limited, SELF=full ;'
    echo 'job=0x10 : 0x100003=full, 0x10000b=full ;'
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
