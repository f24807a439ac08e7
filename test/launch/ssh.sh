#!/bin/bash
# Jobs on three hosts, through real sshd servers, under each launcher that uses ssh.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.

# A line written to /run/cut stops all that comes to one of host2's two ports.
add_services() {
    mkfifo -m 666 /run/cut
    read -r < /run/cut && filter host2 'tcp dport 2222 drop' &
}

source test/launch/cluster.bash

three=(--host 'host1,host2,host3')
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1

test_a_native_job_runs_as_an_ordinary_user() {
    ((EUID != 0)) || die "we are root"
    printf '# ours\r\nhost1 slots=2\r\n\r\nhost2:2\r\nskua@host3\tport=2222 slots=2\r\n' > hosts
    expect 0 mpspawn --hostfile hosts "$ring"
    ring_crossed_three_hosts
    expect 0 mpspawn --host login:2,host1:2,host2:2 "$ring"
    ring_crossed_three_hosts
    expect 0 mpspawn -n 5 "${three[@]}" "$job_ranks"
}

test_ranks_get_arguments_environment_directory_and_input() {
    mkdir "a \$b'c" && cd "a \$b'c"
    head -c 3000000 /dev/urandom > input
    local odd=$'two\nlines "$(date)" \\ \'`x`'
    umask 027
    expect 0 env ODD="$odd" HOME=/nowhere mpspawn --host host1,host2 bash -c '
        printf "%s\0" "$HOSTNAME" "$HOME" "$(pwd -P)" "$(umask)" "$ODD" "$@" > "got.$PMI_RANK"
        cat > "input.$PMI_RANK"' - 'a  b' '' '*' '$HOME' "$odd" < input
    printf '%s\0' host2 "$HOME" "$PWD" 0027 "$odd" 'a  b' '' '*' '$HOME' "$odd" | cmp - got.1
    cmp input input.0
    cmp /dev/null input.1
}

# start SCRIPT: a rank on each host runs it, and calls ready with the pids to watch.
start() {
    env --default-signal setsid mpspawn "${three[@]}" bash -c \
        'ready() { echo "$PPID $$ $*" > "pids.$PMI_RANK"; }; '"$1" &> log &
    launcher=$!
    eventually test -s pids.0 -a -s pids.1 -a -s pids.2
}

test_no_secret_is_on_a_command_line() {
    export FI_PSM2_UUID=key$RANDOM$RANDOM
    start 'if ((PMI_RANK)); then ready; exec "$BUILD/examples/ring"; fi
        until pmi cmd=get key=skua-address-1 | grep -oE "[0-9a-f]{128}" > secrets; do :; done
        printenv FI_PSM2_UUID >> secrets; ready; exec sleep 60'
    [[ $(grep -cE "^([0-9a-f]{128}|$FI_PSM2_UUID)$" secrets) == 2 ]] || die "no secrets to look for"
    output=$(ps -eww -o args)
    says --supervise
    ! grep -Ff secrets <<< "$output" || die "a secret shows"
    kill "$launcher"
    wait "$launcher" || true
}

test_signals_reach_every_host() {
    start 'trap "touch user.$PMI_RANK" USR1; trap "echo $HOSTNAME heard; exit" INT
        ready; while :; do sleep 0.05; done'
    kill -USR1 "$launcher"
    eventually test -e user.0 -a -e user.1 -a -e user.2
    kill -INT -- "-$launcher"
    finishes_with 130
    prints host{1,2,3}" heard" "mpspawn: the job was ended by signal 2 (Interrupt)"
}

test_sigkill_leaves_no_rank_anywhere() {
    local victims
    for victims in front front_and_ssh; do
        start 'trap "" TERM HUP PIPE; setsid sleep 60 & far=$!; sleep 60 & ready $! $far; wait'
        ps -o pid= --ppid "$launcher" > pids.ssh
        # shellcheck disable=SC2046 # There are three.
        kill -KILL "$launcher" $([[ $victims == front ]] || cat pids.ssh)
        finishes_with 137
        eventually all_gone
        rm pids.*
    done
}

test_a_lost_host_is_named() {
    start 'ready; exec sleep 60'
    kill -KILL "$(cut -d ' ' -f 1 pids.1)"
    finishes_with 125
    says "lost host host2"
    eventually all_gone
}

test_a_cut_network_leaves_no_rank_but_a_stopped_mpspawn_loses_none() {
    local three=(--host 'host1,host2 port=2222,host3' --silence-timeout 4)
    start 'ready; exec sleep 60'
    kill -STOP "$launcher"
    echo > /run/cut
    eventually is_gone pids.1
    sleep 1
    ! is_gone pids.0 || die "a rank was killed on a host within reach"
    kill -CONT "$launcher"
    finishes_with 125
    says "lost host host2"
    eventually all_gone
}

test_a_failing_rank_is_named_with_its_host() {
    expect 1 mpspawn "${three[@]}" bash -c '((PMI_RANK == 2)) || exec "$0"' "$ring"
    says "rank 2 (bash) on host3 exited before start-up"
    expect 127 mpspawn --host host2 ./absent
    prints "mpspawn: rank 0 (./absent) on host2 cannot be run: No such file or directory"
    mkdir /tmp/only-here
    expect 125 mpspawn --host login,host3 --wdir /tmp/only-here sleep 60
    says "on host3: cannot enter /tmp/only-here"
}

test_a_host_out_of_reach_is_named_and_no_rank_starts() {
    expect 125 mpspawn --host login,host1,host4 touch started
    says "Connection refused"
    says "cannot reach host host4"
    expect 125 mpspawn --host host1,host5 --connect-timeout 1 --ssh 'ssh -oConnectTimeout=9' \
        touch started
    says "did not answer in 1 s"
    expect 125 mpspawn --host host1,nameless touch started
    says "cannot reach host nameless"
    expect 125 mpspawn --host nobody@host1 touch started
    says "Permission denied"
    expect 125 mpspawn --host host1 --remote-mpspawn /absent touch started
    says "host host1 cannot run /absent"
    [[ ! -e started ]] || die "a rank started"
}

test_counters_are_summed_over_hosts() {
    expect 0 mpspawn --stats --ppn 2 "${three[@]}" "$ring"
    says "mpspawn: counters from 6 of 6 ranks"
    says $'mpspawn: shm eager_sent 3\n'
    says $'mpspawn: udp eager_bytes_received 51\n'
    [[ $output != *"skua["* ]] || die "the ranks' own counters are shown"
}

test_mpspawn_starts_mpich_programs() {
    expect 0 mpspawn --host host1:2,host2,host3 --map-by node \
        "$BUILD/test/launch/mpich_sum"
    prints "rank "{0,3}": sum 6, 2 on this host" "rank "{1,2}": sum 6, 1 on this host"
}

test_a_native_job_runs_under_mpirun() {
    expect 0 mpirun --host host1:2,host2:2,host3:2 "$ring"
    ring_crossed_three_hosts
    expect 0 mpirun --host host1:2,host2:2,host3 "$job_ranks"
}

test_a_native_job_runs_under_hydra() {
    expect 0 mpiexec.hydra -hosts host1:2,host2:2,host3:2 -n 6 "$ring"
    ring_crossed_three_hosts
    expect 0 mpiexec.hydra -hosts host1,host2,host3 -n 5 "$job_ranks"
}

test_skua_run_reaches_remote_ranks() {
    carries_our_variables mpspawn --host host2
    carries_our_variables mpiexec.hydra -hosts host2
    carries_our_variables mpiexec.hydra -hosts host2 -genvnone
    carries_our_variables mpiexec.hydra -hosts host2 -envnone
    carries_our_variables mpirun --host host2 -x PATH
    carries_our_variables mpirun --host host2 --mca mca_base_env_list PATH
    OMPI_MCA_mca_base_env_list=PATH carries_our_variables mpirun --host host2
    echo '-x TUNED=yes' > tuning
    expect 0 env SKUA_BULK=stream skua-run mpirun --host host2 --tune tuning printenv TUNED SKUA_BULK
    ranks_print yes stream
}

test_ranks_in_containers_still_share_memory() {
    expect 0 mpspawn --host host1:5 --stats \
        unshare --map-current-user --ipc --pid --mount --fork "$job_ranks"
    says "shm large_received 5"
}

test_the_manual() {
    run_manual ssh
}

run_tests
