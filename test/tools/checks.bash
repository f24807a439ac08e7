# shellcheck shell=bash
# What the shell tests of the tools share. Each ends with run_tests, which calls every test_*.
set -euo pipefail

PATH=$BUILD/bin:$PATH
export LC_ALL=C
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
output=

die() {
    printf '%s\n--- last output:\n%s\n' "$*" "$output"
    exit 1
}

# expect STATUS COMMAND...: runs the command, and keeps all that it wrote in $output.
expect() {
    local wanted=$1 status=0
    shift
    output=$(timeout --kill-after=5 60 "$@" 2>&1) || status=$?
    ((status == wanted)) || die "status $status instead of $wanted from: $*"
}

says() {
    [[ $output == *"$1"* ]] || die "the output lacks: $1"
}

# The output is these lines, in any order.
prints() {
    [[ $(sort <<< "$output") == "$(printf '%s\n' "$@" | sort)" ]] || die "the output is not: $*"
}

eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || die "never came true: $*"
        sleep 0.02
    done
}

# is_gone FILE...: every process that they name.
is_gone() {
    ! ps -o stat= -p "$(cat "$@" | xargs)" | grep -qv Z
}

all_gone() {
    is_gone pids.*
}

# finishes_with STATUS: of the background job $launcher, which writes to the file log.
finishes_with() {
    local status=0
    wait "${launcher:?}" 2> /dev/null || status=$?
    output=$(< log)
    ((status == $1)) || die "status $status instead of $1"
}

# Makes this directory a prefix that has skua-info, and no adapter.
copy_skua_info() {
    mkdir -p bin lib/{skua,openmpi}
    cp "$BUILD/bin/skua-info" bin
    cp -P "$BUILD"/lib/libskua.so* lib
}

# For ranks written in shell: sends one PMI request and prints the answer.
pmi() {
    local answer
    printf '%s\n' "$*" >&"$PMI_FD"
    read -r answer <&"$PMI_FD"
    printf '%s\n' "$answer"
}

pmi_init() {
    pmi cmd=init pmi_version=1 pmi_subversion=1 > /dev/null
}

export -f die eventually pmi pmi_init

# Each test has a subshell and a directory of its own.
run_tests() {
    local name
    for name in $(compgen -A function test_); do
        echo "$name"
        mkdir "$scratch/$name"
        (
            cd "$scratch/$name"
            "$name"
        )
    done
}
