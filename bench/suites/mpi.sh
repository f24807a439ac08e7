# shellcheck shell=bash
# Open MPI on one host.

row mpi latency:8 ns 1.2 "MPI latency, 8 B"
row mpi latency:700 ns 1.2 "MPI latency, 700 B"
row mpi rate:8 M/s 2 "MPI message rate, 8 B"
row mpi rate:200 M/s 2 "MPI message rate, 200 B"
row mpi bandwidth:20000 GB/s 3 "MPI bandwidth, 20 kB"
row mpi bandwidth:900000 GB/s 2 "MPI bandwidth, 900 kB"
row mpi pingpong:20000000 GB/s 2 "MPI ping-pong, 20 MB"
row mpi exchange:300000 GB/s 1.3 "MPI both directions, 300 kB"
row mpi fresh:50000 GB/s 1.5 "MPI fresh data, 50 kB"
row mpi fresh:3000000 GB/s 1.5 "MPI fresh data, 3 MB"
row mpi match:8 M/s 2 "MPI 8,000 receives out of order"
row mpi16 allreduce:8 /s 1.2 "MPI allreduce, 16 ranks"
row mpi16 alltoall:3000 /s 1.2 "MPI all-to-all, 16 ranks, 3 kB"

sweep mpi latency ns
sweep mpi bandwidth GB/s
sweep mpi exchange GB/s $((64 << 20))
sweep mpi fresh GB/s $((64 << 20))

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# mpi_launch RANKS LAUNCHER... -- COMMAND...
# Open MPI is told how many cores there are, so that it yields when ranks share them.
mpi_launch() {
    local ranks=$1 launcher=()
    while shift && [[ $1 != -- ]]; do
        launcher+=("$1")
    done
    limited "${launcher[@]}" -n "$ranks" --host "localhost:$(wc -w <<< "$CORES")" --oversubscribe \
        --bind-to none bench/pin "${@:2}"
}

# mpi_bench PROGRAM RANKS LAUNCHER... -- ARGUMENT...
mpi_bench() {
    local program=$1 launch=()
    while shift && [[ $1 != -- ]]; do
        launch+=("$1")
    done
    mpi_launch "${launch[@]}" -- "$program" -t "$MS" "${@:2}"
}

# untuned_contender GROUP-PREFIX NAME PROGRAM LAUNCHER...
untuned_contender() {
    local library=''
    [[ $3 != *-conda ]] || library=$PEERS/lib/libmpi.so.40
    contender "$1work" "$2" mpi_bench "$3" 2 "${@:4}" --
    contender "$1threads" "$2" mpi_bench "$3" 2 "${@:4}" -- -m
    # Longer, as each rank must first touch the memory of 15 others.
    contender "$1mpi16" "$2" mpi_bench "$3" 16 "${@:4}" -- -t $((4 * MS))
    contender "$1apps" "$2" applications "$library" "${@:4}" --
}

# mpi_contender NAME PROGRAM LAUNCHER...
mpi_contender() {
    contender mpi "$1" mpi_bench "$2" 2 "${@:3}" --
    untuned_contender '' "$@"
}

mpi_contender skua "$BUILD/bench/mpi-bench" "$BUILD/bin/skua-run" mpirun
mpi_contender ompi4-vader "$BUILD/bench/mpi-bench" mpirun --mca pml ob1 --mca btl self,vader
mpi_contender ompi4-ucx "$BUILD/bench/mpi-bench" mpirun --mca pml ucx \
    --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=sm,self

if [[ $PEERS && -x $PEERS/bin/mpirun ]]; then
    mpi_contender ompi5-sm "$BUILD/bench/mpi-bench-conda" "$PEERS/bin/mpirun" \
        --mca pml ob1 --mca btl self,sm
    mpi_contender ompi5-ucx "$BUILD/bench/mpi-bench-conda" "$PEERS/bin/mpirun" --mca pml ucx \
        --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any -x UCX_TLS=sm,self
else
    left_out "conda-forge's Open MPI 5, which needs micromamba on PATH, or PEERS=DIR"
fi
