# shellcheck shell=bash disable=SC2154 # bench/run sets the variables.
# Skua's own API beside UCX's.

row native am-latency:8 ns floor "Native AM latency, 8 B"
row native am-rate:8 M/s 4 "Native AM rate, 8 B"
row native tag-rate:8 M/s 2.5 "Native tagged rate, 8 B"

sweep native am-latency ns 65536
sweep native tag-latency ns $((16 << 20))
sweep native tag-bandwidth GB/s
sweep net-native tag-latency us $((16 << 20))
sweep net-native tag-bandwidth GB/s

# skua_bench DEVICES TEST:SIZE...: one launch for each test.
skua_bench() {
    local test sizes json
    for test in $(printf '%s\n' "${@:2}" | cut -d: -f1 | sort -u); do
        sizes=$(printf '%s\n' "${@:2}" | sed -n "s/^$test://p" | paste -sd,)
        # Not a pipe: jq takes a core for tens of milliseconds as it starts.
        json=$(SKUA_DEVICES=$1 SKUA_NET=lo limited "$BUILD/bin/mpspawn" -n 2 --bind-to none \
            bench/pin "$BUILD/bin/skua-bench" --json --time "$MS" --sizes "$sizes" "$test") || return
        jq -r '.results[] | "\(.test):\(.size) \(.ns) \(.floor_ns) \(.line_ns | join(" "))"' <<< "$json"
    done
}

# perftest_batch NANOSECONDS TEST:SIZE...
# It runs for a count, not a time. This fills about MS if a small message takes that long.
perftest_batch() {
    local row test each count
    for row in "${@:2}"; do
        case ${row%:*} in
        am-latency) test=ucp_am_lat each=$((6 * $1)) ;;
        am-rate) test=ucp_am_bw each=$1 ;;
        tag-latency) test=tag_lat each=$((6 * $1)) ;;
        tag-rate | tag-bandwidth) test=tag_bw each=$1 ;;
        esac
        count=$((MS * 1000000 / (each + ${row#*:} / 8) + 1))
        # It sends no empty messages.
        ((${row#*:} == 0)) || echo "$row -t $test -s ${row#*:} -n $count -w $((count / 2 + 1))"
    done
}

# perftest_times PROGRAM BATCH-FILE: the client starts only once this server has the port.
perftest_times() {
    local port=$((20000 + RANDOM % 10000)) line
    limited stdbuf -oL "$1" -p $port -c "${cores[1]}" -b "$2" | {
        while read -r line && [[ $line != Waiting* ]]; do :; done
        [[ $line == Waiting* ]] || return
        # The last column is messages a second; a latency test counts each direction as one.
        limited "$1" 127.0.0.1 -p $port -c "${cores[0]}" -b "$2" -f -v |
            awk -F, '$NF + 0 > 0 { print $1, 1e9 / $NF }' && cat > /dev/null
    }
}

# perftest PROGRAM TRANSPORT TEST:SIZE...
perftest() {
    local -A small_message=([sm]=33 [tcp]=2000)
    perftest_batch "${small_message[$2]}" "${@:3}" > "$scratch/batch"
    UCX_TLS=$2,self UCX_NET_DEVICES=lo bracketed perftest_times "$1" "$scratch/batch"
}

# native_contenders GROUP SKUA-DEVICES UCX-TRANSPORT
native_contenders() {
    contender "$1" skua skua_bench "$2"
    contender "$1" ucx-debian perftest ucx_perftest "$3"
    [[ ! $PEERS || ! -x $PEERS/bin/ucx_perftest ]] ||
        contender "$1" ucx-conda perftest "$PEERS/bin/ucx_perftest" "$3"
}

native_contenders native self,shm sm
native_contenders net-native self,udp tcp
[[ $PEERS && -x $PEERS/bin/ucx_perftest ]] ||
    left_out "conda-forge's UCX, which needs micromamba on PATH, or PEERS=DIR"
