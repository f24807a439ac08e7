#!/bin/bash
# Real Open MPI programs under skua-run.
source test/tools/checks.bash

client=$BUILD/test/tools/mpi_client
if [[ ! -x $client || ! -e $BUILD/lib/openmpi/mca_pml_skua.so ]]; then
    echo "the Open MPI component was not built"
    exit 77
fi
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo

test_windows_work_beside_skua() {
    expect 0 skua-run mpirun -n 3 "$client" windows
    prints "pml skua" "pml skua" "pml skua"
}

test_a_singleton_and_what_it_spawns_are_on_skua() {
    expect 0 skua-run "$client" spawn
    prints "pml skua" "child's pml skua"
}

test_there_is_no_fallback() {
    expect 1 env SKUA_DEVICES=pigeon skua-run mpirun -n 2 "$client" windows
    says pigeon
    [[ $output != *"pml ob1"* ]] || die "it ran on ob1"
}

test_the_user_s_own_variables_still_reach_the_ranks() {
    HOME=$PWD
    echo '-x A=tuned' > tuning
    echo 'mpirun -n 1 --tune tuning printenv A' > job
    expect 0 skua-run sh job
    says $'to the line of mpirun\ntuned'
    printf '#!/bin/sh\nmpirun -n 1 --mca mca_base_env_list A=listed printenv A\n' > job
    chmod +x job
    expect 0 skua-run ./job
    says listed
    expect 0 env OMPI_MCA_mca_base_envar_file_prefix=tuning skua-run mpirun -n 1 printenv A
    prints tuned
    mkdir .openmpi
    printf '# -x A=no\n-x A = kept --x B=too\n' > .openmpi/mca-params.conf
    expect 0 skua-run mpirun -n 1 printenv A B
    prints kept too
}

run_tests
