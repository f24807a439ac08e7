# shellcheck shell=bash disable=SC2154 # bench/run sets the variables, and mpi.sh has mpi_bench.
# The libfabric provider: beside libfabric's shm, and under MPICH 5 and Open MPI 5.

row fabric latency:8 ns 1.5 "libfabric latency, 8 B"
row fabric latency:700 ns 1.5 "libfabric latency, 700 B"
row fabric rate:8 M/s 2 "libfabric rate, 8 B"
row fabric rate:200 M/s 2 "libfabric rate, 200 B"
row fabric bandwidth:20000 GB/s 2 "libfabric bandwidth, 20 kB"
row fabric bandwidth:900000 GB/s 2 "libfabric bandwidth, 900 kB"

sweep fabric latency ns $((16 << 20))
sweep fabric bandwidth GB/s
sweep net-fabric latency us $((16 << 20))
sweep net-fabric bandwidth GB/s

# client_rows GROUP TITLE
client_rows() {
    row "$1" latency:8 ns 1 "$2 latency, 8 B"
    row "$1" latency:700 ns 1 "$2 latency, 700 B"
    row "$1" rate:8 M/s 1 "$2 rate, 8 B"
    row "$1" rate:200 M/s 1 "$2 rate, 200 B"
    row "$1" bandwidth:20000 GB/s 1 "$2 bandwidth, 20 kB"
    row "$1" bandwidth:900000 GB/s 1 "$2 bandwidth, 900 kB"
    row "$1" pingpong:20000000 GB/s 1 "$2 ping-pong, 20 MB"
    row "$1" exchange:300000 GB/s 1 "$2 both ways, 300 kB"
    row "$1" fresh:50000 GB/s 1 "$2 fresh data, 50 kB"
    row "$1" fresh:3000000 GB/s 1 "$2 fresh data, 3 MB"
    row "$1" match:8 M/s 1 "$2 out of order"
    row "$1-16" allreduce:8 /s 1 "$2 allreduce, 16 ranks"
    row "$1-16" alltoall:3000 /s 1 "$2 all-to-all, 16 ranks"
}

client_rows mpich MPICH
client_rows ompi5 "Open MPI 5"

# fabric_bench WRAPPER PROVIDER LIBRARY-DIRECTORY TEST:SIZE...
fabric_bench() {
    FI_PROVIDER=$2 LD_LIBRARY_PATH=$3 FI_PROVIDER_PATH=$BUILD/lib/libfabric \
        "$1" "$BUILD/bench/fabric-bench" "$MS" "${cores[@]:0:2}" "${@:4}"
}

# fabric_contender NAME PROVIDER NETWORK-NAME NETWORK-PROVIDER LIBRARY-DIRECTORY
fabric_contender() {
    contender fabric "$1" fabric_bench limited "$2" "$5"
    [[ ! $has_loopback ]] || contender net-fabric "$3" fabric_bench on_loopback "$4" "$5"
}

# mpich_bench RANKS WRAPPER... -- TEST:SIZE...
mpich_bench() {
    local ranks=$1 wrapper=()
    while shift && [[ $1 != -- ]]; do
        wrapper+=("$1")
    done
    limited "${wrapper[@]}" "$MPICH/bin/mpiexec" -n "$ranks" bench/pin \
        "$BUILD/bench/mpi-bench-mpich" -t "$MS" "$@"
}

# mpich_contender NAME WRAPPER...
mpich_contender() {
    contender mpich "$1" mpich_bench 2 "${@:2}" --
    contender mpich-16 "$1" mpich_bench 16 "${@:2}" --
}

# ompi5_contender NAME LAUNCHER...
ompi5_contender() {
    contender ompi5 "$1" mpi_bench "$BUILD/bench/mpi-bench-conda" 2 "${@:2}" --
    contender ompi5-16 "$1" mpi_bench "$BUILD/bench/mpi-bench-conda" 16 "${@:2}" --
}

if [[ -x $BUILD/bench/fabric-bench ]]; then
    fabric_contender skua skua skua skua ''
    fabric_contender shm-debian shm tcp-debian 'tcp;ofi_rxm' ''
    if [[ $PEERS && -x $PEERS/bin/mpirun ]]; then
        fabric_contender shm-conda shm tcp-conda tcp "$PEERS/lib"
        ompi5_contender skua "$BUILD/bin/skua-run" "$PEERS/bin/mpirun"
        ompi5_contender ompi5-sm "$PEERS/bin/mpirun" --mca pml ob1 --mca btl self,sm
    fi
    if [[ -x ${MPICH:=$BUILD/mpich}/bin/mpiexec ]]; then
        mpich_contender skua "$BUILD/bin/skua-run"
        # Local traffic goes by MPICH's own shared memory, but the idle netmod is polled too.
        mpich_contender mpich-shm env MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=shm
        mpich_contender mpich-ucx env MPIR_CVAR_CH4_NETMOD=ucx UCX_TLS=sm,self
    else
        left_out "conda-forge's MPICH 5, which needs micromamba on PATH, or MPICH=DIR"
    fi
else
    left_out "the libfabric provider, which needs libfabric-dev"
fi
