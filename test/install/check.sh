#!/bin/bash
# skua-info --check, on a host that works and on ones that do not.
source test/install/isolated.bash

# verdict NAME VERDICT, of the JSON in $output.
verdict() {
    jq -e --arg name "$1" --arg verdict "$2" \
        'first(.checks[] | select(.name == $name)).verdict == $verdict' <<< "$output" > /dev/null ||
        die "$1 is not $2"
}

test_every_transport_and_adapter_is_tried() {
    expect 0 skua-info --check --json
    local name
    for name in endpoint self shm udp psm psm2; do
        verdict $name ok
    done
    jq -e 'all(.checks[]; .remedy == null)' <<< "$output" > /dev/null || die "something is amiss"
}

test_ranks_try_each_other() {
    expect 0 env SKUA_DEVICES=self,udp mpspawn -n 3 skua-info --check
    says 'rank 2 reaches rank 0 over udp'
    says 'Skua works on'
}

test_a_bad_setting_fails() {
    expect 1 env SKUA_NET=pigeon0 skua-info --check
    says 'endpoint   FAILED'
    says pigeon0
}

test_what_only_slows_it_is_no_failure() {
    expect 0 env SKUA_UDP_OFFLOAD=0 skua-info --check
    says 'udp        limited  segmentation offload: needs'
}

test_an_adapter_that_cannot_load_is_named() {
    copy_skua_info
    touch lib/skua/libpsm2.so.2
    expect 0 bin/skua-info --check --json
    verdict psm absent
    verdict psm2 limited
}

test_an_adapter_that_ends_its_process_is_named() {
    copy_skua_info
    cc -shared -x c -o lib/skua/libpsm2.so.2 - <<< \
        'void _exit(int); __attribute__((constructor)) void end(void) { _exit(3); }'
    expect 0 env --ignore-signal=CHLD bin/skua-info --check
    says 'psm2       limited  it exited with status 3'
}

# The shell makes the reader a child of skua-info.
test_the_report_can_go_to_a_filter() {
    expect 0 bash -c 'skua-info --check > >(cat)'
    says 'Skua works on'
}

test_a_firewall_is_found() {
    nft 'add table inet wall
        add chain inet wall in { type filter hook input priority 0; }
        add rule inet wall in meta l4proto udp drop'
    trap 'nft delete table inet wall' EXIT
    export SKUA_NET_TIMEOUT=1
    expect 1 skua-info --check
    says 'shm        ok'
    says 'udp        FAILED'
    says 'To mend it, let UDP through the firewall'
    expect 0 env SKUA_DEVICES=self,shm skua-info --check
}

# Each host works on its own, so only the job can tell.
test_a_firewall_between_hosts_is_found() {
    add_host 1
    add_host 2
    # shellcheck disable=SC2016 # Each rank expands it.
    local job=(env SKUA_NET=eth0 SKUA_NET_TIMEOUT=1 'SKUA_DEVICES=self,udp' mpspawn -n 2
        sh -c 'exec nsenter --net=/run/netns/host$((PMI_RANK + 1)) skua-info --check')
    expect 0 "${job[@]}"
    says 'rank 0 reaches rank 1 over udp'
    filter host2 'iifname eth0 meta l4proto udp drop'
    expect 1 "${job[@]}"
    says 'udp        ok'
    says 'job        FAILED'
    says 'To mend it, let UDP through the firewall'
}

run_tests
