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

run_tests
