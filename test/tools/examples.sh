#!/bin/bash
# The examples, and through them a native job from start to end.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.
source test/tools/checks.bash

test_ring() {
    expect 0 "$BUILD/examples/ring"
    prints 'rank 0 got "hello from rank 0" over self'
    expect 0 mpspawn -n 3 "$BUILD/examples/ring"
    prints 'rank 0 got "hello from rank 2" over shm' 'rank 1 got "hello from rank 0" over shm' \
        'rank 2 got "hello from rank 1" over shm'
}

test_tickets() {
    expect 0 "$BUILD/examples/tickets"
    prints "rank 0 drew ticket 1"
    expect 0 mpspawn -n 200 "$BUILD/examples/tickets"
    [[ $(cut -d ' ' -f 2 <<< "$output" | sort -n) == "$(seq 0 199)" ]] || die "a rank is missing"
    [[ $(cut -d ' ' -f 5 <<< "$output" | sort -n) == "$(seq 200)" ]] || die "tickets are wrong"
}

test_hash_table() {
    expect 0 "$BUILD/examples/hash_table"
    prints "rank 0 found 1000 squares and no strangers; they were counted 1000 times"
    expect 0 mpspawn -n 5 "$BUILD/examples/hash_table"
    (($(grep -c ' found 1000 squares and no strangers; .* 5000 times$' <<< "$output") == 5)) ||
        die "the table is wrong"
    expect 0 env SKUA_DEVICES=self,udp SKUA_NET=lo mpspawn -n 3 "$BUILD/examples/hash_table"
    (($(grep -c ' found 1000 squares and no strangers; .* 3000 times$' <<< "$output") == 3)) ||
        die "the table is wrong over UDP"
}

test_a_rank_that_cannot_join_ends_the_job() {
    expect 1 mpspawn -n 3 bash -c '((PMI_RANK == 1)) && export SKUA_DEVICES=pigeon; exec "$0"' \
        "$BUILD/examples/ring"
    says pigeon
    says "rank 1 (bash) exited with status 1"
}

run_tests
