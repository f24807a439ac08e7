#!/bin/bash
# Relayed output, timeouts, and mpspawn at a terminal. No other host is called.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.
source test/tools/checks.bash

spawn=(mpspawn --ssh "'$PWD/test/launch/pretend-ssh'" --bind-to none)

test_lines_stay_whole() {
    expect 0 "${spawn[@]}" --host localhost:2,a:2 bash -c 'pmi_init
        piece=$(printf "%70000s" | tr " " "$PMI_RANK")
        for round in 1 2 3; do
            printf "$piece"; printf e >&2; pmi cmd=barrier_in > /dev/null
            echo "$piece"; echo "$PMI_RANK" >&2
        done; pmi cmd=finalize > /dev/null'
    output=$(awk '{ n = length; gsub(substr($0, n), ""); print n, $0 }' <<< "$output" | sort | uniq -c)
    prints "     12 140000 " "     12 2 e"
}

test_labels_and_streams() {
    mpspawn -n 2 --label sh -c 'printf "one\n\nlast"; echo trouble >&2' > out 2> err
    output=$(< out)
    prints "["{0,1}"] "{one,,last}
    output=$(< err)
    prints "["{0,1}"] trouble"
}

test_one_rank_s_bytes_arrive_unchanged_at_a_slow_reader() {
    { head -c 9000000 /dev/urandom && head -c 3000000 /dev/zero; } | tee copy > data
    "${spawn[@]}" --host a cat < data | { sleep 0.3 && cmp - copy; }
}

test_a_filter_that_outlives_its_rank_waits_for_a_slow_reader() {
    output=$("${spawn[@]}" --host a bash -c 'exec > >(tac); seq 1000000' | { sleep 4 && wc -l; })
    prints 1000000
}

test_a_stalled_reader_costs_no_memory_and_stops_no_timeout() {
    mkfifo stalled
    exec 3<> stalled
    ulimit -v 200000
    expect 124 bash -c '"$@" > stalled' - "${spawn[@]}" --timeout 1 --host localhost,a yes
    prints "mpspawn: the job timed out after 1 s, with 2 of 2 ranks running"
}

test_output_that_cannot_be_written_ends_the_job() {
    expect 141 bash -o pipefail -c 'mpspawn -l yes | head -n 1'
    says "[0] y"
    expect 125 bash -c 'mpspawn -l echo result > /dev/full'
    says "No space left"
}

test_counters_leave_other_output_alone() {
    expect 0 mpspawn -n 2 --stats sh -c 'echo "skua[1]: no count 1 here" >&2; printf unfinished >&2
        exec "$0" > /dev/null' "$BUILD/examples/ring"
    [[ $(grep -cx -e unfinished -e '.* here' <<< "$output") == 4 ]] || die "output was lost"
    says $'shm eager_bytes_sent 34\n'
}

# at_terminal SCRIPT: an interactive shell's job control, with what is typed on descriptor 3.
at_terminal() {
    mkfifo keys
    exec 3<> keys
    SHELL=/bin/bash env --default-signal script -qefc "set -m; $1" screen < keys > /dev/null &
    terminal=$!
}

shows() {
    grep -qs "$1" screen
}

in_state() {
    [[ $(ps -o stat= -p "$(< "$2")") == [$1]* ]]
}

test_a_prompt_shows_and_the_keyboard_reaches_other_hosts() {
    cat > rank << 'END'
echo $$ > "pid.$PMI_RANK"
[ "$PMI_RANK" = 0 ] && printf 'Name? ' && read -r name && echo "Hello, $name"
exec sleep 60
END
    at_terminal "${spawn[*]@Q} --host a,localhost sh rank; echo paused; read -r; fg"
    eventually shows 'Name? '
    echo you >&3
    eventually shows 'Hello, you'
    eventually test -s pid.1
    printf '\032' >&3
    eventually shows paused
    eventually in_state T pid.0
    eventually in_state T pid.1
    echo >&3
    eventually in_state RS pid.0
    printf '\003' >&3
    eventually shows 'ended by signal 2'
    wait "$terminal" || true
}

test_a_background_job_leaves_the_keyboard_alone() {
    at_terminal "${spawn[*]@Q} --host a sleep 0.3 & wait \$! && read -r && echo got \$REPLY"
    echo mine >&3
    wait "$terminal"
    shows 'got mine'
}

run_tests
