# shellcheck shell=bash
set -euo pipefail

fail() {
    printf '%s\n' "$*" "$output"
    exit 1
}

# succeeds COMMAND... and fails COMMAND... keep what it printed, for shows and lacks.
succeeds() {
    output=$("$@" 2>&1) || fail "failed: $*"
}

fails() {
    ! output=$("$@" 2>&1) || fail "did not fail: $*"
}

# shows REGEX [COUNT]: runs of spaces count as one.
shows() {
    local count
    count=$(tr -s ' ' <<< "$output" | grep -cE -- "$1") || true
    ((${2:+count == }${2:-count})) || fail "$count lines match '$1' in:"
}

lacks() {
    shows "$1" 0
}
