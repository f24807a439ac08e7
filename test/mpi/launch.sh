# shellcheck shell=bash
# Runs MPI programs on Skua, and checks that it carried their messages. To use it for another
# transport, set TRANSPORT and add to MPIRUN_OPTIONS after sourcing it.
set -euo pipefail

TRANSPORT=shm
MPIRUN_OPTIONS=(--oversubscribe --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo)

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
BUILD=$(realpath "${BUILD:-build}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
output=$scratch/output

skip() {
    echo "$*"
    exit 77
}

# Shows what the last job wrote, and why it will not do.
reject() {
    tail -n 100 "$output"
    echo "FAILED: $*"
    exit 1
}

need() {
    command -v "$1" > /dev/null || skip "$1 is not installed"
}

need mpirun
[[ -e $BUILD/lib/openmpi/mca_pml_skua.so ]] || skip "the Open MPI component was not built"

# How many processes of the last job say that they sent something over TRANSPORT.
count_senders() {
    grep -E "^skua\[[0-9]+\]: $TRANSPORT (eager|large)_sent [1-9]" "$output" | cut -d: -f1 | sort -u | wc -l
}

# mpi_run RANKS COMMAND...: runs it in $scratch, with all it writes in $output.
# SENDERS, by default all, is how many ranks must have sent over TRANSPORT.
mpi_run() {
    local ranks=$1
    echo "$TRANSPORT, $ranks ranks: ${*:2}"
    SKUA_STATS=1 timeout --kill-after=2 "${TEST_PATIENCE:-120}" \
        "$BUILD/bin/skua-run" mpirun "${MPIRUN_OPTIONS[@]}" -x SKUA_STATS \
        --wdir "$scratch" -n "$@" &> "$output" < /dev/null || reject "status $?"
    (($(count_senders) >= ${SENDERS:-$ranks})) || reject "not every rank sent over $TRANSPORT"
}

# check_windows RANKS [threads]
check_windows() {
    mpi_run "$1" "$BUILD/test/mpi-suite" ${2:+"$2" window_threads} windows accumulates epochs \
        window_progress window_errors
    grep -qE "^skua\[[0-9]+\]: $TRANSPORT puts [1-9]" "$output" || reject "no put went over $TRANSPORT"
}

# check_death_in_window RANKS FLAVOUR
check_death_in_window() {
    OMPI_MCA_orte_allowed_exit_without_sync=1 SENDERS=0 \
        mpi_run "$1" "$BUILD/test/mpi-suite" "death_in_$2_window"
    (($(grep -c 'has outlived' "$output") == $1 - 1)) || reject "not every rank outlived the dead"
}

# hpcc_input ROWS COLUMNS: hpcc reads the first words of each line, after two lines of title.
hpcc_input() {
    local -a report=(unused 8) problem=(1 600 1 40) grid=(0 1 "$1" "$2") threshold=16.0
    local -a factoring=(1 2 1 4 1 2 1 1) broadcast=(1 1 1 1) swapping=(2 64 0 0 1 8)
    printf '%s\n' title title "${report[@]}" "${problem[@]}" "${grid[@]}" "$threshold" \
        "${factoring[@]}" "${broadcast[@]}" "${swapping[@]}" separator 0 0 0 0
}

# check_hpcc RANKS
check_hpcc() {
    need hpcc
    local rows=$(($1 % 2 || $1 < 4 ? 1 : 2)) results=$scratch/hpccoutf.txt
    hpcc_input $rows $(($1 / rows)) > "$scratch/hpccinf.txt"
    rm -f "$results"
    OPENBLAS_NUM_THREADS=1 mpi_run "$1" hpcc
    cat "$results" >> "$output"
    local line
    for line in Success=1 "CommWorldProcs=$1" HPL_N=600; do
        grep -qx "$line" "$results" || reject "hpcc did not report $line"
    done
    ! grep -E 'FAILED|^ *[1-9][0-9]* tests completed and failed' "$results" ||
        reject "hpcc failed a residual check"
}

# netpipe RANKS SIZES OPTION...: a run in integrity mode, which must pass that many sizes.
netpipe() {
    need NPopenmpi
    mpi_run "$1" NPopenmpi -i -n 5 "${@:3}"
    ! grep -q 'Integrity check failed' "$output" || reject "NetPIPE found wrong bytes"
    (($(grep -c 'Integrity check passed' "$output") >= $2)) || reject "NetPIPE stopped early"
}

# check_netpipe RANKS [OPTION...]
# NetPIPE plays between the first and the last rank. Any others only join its barriers, and leave
# after the first size, on any MPI; so a job of more than two ranks can check only one size.
check_netpipe() {
    local size
    if (($1 == 2)); then
        netpipe 2 40 -u 4194304 "${@:2}"
        return
    fi
    for size in 40 5000 70000 3000000; do
        netpipe "$1" 1 -l $size -u $size -p 0 "${@:2}"
    done
}
