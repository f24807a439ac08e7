#!/bin/bash
# shellcheck disable=SC2016 # jq expands what is quoted here.
source test/tools/checks.bash

holds() {
    jq -e "$@" <<< "$output" > /dev/null || die "not true: $*"
}

test_json() {
    expect 0 env SKUA_DEVICES=shm,self skua-info --json
    holds '.endpoint.usable and .transports.self.usable and .transports.shm.usable'
    holds '.transports.shm.facts | length > 0'
    holds '.limits.am_handlers == 256'
    holds '.settings.SKUA_DEVICES | .value == "shm,self" and .default != .value'
}

test_text_shows_every_transport_and_setting() {
    expect 0 skua-info --json
    local names name
    names=$(jq -r '.transports, .settings | keys[]' <<< "$output")
    expect 0 skua-info
    for name in $names; do
        says "  $name"
    done
}

test_locality_and_limits_are_this_process_s() {
    local cpu
    cpu=$(grep Cpus_allowed_list /proc/self/status | grep -oE '[0-9]+$')
    ulimit -Sn 321
    expect 0 taskset -c "$cpu" skua-info --json
    holds --arg cpu "$cpu" '.locality | .cpus == $cpu and .cpus_by_numa_node[0] == $cpu'
    holds '.limits.open_files == 321'
}

test_a_bad_setting_is_explained_and_stays_text() {
    expect 1 env SKUA_DEVICES=$'a"b\\\xff' skua-info --json
    holds '.settings.SKUA_DEVICES.value == "a\"b\\?"'
    holds '.endpoint | .usable == false and (.problem | contains("SKUA_DEVICES"))'
    expect 1 env SKUA_DEVICES=pigeon skua-info
    says "UNUSABLE: "
}

test_adapters_are_looked_for_beside_the_program() {
    copy_skua_info
    expect 0 bin/skua-info --json
    holds '.adapters.openmpi | .usable == false and (.problem | contains("libopenmpi-dev"))'
    holds '.adapters | (.psm.usable or .psm2.usable) == false'
    touch lib/openmpi/mca_pml_skua.so lib/skua/libpsm2.so.2
    expect 0 bin/skua-info --json
    holds --arg top "$(pwd -P)" '.adapters.openmpi | .usable and (.path | startswith($top))'
    holds '.adapters | .psm2.usable and .psm.usable == false'
}

test_trouble_is_not_success() {
    expect 2 skua-info --jason
    expect 2 sh -c 'skua-info > /dev/full'
    says "No space left"
}

run_tests
