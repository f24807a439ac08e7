#!/bin/bash
# Jobs on three hosts under a real Slurm, with slurmctld on the login host. See `make check-slurm`.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.

configure_slurm() {
    mkdir -p /run/slurm/{state,host1,host2,host3}
    replace_directory /etc/slurm
    cat > /etc/slurm/slurm.conf << 'END'
ClusterName=skua
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=/run/munge/munge.socket.2
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n
SlurmctldPidFile=/run/slurm/login.pid
SlurmdPidFile=/run/slurm/%n.pid
SlurmctldLogFile=/run/slurm/login.log
SlurmdLogFile=/run/slurm/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=host[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
END
}

replace_directory() {
    local host
    mkdir -p /run/etc
    mount --bind /run/etc "$1"
    for host in host{1,2,3}; do inside "$host" mount --bind /run/etc "$1"; done
}

add_services() {
    local host
    configure_slurm
    mkdir /run/munge
    mungekey --keyfile /run/munge/key
    "${on_login[@]}" munged --key-file /run/munge/key --log-file /run/munge/log --pid-file /run/munge/pid \
        --seed-file /run/munge/seed
    "${on_login[@]}" slurmctld
    for host in host{1,2,3}; do inside "$host" slurmd; done
}

source test/launch/cluster.bash

all_idle() {
    [[ $(sinfo --noheader --format '%t %D') == "idle 3" ]]
}

test_a_native_job_runs_over_pmix_and_pmi() {
    local protocol
    for protocol in pmix pmi2; do
        expect 0 srun --quiet --mpi="$protocol" --nodes 3 --ntasks 6 "$ring"
        ring_crossed_three_hosts
        expect 0 srun --quiet --mpi="$protocol" --nodes 3 --ntasks 5 "$job_ranks"
    done
}

test_tasks_that_cannot_meet_are_told_how() {
    expect 1 srun --ntasks 2 "$ring"
    says "add --mpi=pmix"
    expect 0 srun --quiet --ntasks 1 "$ring"
    prints 'rank 0 got "hello from rank 0" over self'
}

test_other_launchers_run_inside_an_allocation() {
    expect 0 salloc --quiet --nodes 3 mpirun --bind-to none "$ring"
    ring_crossed_three_hosts
    expect 0 srun --quiet --mpi=pmix --ntasks 1 mpspawn -n 5 "$job_ranks"
}

test_skua_run_reaches_remote_ranks() {
    carries_our_variables srun --quiet --nodelist host2
    carries_our_variables srun --quiet --nodelist host2 --export=NONE /usr/bin/env
    SLURM_EXPORT_ENV=NONE carries_our_variables srun --quiet --nodelist host2 /usr/bin/env
    SRUN_EXPORT_ENV=NONE carries_our_variables srun --quiet --nodelist host2 /usr/bin/env
    expect 0 env SBATCH_EXPORT=NONE SKUA_BULK=stream skua-run sbatch --wait --output out \
        --wrap 'printenv SKUA_BULK'
    [[ $(< out) == stream ]] || die "the batch job lacks our variables"
}

test_an_open_mpi_program_is_on_skua() {
    expect 0 env SKUA_STATS=1 skua-run srun --mpi=pmix --nodes 3 "$BUILD/test/launch/open_mpi_sum"
    says "rank 2: sum 3, 1 on this host"
    says "udp eager_sent"
}

test_the_manual() {
    run_manual slurm
}

eventually all_idle
run_tests
