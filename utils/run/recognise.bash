# shellcheck shell=bash
# What the command tells of the user's MPI.

is_launcher() {
    [[ ${1##*/} =~ ^(mpirun|mpiexec|oshrun|orterun|prterun) ]]
}

# Fails unless the file is an MPI program.
mpi_libraries_of() {
    grep -qsaE 'lib(mpi|oshmem)[a-z0-9_]*\.so\.[0-9]' "$1" && ldd "$1" 2> /dev/null
}

# Finds the programs that the command names, and the files in which its Open MPI has parameters.
recognise() {
    local file site
    mapfile -t SKUA_RUN_PROGRAMS < <(type -P -- "$@")
    for file in "${SKUA_RUN_PROGRAMS[@]}" "$(type -P mpirun)"; do
        ! is_launcher "$file" || break
    done
    [[ ! $file ]] || file=$(realpath -- "$file")
    site=${file%/*/*}/etc/openmpi-mca-params.conf
    [[ -e $site ]] || site=/etc/openmpi/openmpi-mca-params.conf
    SKUA_RUN_PARAMETER_FILES=(~/.openmpi/mca-params.conf "$site")
}

# The first launcher or Open MPI program decides, and otherwise the mpirun on PATH.
runs_open_mpi_5() {
    [[ ! ${PRTE_LAUNCHED-} ]] || return 0
    local file libraries
    for file in "${SKUA_RUN_PROGRAMS[@]}" "$(type -P mpirun)"; do
        if is_launcher "$file"; then
            [[ ${file##*/} == prterun ]] || grep -qsaF prterun "$file"
            return
        elif libraries=$(mpi_libraries_of "$file") && [[ $libraries == *libmpi.so.40* ]]; then
            [[ $libraries != *libopen-pal.so.40* ]]
            return
        fi
    done
    return 1
}

# What Open MPI would take without us: the environment beats the user's file, and that the site's.
open_mpi_parameter() {
    local variable=OMPI_MCA_$1 file
    local value=${!variable-}
    for file in "${SKUA_RUN_PARAMETER_FILES[@]}"; do
        [[ -z $value && -r $file ]] || continue
        value=$(sed -En 's/^\s*'"$1"'\s*=\s*(.*\S)\s*$/\1/p' "$file" | tail -n 1)
    done
    printf '%s' "$value"
}
