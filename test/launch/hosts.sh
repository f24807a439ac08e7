#!/bin/bash
# Host lists and files, and where ranks are put. No other host is called.
# shellcheck disable=SC2016 # The ranks expand what is quoted here.
source test/tools/checks.bash

spawn=(mpspawn --ssh "'$PWD/test/launch/pretend-ssh'")
unbound=("${spawn[@]}" --bind-to none)

# places "HOST OF RANK 0,HOST OF RANK 1..." OPTION...
places() {
    expect 0 "${unbound[@]}" "${@:2}" sh -c 'echo "$PMI_RANK ${CALLED-here}"'
    output=$(sort -n <<< "$output" | cut -d ' ' -f 2- | paste -sd ,)
    prints "$1"
}

# reads PLACES FORMAT, refuses MESSAGE FORMAT: about a host file that printf makes.
# shellcheck disable=SC2059
reads() {
    printf -- "$2" > hosts
    places "$1" --hostfile hosts
}

# shellcheck disable=SC2059
refuses() {
    printf -- "$2" > hosts
    expect 125 "${unbound[@]}" --hostfile hosts true
    says "$1"
}

test_files_are_read_as_people_save_them() {
    reads a,a,b 'a slots=2\nb slots=1\n'
    reads a,a,b 'a:2\nb'
    reads a,a,b 'a\nb\nA\n'
    reads a,a,b '\xef\xbb\xbf# ours\r\n\r\n\ta\tslots = 2 # big\r\n  b : 1  \r\n'
    reads a,a,b 'a\xc2\xa0cpu=2\rb // small\r/* c\rd */\r'
    reads a,a,b 'head slots=0\na max-slots=2\nb ifhn=b-ib\n'
    reads "fd00::1,fd00::2,fd00::2,10.0.0.1" 'fd00::1\n[fd00::2]:2\n10.0.0.1:1\n'
    reads "-l me a,-l you -p 22 a,a" 'me@a\na user=you port=22\na\n'
}

test_a_bad_file_is_refused_by_line() {
    refuses "hosts: line 3: slots must be a number from 0 to 4096, not 'two'" 'a\r\n\r\nb:two\r\n'
    refuses "line 1: '4' follows a" 'a 4\n'
    refuses "'4' is not a host name" 'a,4\n'
    refuses "'slot' is none of" 'a slot=4\n'
    refuses "slots is given twice" 'a:2 slots=4\n'
    refuses "'-v' is not a host name" '-v\n'
    refuses "'a;b' is not a host name" 'a;b\n'
    refuses "save it as UTF-8" '\xff\xfea\0\n\0'
    refuses "not closed" 'a\n/* b\n'
    refuses "no host is named" '# none\n'
    refuses "no host has a slot" 'a:0\n'
    refuses "more than 4096 slots" 'a:4096\na\n'
    refuses "more than 1024 hosts" "$(seq -f 'n%g' 1025)"
    expect 125 mpspawn --hostfile /dev/zero true
    says "larger than"
    expect 125 mpspawn --hostfile absent true
    says "host file absent: No such file"
    echo a > hosts
    expect 125 "${unbound[@]}" --hostfile hosts --host b true
    says "not both"
}

test_ranks_fill_slots_or_take_turns() {
    places a,a,b,c --host a:2,b -H c
    places a,a -n 2 -hosts a:2,b
    places a,a,b,a,a -n 5 --host a:2,b
    places a,b,a,a --map-by node --host a:3,b
    places a,a,b,b -ppn 2 --host a,b:7
    places a,b,b,b -n 4 --host 'a max_slots=1,b'
    places here,here,a --host "localhost,a,$HOSTNAME"
    expect 125 "${unbound[@]}" -n 3 --host 'a max_slots=2' true
    says "room for 2 of the 3 ranks"
}

# maps PMI_PROCESS_MAPPING OPTION...
maps() {
    expect 0 "${unbound[@]}" "${@:2}" sh -c '[ "$PMI_RANK" != 0 ] ||
        exec bash -c "echo cmd=get key=PMI_process_mapping >&$PMI_FD; head -n 1 <&$PMI_FD"'
    prints "cmd=get_result rc=0 value=$1"
}

test_ranks_learn_who_shares_their_host() {
    maps "(vector,(0,2,2),(2,1,1))" --host idle:0,a:2,b:2,c
    maps "(vector,(0,2,1),(0,1,1))" --host a:2,b --map-by node
    maps "(vector,(0,2,1))" --host a,b -n 300
    expect 0 "${unbound[@]}" -l --host a,b -n 3 sh -c 'echo "$MPI_LOCALRANKID/$MPI_LOCALNRANKS"'
    prints "[0] 0/2" "[1] 0/1" "[2] 1/2"
}

test_bindings_are_spread_and_reported() {
    export HWLOC_SYNTHETIC='package:2 core:2 pu:2'
    expect 0 "${spawn[@]}" --report-bindings --host a:2,b:9 -n 3 true
    prints "mpspawn: rank 0 on a is bound to core 0 (processors 0-1)" \
        "mpspawn: rank 1 on a is bound to core 1 (processors 2-3)" \
        "mpspawn: rank 2 on b is bound to core 0 (processors 0-1)"
    expect 0 "${spawn[@]}" --report-bindings --host a:3 --map-by package true
    prints "mpspawn: rank 0 on a is bound to core 0 (processors 0-1)" \
        "mpspawn: rank 1 on a is bound to core 2 (processors 4-5)" \
        "mpspawn: rank 2 on a is bound to core 1 (processors 2-3)"
    expect 0 "${unbound[@]}" --report-bindings --host a true
    prints "mpspawn: rank 0 on a is not bound"
    expect 125 "${spawn[@]}" --host a --bind-to l3 true
    says "on a: cannot bind to l3"
}

test_the_report_is_true() {
    expect 0 mpspawn --report-bindings grep Cpus_allowed_list /proc/self/status
    says "(processors $(grep ^Cpus <<< "$output" | cut -f 2))"
}

test_variables_and_directory_can_be_chosen() {
    mkdir there
    expect 0 env HOME=/mine "${unbound[@]}" --host localhost,a -x A='b = c' -x HOME --wdir there \
        sh -c 'echo "$A $HOME $(pwd -P)"'
    prints "b = c /mine $(pwd -P)/there"{,}
    expect 125 mpspawn -x NOT_SET_AT_ALL true
    says "not 'NOT_SET_AT_ALL'"
}

test_too_few_descriptors_for_the_hosts_are_named() {
    seq -f 'h%g' 40 > hosts
    ulimit -n 64
    expect 125 "${unbound[@]}" --hostfile hosts true
    says "40 hosts need 112 open files, but ulimit -Hn allows 64"
}

test_another_version_or_a_missing_ssh_is_named() {
    printf '#!/bin/sh\necho skua-supervisor speaks 0.0.1; cat\n' > old
    chmod +x old
    expect 125 "${unbound[@]}" --host a --remote-mpspawn "$PWD/old" true
    says "cannot use host a: it has mpspawn 0.0.1"
    expect 125 mpspawn --host a --ssh ./absent true
    says "cannot run ./absent"
}

run_tests
