# shellcheck shell=bash
# Open MPI over the network, on the loopback interface of a namespace that each run makes.

row net latency:8 ns 1.1 "Network latency, 8 B"
row net rate:8 M/s 10 "Network message rate, 8 B"
row net rate:200 M/s 10 "Network message rate, 200 B"
row net bandwidth:20000 GB/s 2 "Network bandwidth, 20 kB"
row net bandwidth:900000 GB/s 1 "Network bandwidth, 900 kB"
row net1500 bandwidth:900000 GB/s 2 "MTU 1500: bandwidth, 900 kB"
row lossy latency:8 us 20 "1% loss: latency, 8 B"
row lossy bandwidth:20000 GB/s 20 "1% loss: bandwidth, 20 kB"
row single bandwidth:20000 GB/s 20 "1% loss, no offload: 20 kB"
row idle latency:8 ns 0.9 "Shared memory beside UDP: latency"
row idle rate:8 M/s 0.9 "Shared memory beside UDP: rate"

sweep net latency us $((16 << 20))
sweep net bandwidth GB/s

# net_contender NAME PROGRAM LAUNCHER...
net_contender() {
    local options=("${@:3}" --mca oob_tcp_if_include lo --)
    contender net "$1" mpi_bench "$2" 2 bench/loopback 65536 0 65535 "${options[@]}"
    untuned_contender net- "$1" "$2" bench/loopback 65536 0 65535 "${@:3}" \
        --mca oob_tcp_if_include lo
    contender net1500 "$1" mpi_bench "$2" 2 bench/loopback 1500 0 65535 "${options[@]}"
    local program=${2/mpi-bench/mpi-steady}
    contender lossy "$1" steadily "$program" 2 bench/loopback 1500 1 65535 "${options[@]}"
    contender single "$1" steadily "$program" 2 bench/loopback 1500 1 1 "${options[@]}"
}

# beside_udp NAME DEVICES
beside_udp() {
    contender idle "$1" mpi_bench "$BUILD/bench/mpi-bench" 2 bench/loopback 65536 0 65535 \
        "$BUILD/bin/skua-run" mpirun -x "SKUA_DEVICES=$2" --mca oob_tcp_if_include lo --
}

# One loss can stall TCP for 200 ms, so a sample must be long enough to hold several.
# steadily ARGUMENT-OF-mpi_bench... -- TEST:SIZE...
steadily() {
    local arguments=() test
    while [[ $1 != -- ]]; do
        arguments+=("$1")
        shift
    done
    for test in "${@:2}"; do
        MS=$((MS * 30)) bracketed mpi_bench "${arguments[@]}" -- "$test" || return
    done
}

if bench/loopback 1500 1 65535 true 2> /dev/null; then
    tcp=(--mca pml ob1 --mca btl 'self,tcp' --mca btl_tcp_if_include lo)
    ucx=(-x 'UCX_TLS=tcp,self' -x UCX_NET_DEVICES=lo --mca pml ucx)
    net_contender skua "$BUILD/bench/mpi-bench" "$BUILD/bin/skua-run" mpirun -x SKUA_DEVICES=self,udp
    beside_udp skua self,shm,udp
    beside_udp without-udp self,shm
    net_contender ompi4-tcp "$BUILD/bench/mpi-bench" mpirun "${tcp[@]}"
    net_contender ompi4-ucx "$BUILD/bench/mpi-bench" mpirun "${ucx[@]}" \
        --mca pml_ucx_tls any --mca pml_ucx_devices any
    if [[ $PEERS && -x $PEERS/bin/mpirun ]]; then
        net_contender ompi5-tcp "$BUILD/bench/mpi-bench-conda" "$PEERS/bin/mpirun" "${tcp[@]}"
        net_contender ompi5-ucx "$BUILD/bench/mpi-bench-conda" "$PEERS/bin/mpirun" "${ucx[@]}" \
            --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any
    fi
else
    left_out "the network rows, which need nftables and the right to make a network namespace"
fi
