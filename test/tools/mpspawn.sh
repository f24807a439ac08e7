#!/bin/bash
# What ranks are given, and how a job ends.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.
source test/tools/checks.bash

test_each_rank_learns_its_place() {
    expect 0 mpspawn -n 3 sh -c 'echo "$PMI_RANK of $PMI_SIZE"'
    prints "0 of 3" "1 of 3" "2 of 3"
    expect 0 mpspawn -np 2 echo x
    prints x x
    expect 0 env PMIX_NAMESPACE=outer mpspawn sh -c 'echo "$PMI_SIZE ${PMIX_NAMESPACE-unset}"'
    prints "1 unset"
}

test_arguments_arrive_as_typed() {
    expect 0 mpspawn -n 1 printf '[%s]' -n 7 --help 'a  b' '' '$HOME "*"' --
    prints '[-n][7][--help][a  b][][$HOME "*"][--]'
}

test_only_rank_0_reads_input() {
    expect 0 mpspawn -n 2 sh -c 'echo "$PMI_RANK:$(cat)"' <<< text
    prints 0:text 1:
}

test_ranks_inherit_nothing_of_ours() {
    local state='grep -E "^Sig(Blk|Ign)" /proc/self/status; ulimit -Sn; ls /proc/self/fd | wc -l'
    ulimit -Sn 200
    expect 0 bash -c "$state"
    local alone=$output
    expect 0 mpspawn bash -c "exec {PMI_FD}>&-; $state"
    [[ $output == "$alone" ]] || die "alone it was: $alone"
}

test_bad_usage_is_refused() {
    local count
    for count in 0 -1 2x '' 4097 99999999999999999999; do
        expect 125 mpspawn -n "$count" true
        says "from 1 to 4096, not '$count'"
    done
    expect 125 mpspawn -n 2
    says "no program"
    expect 125 mpspawn --bind-to shelf true
    says "not 'shelf'"
    ulimit -n 64
    expect 125 mpspawn -n 100 true
    says "ulimit -Hn allows 64"
}

test_a_program_that_cannot_run_is_named_once() {
    expect 127 mpspawn -n 50 ./absent
    prints "mpspawn: rank 0 (./absent) cannot be run: No such file or directory"
    touch plain
    expect 126 mpspawn -n 2 ./plain
    says "Permission denied"
}

test_the_first_failure_ends_the_job() {
    expect 7 mpspawn -n 3 sh -c '[ "$PMI_RANK" = 2 ] && exit 7; exec sleep 100'
    prints "mpspawn: rank 2 (sh) exited with status 7"
    expect 137 mpspawn -n 3 sh -c '[ "$PMI_RANK" = 1 ] && kill -KILL $$; exec sleep 100'
    prints "mpspawn: rank 1 (sh) was killed by signal 9 (Killed)"
}

test_the_rank_that_vanished_first_is_blamed_though_it_is_reaped_last() {
    expect 5 mpspawn -n 2 bash -c 'pmi_init
        if ((PMI_RANK == 0)); then eventually test -e gone; pmi cmd=get_appnum; exit 9; fi
        trap "exit 5" TERM; exec {PMI_FD}>&-; touch gone; eventually false'
    says "rank 1 (bash) exited with status 5"
}

test_nobody_waits_for_a_rank_that_has_left() {
    expect 1 mpspawn -n 3 bash -c '((PMI_RANK == 1)) && exit; pmi_init; pmi cmd=barrier_in'
    says "rank 1 (bash) exited before start-up"
    expect 1 mpspawn -n 3 bash -c 'pmi_init; ((PMI_RANK == 2)) || exec sleep 100'
    says "rank 2 (bash) exited without finalizing"
    expect 1 mpspawn -n 2 bash -c 'pmi_init; ((PMI_RANK)) && pmi cmd=barrier_in; pmi cmd=finalize'
    says "rank 0 (bash) exited after finalizing"
}

test_a_failure_after_finalizing_lets_the_others_finish() {
    expect 3 mpspawn -n 2 bash -c 'pmi_init; pmi cmd=finalize
        if ((PMI_RANK)); then echo $$ > pid; exit 3; fi
        eventually test -s pid; eventually test ! -e "/proc/$(< pid)"; sleep 0.1; echo results'
    says results
}

test_a_filter_on_the_output_may_finish() {
    expect 0 mpspawn bash -c 'echo data > >(sleep 0.2; cat > kept)'
    [[ $(< kept) == data ]] || die "the filter was cut short"
}

test_more_ranks_than_the_soft_file_limit() {
    ulimit -Sn 64
    expect 0 mpspawn -n 300 bash -c 'pmi_init; echo "$PMI_RANK $(pmi cmd=barrier_in)"
        pmi cmd=finalize'
    [[ $(sort -u <<< "$output" | grep -c barrier_out) == 300 ]] || die "some rank did not pass"
}

report_cpus='echo "$PMI_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f 2)"'

allowed_cpus() {
    grep Cpus_allowed_list /proc/self/status | cut -f 2
}

test_binding_keeps_within_the_inherited_cpus() {
    local last
    last=$(allowed_cpus | grep -oE '[0-9]+$')
    expect 0 taskset -c "$last" mpspawn sh -c "$report_cpus"
    prints "0 $last"
    expect 0 taskset -c "$last" mpspawn -n 2 --bind-to package sh -c "$report_cpus"
    prints "0 $last" "1 $last"
}

test_ranks_get_a_processor_each_or_share_them_all() {
    local cpus
    cpus=$(env -u OMP_NUM_THREADS nproc)
    expect 0 mpspawn -n "$cpus" sh -c "$report_cpus"
    [[ $(cut -d ' ' -f 2 <<< "$output" | sort -u | wc -l) == "$cpus" ]] || die "ranks overlap"
    expect 0 mpspawn -n $((2 * cpus)) --bind-to hwthread sh -c "$report_cpus"
    [[ $(cut -d ' ' -f 2 <<< "$output" | sort | uniq -c | grep -c '^ *2 ') == "$cpus" ]] ||
        die "ranks are not spread evenly"
    expect 0 mpspawn -n $((cpus + 1)) sh -c "$report_cpus"
    [[ $(cut -d ' ' -f 2 <<< "$output" | sort -u) == "$(allowed_cpus)" ]] || die "a rank is bound"
    expect 0 mpspawn --bind-to none sh -c "$report_cpus"
    prints "0 $(allowed_cpus)"
}

run_tests
