# shellcheck shell=bash disable=SC2154 # bench/run sets the variables.
# Open MPI's OpenSHMEM.

row oshmem latency:8 ns 1 "OpenSHMEM put latency, 8 B"
row oshmem bandwidth:200000 GB/s 1 "OpenSHMEM put bandwidth, 200 kB"
row oshmem rate:8 M/s 2 "OpenSHMEM put rate, 8 B"
row oshmem add-heap:8 M/s 2 "OpenSHMEM fetch-add, heap"
row oshmem add-static:8 M/s 1.5 "OpenSHMEM fetch-add, static"
row oshmem barrier:8 M/s 1.5 "OpenSHMEM barrier"

sweep oshmem bandwidth GB/s
sweep net-oshmem bandwidth GB/s

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# oshmem_contender NAME PROGRAM LAUNCHER...
oshmem_contender() {
    local job=(-x SMA_SYMMETRIC_SIZE=512M -n 2 --oversubscribe --bind-to none bench/pin
        "$BUILD/bench/$2" "$MS")
    contender oshmem "$1" limited "${@:3}" -x UCX_TLS=sm,self "${job[@]}"
    [[ ! $has_loopback ]] || contender net-oshmem "$1" on_loopback "${@:3}" \
        --mca oob_tcp_if_include lo -x UCX_TLS=tcp,self -x UCX_NET_DEVICES=lo "${job[@]}"
}

if [[ -x $BUILD/bench/oshmem-bench ]]; then
    oshmem_contender skua oshmem-bench "$BUILD/bin/skua-run" oshrun
    # With its memory patcher, a job on UCX crashes as it exits.
    oshmem_contender ompi4-ucx oshmem-bench oshrun --mca spml ucx --mca memory ^patcher
else
    left_out "OpenSHMEM, which this Open MPI lacks"
fi
if [[ $PEERS && -x $BUILD/bench/oshmem-bench-conda ]]; then
    oshmem_contender ompi5-ucx oshmem-bench-conda "$PEERS/bin/oshrun" --mca spml ucx
fi
