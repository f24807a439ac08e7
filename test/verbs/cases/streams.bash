# shellcheck shell=bash disable=SC2154 # streams.bash sets the variables.
# Frames between two devices, in good weather and bad.
export SKUA_BULK=stream

(as auto "$BUILD/bin/skua-info") > "$log"
expect 'rxea1:1, RoCE v2, GID ::ffff:10.78.1.1 '

transfer "small messages" rxea1 rxeb1 -s 25 -n 5000
expect "verbs inline_sends [1-9]"
(($(total "verbs send_completions") * 16 < $(total "verbs packets_sent"))) || reject "too many sends reported"
transfer "by epid, on a named subnet and interface" 10.78.1.1/32 b1 -e -n 20
(($(total "verbs doorbells") * 2 < $(total "verbs packets_sent"))) || reject "posts were not chained"

lose a1 2
lose b1 2
transfer "2% loss" rxea1 rxeb1 -n 50
expect "verbs bytes_resent [1-9]"
lose a1 0
lose b1 0

SKUA_NET_TIMEOUT=4 begin "a killed peer" rxea1 rxeb1 -w 30
await_connection
{ kill -KILL "$receiver" && wait "$receiver"; } 2> /dev/null || true
sender_fails "10.78.1.1 QP [0-9]+ has been silent"

for end in a1 b1; do
    begin "the wire that carries the frames loses all from $end" rxea1,rxea2 rxeb1,rxeb2 -u -n 20
    await_connection
    lose $end 100
    proceed
    lose $end 0
done

begin "its interface goes down" rxea1,rxea2 rxeb1,rxeb2 -u -n 20
await_connection
ip link set a1 down
proceed
expect "verbs port_events [1-9]"
ip link set a1 up

echo "fork"
SKUA_NET=rxe0 SKUA_BULK=auto "$BUILD/test/verbs/endpoints" '*fork' &> "$log" || reject "status $?"

echo "little locked memory"
(ulimit -l 64 && as rxe0 setpriv --bounding-set -ipc_lock "$BUILD/bin/skua-info") > "$log"
expect 'rxe0:1, .*, 8 receives'
