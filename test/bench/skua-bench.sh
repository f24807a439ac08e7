#!/bin/bash
# skua-bench's tables, JSON and refusals.
source test/bench/expect.sh

bench=$BUILD/bin/skua-bench
if ! pkg-config --exists jansson; then
    echo "needs libjansson-dev"
    exit 77
fi
pair=("$BUILD/bin/mpspawn" -n 2 "$bench" --time 1)

succeeds "${pair[@]}" --sizes 0,13,64Ki,300k
shows '^# Skua .* (am|tag|put|get|atomic)-(latency|rate|bandwidth) over shm$' 14
shows '^# Size Latency \(us\) Floor \(us\) Line \(ns\)$' 5
shows '^(0|13|65536)( [0-9.]+){3}$' 36
shows '^300000 ' 9
shows '^8( [0-9.]+){3}$' 2

succeeds "${pair[@]}" --registered --sizes 13,300k put get atomic
shows '^(8|13|300000)( [0-9.]+){3}$' 14
SKUA_DEVICES=udp SKUA_NET=lo succeeds "${pair[@]}" --sizes 13 put get atomic
shows ' over udp$' 8

succeeds "${pair[@]}" --json --sizes 3:12 am-rate tag-rate
jq -e '[.results[] | select(.value > 0 and .floor > 0) | "\(.test) \(.size)"] ==
    ["am-rate 3", "am-rate 6", "am-rate 12", "tag-rate 3", "tag-rate 6", "tag-rate 12"]' \
    < <(sed '/^#/d' <<< "$output") > /dev/null || fail "wrong results:"

plots=$(mktemp -d)
trap 'rm -rf "$plots"' EXIT
awkward="$plots/it's \"a\" \`plot\`|.svg"
succeeds "${pair[@]}" --sizes 0,8,1Ki --plot "$awkward" tag-latency am-latency tag-bandwidth
succeeds cat "$awkward"
shows '>(tag-latency|am-latency|tag-bandwidth)</t(span|ext)>' 3
shows '>floor</t(span|ext)>' 2
succeeds "${pair[@]}" --sizes 8 --plot "$plots/one.txt" atomic-rate
succeeds cat "$plots/one.txt"
shows atomic-rate
PATH=/nowhere succeeds "${pair[@]}" --sizes 8 --plot "$plots/script.gp" am-rate
succeeds gnuplot -e 'set terminal dumb' "$plots/script.gp"
shows am-rate
PATH=/nowhere fails "${pair[@]}" --plot "$plots/none.png"
shows 'install gnuplot-nox'
fails "${pair[@]}" --plot "$plots/picture.bmp"
shows 'ends in .svg'

if unshare --ipc true 2> /dev/null; then
    succeeds "$BUILD/bin/mpspawn" -n 2 unshare --ipc "$bench" --time 1 --sizes 8 am-latency
    shows '^8( [0-9.]+){3}$' 1
fi

fails "$bench"
shows 'mpspawn -n 2 skua-bench'
fails "$bench" speed
shows "no test is called 'speed'"
fails "$bench" --sizes 2G
shows "'2G' is not a size"
fails "$bench" --sizes 1M am
shows 'at most 65536 bytes'
fails "$bench" --time 0
shows "'0' is not a time"
