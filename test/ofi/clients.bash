# shellcheck shell=bash
# The MPI tests and the benchmark, on an MPI that reaches Skua through libfabric. Sourcing this
# moves into a network of its own, since launchers listen on every interface.
source test/ips/hosts.bash
source test/mpi/launch.sh

export SKUA_NET=lo SKUA_STATS=1

# fabric_run RANKS COMMAND...: mpi_run, with the launcher in LAUNCHER.
fabric_run() {
    echo "$TRANSPORT, $1 ranks: ${*:2}"
    timeout --kill-after=2 "${TEST_PATIENCE:-120}" "$BUILD/bin/skua-run" "${LAUNCHER[@]}" -n "$@" \
        &> "$output" < /dev/null || reject "status $?"
    (($(count_senders) >= ${SENDERS:-$1})) || reject "not every rank sent over $TRANSPORT"
}

# tests_except TEST...: the rest, apart from those of errors in windows, where each MPI has its way.
tests_except() {
    local groups='p2p|datatypes|collectives|intercomms|windows|accumulates|epochs'
    grep -Eoh "TEST\(($groups), [a-z0-9_]+" test/mpi/*.c | cut -d ' ' -f 2 |
        grep -vxF -f <(printf '%s\n' "$@")
}

# check_benchmark PROGRAM: it checks all that arrives.
check_benchmark() {
    local rows=(latency:8 latency:700 rate:8 rate:200 bandwidth:20k bandwidth:900k pingpong:20M
        exchange:300k fresh:50k match:8 allreduce:8 alltoall:3000)
    fabric_run 2 "$1" -t 2 "${rows[@]}"
    (($(grep -Ec '^[a-z]+:[0-9]' "$output") == ${#rows[@]})) || reject "a row is missing"
}

# expect_no_fallback SUITE: a job whose endpoints cannot open must fail, and say why.
expect_no_fallback() {
    local status=0
    SKUA_BULK=nonsense timeout --kill-after=2 "${TEST_PATIENCE:-120}" "$BUILD/bin/skua-run" \
        "${LAUNCHER[@]}" -n 2 "$1" collectives &> "$output" < /dev/null || status=$?
    ((status && status != 124)) || reject "without Skua the job ended with status $status"
    grep -q SKUA_BULK "$output" || reject "the job did not say why it failed"
}
