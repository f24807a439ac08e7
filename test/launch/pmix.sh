#!/bin/bash
# When the job API turns to PMIx, on one host.
source test/tools/checks.bash

ring=$BUILD/examples/ring
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_oob_tcp_if_include=lo

ring_of_two() {
    prints 'rank 0 got "hello from rank 1" over shm' 'rank 1 got "hello from rank 0" over shm'
}

test_libpmix_is_loaded_only_when_needed() {
    touch libpmix.so.2
    expect 0 mpspawn -n 2 env LD_LIBRARY_PATH="$PWD" "$ring"
    expect 1 env LD_LIBRARY_PATH="$PWD" PMIX_RANK=0 "$ring"
    says "this launcher speaks PMIx, but $PWD/libpmix.so.2"
}

test_a_missing_server_is_an_error() {
    expect 1 env PMIX_NAMESPACE=gone PMIX_RANK=1 "$ring"
    says "PMIx_Init failed"
}

test_one_host_needs_no_network() {
    expect 1 env SKUA_NET=absent0 SKUA_DEVICES=shm,udp "$ring"
    expect 0 env SKUA_NET=absent0 mpirun -n 2 "$ring"
    ring_of_two
}

test_the_inner_of_two_launchers_counts() {
    expect 0 mpspawn mpirun -n 2 "$ring"
    ring_of_two
    expect 0 mpirun -n 1 mpiexec.hydra -launcher fork -hosts localhost -iface lo -n 2 "$ring"
    ring_of_two
}

run_tests
