#!/bin/bash
# The MPI benchmark runs every test on Skua and notices wrong data, and the demo fills its table.
source test/bench/expect.sh

if ! pkg-config --exists ompi-c; then
    echo "needs Open MPI's headers"
    exit 77
fi
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
mpirun=("$BUILD/bin/skua-run" mpirun --oversubscribe)
sample='^[a-z-]+:[0-9]+k?( [0-9]+\.[0-9]+){4}$'

succeeds "${mpirun[@]}" -n 2 "$BUILD/bench/mpi-bench" -t 1 \
    {latency,pingpong,fresh,rate,bandwidth,exchange,unexpected,any-source,tail}:{0,13,70001} \
    {match,backlog}:8 {small,large}-blocks:{2k,70k} busy-{sender,receiver}:70001
shows "$sample" 35
succeeds "${mpirun[@]}" -n 2 "$BUILD/bench/mpi-bench" -m -t 1 threads:{13,70001}
shows "$sample" 2
succeeds "${mpirun[@]}" -n 3 "$BUILD/bench/mpi-bench" -t 1 {init,finalize,barrier}:0 \
    {broadcast,allgather,allreduce,alltoall,server,crowded}:{8,3k}
shows "$sample" 15
succeeds "${mpirun[@]}" -n 2 "$BUILD/bench/mpi-bench" -t 1 \
    {,created-}{{put,puts,get,gets,lock,fence,post}:{8,70001},accumulate:{8,65536},fetchadd:8}
shows "$sample" 34

fails "${mpirun[@]}" -n 2 "$BUILD/test/bench/mpi-short-send" -t 1 latency:700
shows 'received wrong data'
fails "$BUILD/bench/mpi-bench" latency:big
shows 'not a test and a size'

ROUNDS=1 MS=1 SAMPLES=$BUILD/test/bench/demo.samples succeeds bench/run demo
shows '^MPI .* [0-9.]+ (ns|M/s|GB/s) [0-9.]+ (ns|M/s|GB/s) [0-9.]+x$' 5
