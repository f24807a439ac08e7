#!/bin/bash
# The administrator's settings files.
source test/tools/checks.bash
unset SKUA_CONFIG
export SKUA_DEVICES=self

# holds NAME VALUE ORIGIN, of the JSON in $output.
holds() {
    jq -e --arg name "$1" --arg value "$2" --arg origin "$3" \
        '.settings[$name] | .value == $value and .origin == $origin' <<< "$output" > /dev/null ||
        die "$1 is not $2 from $3"
}

# with_file STATUS TEXT: runs skua-info with a file that holds the text, as printf's %b writes it.
with_file() {
    printf '%b' "$2" > site.conf
    expect "$1" env SKUA_CONFIG=site.conf skua-info --json
}

test_forms_that_people_save() {
    local text
    for text in '#\nSKUA_BULK=stream\n' '\nSKUA_BULK=stream' '# a=b\r\nSKUA_BULK=stream\r\n' \
        '#\rSKUA_BULK=stream\r' '\xef\xbb\xbf\n\tSKUA_BULK = stream  # why\n' \
        '\nexport SKUA_BULK="stream"\n' "\\nSKUA_BULK='stream'\\n" \
        '\nSKUA_BULK\xc2\xa0=stream\xc2\xa0\n' 'SKUA_BULK=direct\nSKUA_BULK=stream\n'; do
        with_file 0 "$text"
        holds SKUA_BULK stream site.conf:2
    done
    with_file 0 'SKUA_BULK=direct\nSKUA_BULK=\n'
    holds SKUA_BULK auto default
}

test_a_bad_line_is_named() {
    with_file 1 '\n\nSKUA_BULK=straem\n'
    says 'site.conf:3: SKUA_BULK=straem: not a valid value; did you mean stream?'
    with_file 1 'SKUA_BULK stream\n'
    says 'site.conf:1: expected NAME=VALUE'
    with_file 1 'SKUA_CONFIG=other\n'
    says 'only in the environment'
    with_file 1 '\xff\xfeS\0K\0'
    says 'save it as UTF-8'
    with_file 0 'SKUA_BLUK=stream\n'
    says 'site.conf:1: SKUA_BLUK is not a setting and has no effect; did you mean SKUA_BULK?'
}

test_a_bad_file_is_named() {
    expect 1 env SKUA_CONFIG=absent skua-info
    says 'absent: No such file'
    expect 1 env SKUA_CONFIG=. skua-info
    says 'Is a directory'
    seq -f '# %g' 20000 > long
    expect 1 env SKUA_CONFIG=long skua-info
    says 'long: it is larger than'
}

test_it_takes_effect_unless_the_environment_speaks() {
    echo SKUA_STATS=1 > site.conf
    expect 0 env SKUA_CONFIG=site.conf "$BUILD/examples/ring"
    says 'self eager_sent 1'
    expect 0 env SKUA_CONFIG=site.conf SKUA_STATS=0 "$BUILD/examples/ring"
    prints 'rank 0 got "hello from rank 0" over self'
}

test_the_prefix_has_a_file_and_the_host_overrides_it() {
    copy_skua_info
    mkdir etc host
    printf 'SKUA_BULK=stream\nSKUA_SPIN_USEC=5\n' > etc/skua.conf
    echo SKUA_SPIN_USEC=7 > host/skua.conf
    expect 0 unshare --map-root-user --mount sh -c 'mount --bind host /etc && bin/skua-info --json'
    holds SKUA_BULK stream "$(pwd -P)/etc/skua.conf:1"
    holds SKUA_SPIN_USEC 7 /etc/skua.conf:1
    expect 0 env SKUA_CONFIG=none bin/skua-info --json
    holds SKUA_BULK auto default
}

run_tests
