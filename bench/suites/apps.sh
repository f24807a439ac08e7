# shellcheck shell=bash disable=SC2154 # bench/run sets the variables.
# Debian's hpcc and LAMMPS on 2 ranks. mpi.sh and network.sh name the contenders.

# app_rows GROUP TITLE
app_rows() {
    row "$1" random-access:8 M/s 1 "$2 hpcc RandomAccess"
    row "$1" ptrans:8 GB/s 1 "$2 hpcc PTRANS"
    row "$1" lammps:0 /s 1 "$2 LAMMPS steps"
}

if command -v hpcc > /dev/null && command -v lmp > /dev/null; then
    app_rows apps Shm:
    app_rows net-apps Net:
else
    left_out "the applications, which need hpcc and lammps"
fi

# These two get a command that starts a program on the ranks, and print TEST:SIZE TIME.
hpcc_times() {
    cp bench/apps/hpccinf.txt "$scratch" && rm -f "$scratch/hpccoutf.txt"
    "$@" -C "$scratch" OPENBLAS_NUM_THREADS=1 hpcc >&2 &&
        awk -F= '{ got[$1] = $2 } END {
            if (got["Success"] != 1 || got["MPIRandomAccess_Errors"] != 0) exit 1
            print "random-access:8", 1 / got["MPIRandomAccess_GUPs"]
            print "ptrans:8", 8 / got["PTRANS_GBs"] }' "$scratch/hpccoutf.txt"
}

lammps_times() {
    "$@" OMP_NUM_THREADS=1 lmp -log none -nocite -in bench/apps/liquid.lammps |
        awk '/^Loop time/ { step = 1e9 * $4 / $9 } /^drift/ && $2 < 0.005 { sound = 1 }
            END { print "lammps:0", step; exit !sound }'
}

# applications LIBRARY LAUNCHER... -- TEST:SIZE...
# LIBRARY, unless it is empty, takes the place of Debian's libmpi.
applications() {
    local all=" $* " start=(mpi_launch 2 "${@:2}")
    while [[ ${start[-1]} != -- ]]; do
        unset 'start[-1]'
    done
    start+=(env "LD_PRELOAD=$1" env)
    [[ $all != *@( random-access| ptrans):* ]] || bracketed hpcc_times "${start[@]}" || return
    [[ $all != *\ lammps:* ]] || bracketed lammps_times "${start[@]}"
}
