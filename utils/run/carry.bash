# shellcheck shell=bash
# Has each launcher take our variables to other hosts.

# The variables that ranks on other hosts need. Every launcher passes on OMPI_* by itself.
carried_names() {
    compgen -e | grep -Ex 'LD_LIBRARY_PATH|FI_PROVIDER(_PATH)?|SKUA_.*'
}

# carried_list SEPARATOR: Open MPI 4 misreads a value with an = in it, unless the list has it whole.
carried_list() {
    local name
    for name in $(carried_names); do
        if [[ ${!name} == *=* ]]; then echo "$name=${!name}"; else echo "$name"; fi
    done | paste -sd "$1"
}

# with_our_names LIST: adds to the variables that Slurm or Hydra is to pass on, unless that is all.
with_our_names() {
    {
        [[ ${1^^} == @(NONE|NIL) ]] || echo "$1"
        [[ ,${1^^}, != *,ALL,* ]] || exit
        carried_names
        compgen -e | grep -Ex 'OMPI_MCA_.*|MPIR_CVAR_(CH4_NETMOD|NOLOCAL)|SHMEM_OFI_PROVIDER'
    } | paste -sd ,
}

# mpspawn, Hydra and Slurm pass on every variable, unless they are held to a list.
# A launcher's options end at a program that is no option's value.
carry_for_slurm_and_hydra() {
    local name word before='' launcher=''
    for name in SLURM_EXPORT_ENV SRUN_EXPORT_ENV SBATCH_EXPORT; do
        [[ ! ${!name-} ]] || export "$name=$(with_our_names "${!name}")"
    done
    SKUA_RUN_COMMAND=()
    for word; do
        if [[ ${word##*/} =~ ^(srun|sbatch|mpiexec|mpirun) ]]; then
            launcher=yes
        elif [[ $launcher && ($word == */* || $before != -* || $before == *=*) ]] &&
            type -P -- "$word" > /dev/null; then
            launcher=''
        fi
        case ${launcher:+$before $word} in
        *\ --export=*) SKUA_RUN_COMMAND+=("--export=$(with_our_names "${word#*=}")") ;;
        --export\ * | -genvlist\ * | -envlist\ *) SKUA_RUN_COMMAND+=("$(with_our_names "$word")") ;;
        *\ -genvnone | *\ -envnone) SKUA_RUN_COMMAND+=("${word%none}list" "$(with_our_names NONE)") ;;
        *) SKUA_RUN_COMMAND+=("$word") ;;
        esac
        before=$word
    done
}

carry_for_open_mpi_5() {
    local patterns=${PMIX_MCA_pmdl_ompi_include_envars:-OMPI_*,OPAL_*}
    PMIX_MCA_pmdl_ompi_include_envars=$patterns,$(carried_names | paste -sd ,)
    export PMIX_MCA_pmdl_ompi_include_envars
}

# What the -x lines of Open MPI's own files name, each with a semicolon.
names_in_parameter_files() {
    sed -Es 's/(#|^\s*\/\/).*//' "${SKUA_RUN_PARAMETER_FILES[@]}" 2> /dev/null |
        grep -oP '(^|\s)--?x\s+\K[\w.-]+(\s*=\s*\S+)?' | sed -E 's/\s*=\s*/=/' | tr '\n' ';'
}

# Whether the command is a script that seems to give mpirun a list or a tuning file of its own.
script_lists_variables() {
    local pattern='mca_base_env_list|\s--?tune\s'
    if [[ ${1##*/} != @(ba|da|k|z|)sh ]]; then
        grep -qIsE "$pattern" -- "$(type -P -- "$1")"
    elif [[ -f ${2-} ]]; then
        grep -qIsE "$pattern" -- "$2"
    else
        grep -qE "$pattern" <<< "$*"
    fi
}

# Open MPI 4 takes variables from -x or from mca_base_env_list, and refuses both at once. So ours
# join whichever the user has chosen, and otherwise the list that the -x of a tuning file would fill.
carry_for_open_mpi_4() {
    local list separator i tuned=${OMPI_MCA_mca_base_envar_file_prefix-}
    list=$(open_mpi_parameter mca_base_env_list)
    separator=$(open_mpi_parameter mca_base_env_list_delimiter)
    unset OMPI_MCA_mca_base_env_list_internal
    for ((i = 2; i < $#; i++)); do
        [[ ${SKUA_RUN_COMMAND[i - 1]} == mca_base_env_list && ${SKUA_RUN_COMMAND[i - 2]} == -*mca ]] ||
            continue
        SKUA_RUN_COMMAND[i]+=${separator:=;}$(carried_list "$separator")
        return
    done
    [[ " $* " != *\ ?(-)-tune\ * ]] || tuned=yes
    if [[ $list ]]; then
        export "OMPI_MCA_mca_base_env_list=$list${separator:=;}$(carried_list "$separator")"
    elif [[ $tuned ]] && is_launcher "$1"; then
        mapfile -t SKUA_RUN_COMMAND < <(carried_names | sed 's/^/-x\n/')
        SKUA_RUN_COMMAND=("$1" "${SKUA_RUN_COMMAND[@]}" "${@:2}")
    elif [[ ${OMPI_MCA_mca_base_envar_file_prefix-} ]] || script_lists_variables "$@"; then
        echo "skua-run: for SKUA_* to reach other hosts, move skua-run to the line of mpirun" >&2
    else
        export "OMPI_MCA_mca_base_env_list_internal=$(names_in_parameter_files)$(carried_list ';')"
    fi
}

# Leaves what is to be run in SKUA_RUN_COMMAND.
carry() {
    carry_for_slurm_and_hydra "$@"
    carry_for_open_mpi_5
    carry_for_open_mpi_4 "${SKUA_RUN_COMMAND[@]}"
}
