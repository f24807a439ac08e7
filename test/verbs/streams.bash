# shellcheck shell=bash
# Streams of checked messages between processes. Whoever sources this defines `as PLACE COMMAND...`,
# which replaces its shell by a command that runs in that place.
set -euo pipefail

BUILD=$(realpath "${BUILD:-build}")
work=$(mktemp -d -p "${WORK_ROOT:-/run}")
log=$work/log
export SKUA_STATS=1

reject() {
    tail -n 80 "$log"
    echo "FAILED: $*"
    exit 1
}

expect() {
    grep -qE -- "$1" "${2:-$log}" || reject "nothing says '$1' in $(cat "${2:-/dev/null}")"
}

expect_no() {
    ! grep -E -- "$1" "${2:-$log}" || reject "something says '$1'"
}

# total COUNTER: of all processes, as in "verbs doorbells".
total() {
    awk -v name="$1" '$2 " " $3 == name { sum += $4 } END { print sum + 0 }' "$log"
}

# begin TITLE TO FROM OPTION...: a receiver in one place, and SENDERS senders in another.
# A # in FROM stands for the number of the sender.
begin() {
    echo "$1 (at $SECONDS s)"
    rm -f "$work/card"
    : > "$log"
    as "$2" "$BUILD/test/ips/stream" -r "${SENDERS:-1}" "${@:4}" "$work/card" &>> "$log" &
    receiver=$! senders=()
    for number in $(seq "${SENDERS:-1}"); do
        as "${3/\#/$number}" timeout 60 "$BUILD/test/ips/stream" "${@:4}" "$work/card" &>> "$log" &
        senders+=($!)
    done
}

await_connection() {
    until grep -q '^connected' "$log"; do
        kill -0 "${senders[0]}" || reject "the sender did not connect"
        sleep 0.02
    done
}

succeed() {
    local process
    for process in "${senders[@]}" "$receiver"; do
        wait "$process" || reject "status $?"
    done
}

# proceed: lets a receiver with -u go on.
proceed() {
    rm "$work/card"
    succeed
}

transfer() {
    begin "$@"
    succeed
}

# sender_fails MESSAGE
sender_fails() {
    ! wait "${senders[0]}" || reject "the sender succeeded"
    kill -KILL "$receiver" 2> /dev/null || true
    wait "$receiver" 2> /dev/null || true
    expect "$1"
}

# carried_by TRANSPORT
carried_by() {
    (($(total "$1 peers_connected") == 2 * ${#senders[@]})) || reject "not all went by $1"
}
