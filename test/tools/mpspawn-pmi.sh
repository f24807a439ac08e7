#!/bin/bash
# mpspawn's side of PMI-1, spoken to as MPICH does.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.
source test/tools/checks.bash

test_start_up() {
    expect 0 mpspawn -n 3 bash -c '((PMI_RANK == 2)) || exit 0
        pmi cmd=init pmi_version=1 pmi_subversion=2
        pmi cmd=get_maxes; pmi cmd=get_appnum; pmi cmd=get_universe_size
        pmi cmd=get kvsname=any key=PMI_process_mapping
        pmi cmd=get kvsname=any key=PMI_hwloc_xmlfile
        pmi cmd=finalize'
    prints "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0" \
        "cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0" \
        "cmd=appnum appnum=0 rc=0" "cmd=universe_size size=3 rc=0" \
        "cmd=get_result rc=0 value=(vector,(0,1,3))" "cmd=get_result rc=1 msg=not_found" \
        "cmd=finalize_ack"
}

test_each_job_has_one_name_of_its_own() {
    expect 0 mpspawn -n 2 bash -c 'pmi cmd=get_my_kvsname'
    says "cmd=my_kvsname kvsname="
    local first=${output%%$'\n'*}
    prints "$first" "$first"
    expect 0 mpspawn bash -c 'pmi cmd=get_my_kvsname'
    [[ $output != "$first" ]] || die "two jobs have one name"
}

test_values_cross_a_barrier_unchanged() {
    expect 0 mpspawn -n 2 bash -c 'pmi_init
        for round in 1 2; do
            pmi "cmd=put kvsname=any key=k$PMI_RANK value=$round=a\\ b%s$PMI_RANK"
            pmi cmd=barrier_in
            pmi "cmd=get kvsname=any key=k$((1 - PMI_RANK))"
            pmi cmd=barrier_in
        done | sed -n "s/.*value=//p"
        pmi cmd=finalize > /dev/null'
    prints '1=a\ b%s0' '1=a\ b%s1' '2=a\ b%s0' '2=a\ b%s1'
}

test_values_up_to_the_stated_length_are_kept() {
    expect 0 mpspawn bash -c 'for length in 1023 1024; do
        pmi "cmd=put key=k value=$(printf "%0${length}d" 1)"; done; pmi cmd=get key=k'
    prints "cmd=put_result rc=0" "cmd=put_result rc=1 msg=value_too_long" \
        "cmd=get_result rc=0 value=$(printf %01023d 1)"
}

test_name_service() {
    expect 0 mpspawn bash -c 'pmi cmd=publish_name service=s port=p
        pmi cmd=publish_name service=s port=q; pmi cmd=lookup_name service=s
        pmi cmd=unpublish_name service=s; pmi cmd=lookup_name service=s'
    prints "cmd=publish_result rc=0" "cmd=publish_result rc=1 msg=already_published" \
        "cmd=lookup_result rc=0 port=p" "cmd=unpublish_result rc=0" \
        "cmd=lookup_result rc=1 msg=not_found"
}

# sending STATUS TEXT: rank 1 sends the text, and both ranks then wait.
sending() {
    expect "$1" mpspawn -n 2 bash -c '((PMI_RANK)) && echo "$0" >&"$PMI_FD"; exec sleep 100' "$2"
}

test_abort_ends_the_job() {
    sending 42 "cmd=abort exitcode=42 message=abort"
    says "rank 1 (bash) aborted the job with code 42"
    sending 1 "cmd=abort exitcode=256"
}

test_a_request_that_cannot_be_served_ends_the_job() {
    sending 1 "mcmd=spawn"
    says "rank 1 (bash) made a PMI request that cannot be served: 'mcmd=spawn' is not supported"
    sending 1 "cmd=init pmi_version=2 pmi_subversion=0"
    says "only version 1"
    sending 1 "cmd=barrier_in"
    says "out of turn"
    sending 1 "$(printf %03000d 1)"
    says "longer than"
    expect 1 mpspawn bash -c 'exec yes cmd=get_appnum >&"$PMI_FD"'
    says "not being read"
}

run_tests
