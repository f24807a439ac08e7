# shellcheck shell=bash disable=SC2154 # bench/run sets the variables.
# Skua's own API beside UCX's.

row native am-latency:8 ns floor "Native AM latency, 8 B"
row native am-rate:8 M/s 4 "Native AM rate, 8 B"
row native tag-rate:8 M/s 2.5 "Native tagged rate, 8 B"

skua_bench() {
    local row json
    for row; do
        # Not a pipe: jq takes a core for tens of milliseconds as it starts.
        json=$(limited "$BUILD/bin/mpspawn" -n 2 --bind-to none bench/pin \
            "$BUILD/bin/skua-bench" --json --time "$MS" --sizes "${row#*:}" "${row%:*}") || return
        jq -r '.results[] | "\(.test):\(.size) \(.ns) \(.floor_ns) \(.line_ns | join(" "))"' <<< "$json"
    done
}

# perftest_time PROGRAM OPTION...: prints the nanoseconds for each message.
# The client starts only once this server has the port.
perftest_time() {
    local port=$((20000 + RANDOM % 10000)) line
    export UCX_TLS=sm,self
    limited stdbuf -oL "$1" -p $port -c "${cores[1]}" | {
        while read -r line && [[ $line != Waiting* ]]; do :; done
        [[ $line == Waiting* ]] || return
        # The last column is messages a second; a latency test counts each direction as one.
        limited "$1" 127.0.0.1 -p $port -c "${cores[0]}" -f -v "${@:2}" |
            awk -F, '$NF + 0 > 0 { time = 1e9 / $NF } END { print time; exit !time }' &&
            cat > /dev/null
    }
}

# It runs for a count, not a time; these come to about MS on a current machine.
perftest() {
    local row options
    for row in "${@:2}"; do
        case ${row%:*} in
        am-latency) options=(-t ucp_am_lat -n $((MS * 5000))) ;;
        am-rate) options=(-t ucp_am_bw -n $((MS * 30000))) ;;
        tag-rate) options=(-t tag_bw -n $((MS * 30000))) ;;
        esac
        bracketed "$row" perftest_time "$1" -s "${row#*:}" "${options[@]}" || return
    done
}

contender native skua skua_bench
contender native ucx-debian perftest ucx_perftest
if [[ $PEERS && -x $PEERS/bin/ucx_perftest ]]; then
    contender native ucx-conda perftest "$PEERS/bin/ucx_perftest"
else
    left_out "conda-forge's UCX, which needs micromamba on PATH, or PEERS=DIR"
fi
