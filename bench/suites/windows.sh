# shellcheck shell=bash disable=SC2154 # bench/run sets the variables.
# MPI windows, with mpi_bench from mpi.sh. Open MPI's osc sm cannot do MPI_Win_create.

# window_rows GROUP TEST-PREFIX TITLE
window_rows() {
    row "$1" "$2put:8" ns 1 "$3: put and flush, 8 B"
    row "$1" "$2get:8" ns 1 "$3: get and flush, 8 B"
    row "$1" "$2fetchadd:8" ns 1 "$3: fetch-add and flush"
    row "$1" "$2lock:8" ns 1 "$3: lock, put, unlock"
    row "$1" "$2fence:8" ns 1 "$3: put and fence"
    row "$1" "$2post:8" ns 1 "$3: post to wait"
    row "$1" "$2puts:8" M/s 1 "$3: put rate, 8 B"
    row "$1" "$2puts:900000" GB/s 1 "$3: puts, 900 kB"
    row "$1" "$2gets:900000" GB/s 1 "$3: gets, 900 kB"
    row "$1" "$2accumulate:262144" GB/s 1 "$3: accumulate, 256 KiB"
}

window_rows allocated '' Allocated
window_rows created created- Created
window_rows netwindow '' Network

# window_contender 'GROUP...' NAME PROGRAM LAUNCHER...
window_contender() {
    local group
    for group in $1; do
        contender "$group" "$2" mpi_bench "$3" 2 "${@:4}" --
    done
}

# window_peers NAME PROGRAM MPIRUN SHARED-MEMORY-BTL UCX-OPTION-PREFIX
window_peers() {
    local ob1=("$3" --mca pml ob1 --mca btl "self,$4")
    local ucx=("$3" --mca pml ucx --mca osc ucx --mca "$5_tls" any --mca "$5_devices" any)
    window_contender allocated "$1-sm" "$2" "${ob1[@]}" --mca osc sm
    window_contender 'allocated created' "$1-rdma" "$2" "${ob1[@]}" --mca osc rdma
    window_contender 'allocated created' "$1-ucx" "$2" "${ucx[@]}" -x UCX_TLS=sm,self
    net_window_contender "$1-ucx" "$2" "${ucx[@]}" -x UCX_TLS=tcp,self -x UCX_NET_DEVICES=lo
}

# net_window_contender NAME PROGRAM LAUNCHER...
net_window_contender() {
    [[ ! $has_loopback ]] || window_contender netwindow "$1" "$2" bench/loopback 65536 0 65535 \
        "${@:3}" --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo
}

debian=$BUILD/bench/mpi-bench
window_contender 'allocated created' skua "$debian" "$BUILD/bin/skua-run" mpirun
net_window_contender skua "$debian" "$BUILD/bin/skua-run" mpirun -x SKUA_DEVICES=self,udp
window_contender created ompi4-pt2pt "$debian" mpirun --mca pml ob1 --mca osc pt2pt --mca btl self,vader
net_window_contender ompi4-pt2pt "$debian" mpirun --mca pml ob1 --mca osc pt2pt --mca btl self,tcp
window_peers ompi4 "$debian" mpirun vader pml_ucx
if [[ $PEERS && -x $PEERS/bin/mpirun ]]; then
    window_peers ompi5 "$debian-conda" "$PEERS/bin/mpirun" sm opal_common_ucx
fi
