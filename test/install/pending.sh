#!/bin/bash
# skua-info --pending, on jobs that are stuck in each way.
source test/install/isolated.bash

stuck=$BUILD/test/install/stuck

# Runs the job until the test ends.
start() {
    timeout --kill-after=5 60 "$@" > job.log 2>&1 &
    job=$!
    trap 'kill "$job" && wait "$job" || true' EXIT
}

start_native() {
    start mpspawn -n 2 "$stuck" "$1"
    eventually test -e ready.0 -a -e ready.1
}

reports() {
    output=$(skua-info --pending) && [[ $output == *"$1"* ]]
}

pid_of() {
    skua-info --pending --json | jq -e ".processes[] | select(.rank == $1) | .pid"
}

test_a_rank_that_waits_and_one_that_computes() {
    start_native wrong-tag
    eventually reports 'asleep in a wait'
    says 'send       1048576 bytes to rank 1 (tag 0x0:0x7): waits for the peer to receive it'
    says 'away: it computes'
    says 'receive    10 bytes from rank 0 (tag 0x0:0x8): no message has matched'
    says 'unexpected 1048576 bytes from rank 0 (tag 0x0:0x7): no receive has matched'
    says 'peers      rank 0 (shm)'
    expect 0 skua-info --pending --json "$(pid_of 1)"
    jq -e '[.processes[].endpoints[].messages[] | [.kind, .rank, .bytes]] ==
        [["receive", 0, 10], ["unexpected", 0, 1048576]]' <<< "$output" > /dev/null ||
        die "wrong messages"
}

test_long_lists_are_counted() {
    start_native many-receives
    expect 0 skua-info --pending
    says 'bytes from anyone'
    says "receive    and $((999 - 64)) more"
}

test_one_sided_operations_are_counted() {
    start_native unanswered-get
    expect 0 skua-info --pending
    says 'peer       rank 1 (shm): has yet to complete 1 one-sided'
}

test_a_peer_that_takes_nothing() {
    start_native flood
    expect 0 skua-info --pending
    says '1000 bytes to rank 1 (tag 0x0:0x1): queued until the peer takes more'
    says 'peer       rank 1 (shm): takes no more'
}

test_a_rank_that_holds_the_lock_is_named_and_goes_on() {
    start_native hold-lock
    expect 0 skua-info --pending
    says 'locked: it stays in a handler'
    touch go
    eventually reports 'from rank 0 (tag 0x0:0x9)'
}

test_a_stopped_rank_does_not_hide_the_others() {
    start_native wrong-tag
    local pid
    pid=$(pid_of 0)
    kill -STOP "$pid"
    expect 0 skua-info --pending
    kill -CONT "$pid"
    says 'does not answer: it may be stopped'
    says 'no receive has matched'
}

# skua-bench checks every byte that arrives.
test_a_busy_job_is_not_harmed() {
    mpspawn -n 2 skua-bench --time 20 --sizes 8,1M tag put > bench.log &
    local job=$! answers=0
    while kill -0 "$job" 2> /dev/null; do
        ! reports 'peers      rank 1' || answers=$((answers + 1))
    done
    wait "$job" || die "the job failed"
    ((answers)) || die "the job never answered"
}

test_another_user_learns_nothing() {
    is_really_root || { echo "[  SKIPPED ] another user: needs root" && return; }
    start_native wrong-tag
    local name
    name=$(grep -om 1 'skua-inquiry/.*' /proc/net/unix)
    expect 0 "$stuck" myself "$name"
    ((output > 0)) || die "no answer to the same user"
    expect 0 "$stuck" nobody "$name"
    prints 0
}

test_it_can_be_turned_off() {
    SKUA_INQUIRY=0 start_native wrong-tag
    expect 1 skua-info --pending
    says 'No such process of yours'
    expect 2 skua-info --pending twelve
    says "'twelve' is not a process id"
}

test_mpi_ranks_in_blocking_calls() {
    [[ -x $stuck-mpi ]] || { echo "[  SKIPPED ] MPI: needs Open MPI 4.1" && return; }
    start skua-run mpirun -n 2 "$stuck-mpi"
    eventually reports 'unexpected 4 bytes from rank 1 (communicator 0, source 1, tag 7)'
    eventually reports 'from rank 0 (communicator 0, source 0, a collective)'
    says 'receive    4 bytes from rank 1 (communicator 0, source 1, tag 8)'
    says ': polling'
}

run_tests
