# shellcheck shell=bash
# Runs OpenSHMEM programs on Skua, with the settings of test/mpi/launch.sh.
source test/mpi/launch.sh

need oshrun
[[ -e $BUILD/lib/openmpi/mca_spml_skua.so ]] || skip "the OpenSHMEM components were not built"

# shmem_job PES COMMAND...: runs it, with all it writes in $output.
shmem_job() {
    SKUA_STATS=1 timeout --kill-after=2 "${TEST_PATIENCE:-120}" "$BUILD/bin/skua-run" \
        oshrun "${MPIRUN_OPTIONS[@]}" -x SKUA_STATS -n "$@" &> "$output" < /dev/null
}

# How many PEs of the last job say that they made atomics over a transport.
users_of() {
    grep -cE "^skua\[[0-9]+\]: $1 atomics [1-9]" "$output"
}

# check_suite PES PES-PER-HOST [PATTERN]: USERS, by default all, must have used $TRANSPORT.
check_suite() {
    echo "$TRANSPORT, $1 PEs"
    shmem_job "$1" env PES_PER_HOST="$2" "$BUILD/test/oshmem-suite" "${@:3}" || reject "status $?"
    (($(grep -cE '^\[  PASSED  \] [1-9]' "$output") >= 2)) || reject "no test ran"
    (($(users_of "$TRANSPORT") == ${USERS:-$1})) || reject "not every PE used $TRANSPORT"
}
