# shellcheck shell=bash disable=SC2154 # bench/run sets the variables.
# The drop-in libraries: PSM2 beside the original, and PSM beside Skua's PSM2.

# psm_row TEST:SIZE UNIT TARGET TITLE
psm_row() {
    row psm2 "$1" "$2" "$3" "PSM2 $4"
    psm1_rows+=("$1 $2 0.9 PSM $4")
}

psm1_rows=()
psm_row am-latency:8 ns 1.2 "AM latency, 8 B"
psm_row latency:8 ns 1.2 "tagged latency, 8 B"
psm_row am-rate:8 M/s 4 "AM rate, 8 B"
psm_row rate:8 M/s 3 "tagged rate, 8 B"
psm_row rate:200 M/s 2 "tagged rate, 200 B"
psm_row bandwidth:20000 GB/s 3 "bandwidth, 20 kB"
psm_row bandwidth:900000 GB/s 2 "bandwidth, 900 kB"
psm_row match:8 M/s 5 "8,000 receives out of order"
for psm1_row in "${psm1_rows[@]}"; do
    # shellcheck disable=SC2086 # The words are the arguments.
    row psm1 $psm1_row
done

for group in psm2 psm1; do
    sweep $group latency ns $((16 << 20))
    sweep $group bandwidth GB/s
    sweep net-$group latency us $((16 << 20))
    sweep net-$group bandwidth GB/s
done

# psm_bench WRAPPER LIBRARY-DIRECTORY PROGRAM TEST:SIZE...
psm_bench() {
    LD_LIBRARY_PATH=$2 "$1" "$BUILD/bench/$3" "$MS" "${cores[@]:0:2}" "${@:4}"
}

contender psm2 skua psm_bench limited "$BUILD/lib/skua" psm2-bench
contender psm1 skua psm_bench limited "$BUILD/lib/skua" psm-bench
[[ $mode != targets ]] || contender psm1 skua-psm2 psm_bench limited "$BUILD/lib/skua" psm2-bench
if [[ -e $BUILD/test/original/libpsm2.so.2 ]]; then
    contender psm2 psm2-debian psm_bench limited "$BUILD/test/original" psm2-bench
    contender psm1 psm2-debian psm_bench limited "$BUILD/test/original" psm2-bench
else
    left_out "the original PSM2, which needs libpsm2-dev"
fi
# The originals have no network but their own adapters.
if [[ $has_loopback ]]; then
    contender net-psm2 skua psm_bench on_loopback "$BUILD/lib/skua" psm2-bench
    contender net-psm1 skua psm_bench on_loopback "$BUILD/lib/skua" psm-bench
fi
