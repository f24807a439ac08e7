#!/bin/bash
# Signals to mpspawn, and that no process of a job outlives it.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.
source test/tools/checks.bash

# start SCRIPT [WRAPPER...]: two ranks run the script, and each calls ready with the pids to watch.
start() {
    local script='ready() { echo "$@" > "pids.$PMI_RANK"; }; '$1
    shift
    env --default-signal "$@" mpspawn -n 2 bash -c "$script" &> log &
    launcher=$!
    eventually test -s pids.0 -a -s pids.1
}

escaping='setsid sleep 60 & far=$!; sleep 60 & ready $$ $! $far; wait'

test_ranks_hear_the_signal_that_ends_the_job() {
    local signal
    for signal in HUP INT TERM; do
        start "trap 'echo heard; kill \$!; exit' $signal; sleep 60 & ready \$\$; wait"
        kill -s "$signal" "$launcher"
        finishes_with $((128 + $(kill -l "$signal")))
        [[ $(grep -c heard log) == 2 ]] || die "a rank missed $signal"
        says "the job was ended by signal"
        rm pids.*
    done
}

test_a_user_signal_is_only_passed_on() {
    start 'trap "touch heard.$PMI_RANK" USR1; ready $$; eventually test -e "heard.$PMI_RANK"'
    kill -USR1 "$launcher"
    finishes_with 0
}

test_nohup_is_respected() {
    start 'trap "touch heard" USR1; ready $$; eventually test -e heard' nohup
    kill -HUP "$launcher"
    kill -USR1 "$launcher"
    finishes_with 0
}

test_what_ignores_the_signal_is_killed() {
    start "trap '' TERM; $escaping"
    kill -TERM "$launcher"
    finishes_with 143
    all_gone || die "processes are left"
}

test_sigkill_leaves_nothing() {
    start "$escaping"
    kill -KILL "$launcher"
    finishes_with 137
    eventually all_gone
}

test_sigkill_to_the_process_group_leaves_nothing() {
    start "pmi cmd=get_appnum; $escaping" setsid
    kill -KILL -- "-$launcher"
    finishes_with 137
    eventually all_gone
}

test_ranks_die_with_their_supervisor() {
    start 'echo $PPID > supervisor; ready $$; exec sleep 60'
    kill -KILL "$(sort -u supervisor)"
    finishes_with 125
    says "supervisor was killed"
    eventually all_gone
}

# In a PID namespace of its own, /proc is first that of the outer one, and then empty.
test_ranks_hear_the_end_where_proc_does_not_list_them() {
    local isolate=(unshare --map-root-user --mount --pid --fork --kill-child) prepare
    "${isolate[@]}" true 2> /dev/null || return 0
    local rank='if ((PMI_RANK)); then eventually test -e ready; exit 3; fi
        trap "echo heard; exit" TERM; touch ready; eventually false'
    for prepare in true 'mount -t tmpfs none /proc'; do
        expect 3 "${isolate[@]}" bash -c "$prepare"' && "$@"; exit' - \
            mpspawn -n 2 --bind-to none bash -c "$rank"
        says heard
        rm ready
    done
}

run_tests
