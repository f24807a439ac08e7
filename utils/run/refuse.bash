# shellcheck shell=bash
# Commands that would not run on Skua, whatever we set.

# expect_built FILE PACKAGE
expect_built() {
    [[ -r $1 ]] || refuse "$1 is missing; install $2 and run make again"
}

# expect_way_from_mpich PROGRAM LIBRARIES: one with no ofi netmod ignores our asking for it.
# It may link libfabric, load it later, or hold a copy.
expect_way_from_mpich() {
    local mpich
    mpich=$(sed -En 's/^\s*libmpi(ch)?\.so\.12 => (.*) \(0x.*/\2/p' <<< "$2")
    [[ ! $mpich || $2 =~ lib(fabric|psm|skua) ]] || grep -qaE 'fi_freeinfo|fi_prov_ini' "$mpich" ||
        refuse "$1 cannot use Skua: its MPICH, $mpich, was built without libfabric (ch4:ofi)"
}

# refuse_programs_out_of_reach LIB
refuse_programs_out_of_reach() {
    local file libraries
    for file in "${SKUA_RUN_PROGRAMS[@]}"; do
        libraries=$(mpi_libraries_of "$file") || continue
        case $libraries in
        *libopen-pal.so.40*) expect_built "$1/openmpi/mca_pml_skua.so" libopenmpi-dev ;;
        *libmpi.so.40*) expect_built "$1/libfabric/libskua-fi.so" libfabric-dev ;;
        *) expect_way_from_mpich "$file" "$libraries" ;;
        esac
    done
}

# expect_choice CHOSEN OURS WORDS
expect_choice() {
    [[ $1 == "$2" ]] || refuse "'$3' would replace Skua; leave it out"
}

# Launchers let their command line override the environment that we set.
refuse_overrides() {
    while (($#)); do
        case "$1 ${2-}" in
        -*mca\ pml) expect_choice "${3-}" "${OMPI_MCA_pml-}" "$1 $2 ${3-}" ;;
        OMPI_MCA_pml=*) expect_choice "${1#*=}" "${OMPI_MCA_pml-}" "$1" ;;
        -*mca\ spml | -*mca\ atomic | -*mca\ sshmem) expect_choice "${3-}" skua "$1 $2 ${3-}" ;;
        OMPI_MCA_spml=* | OMPI_MCA_atomic=* | OMPI_MCA_sshmem=*) expect_choice "${1#*=}" skua "$1" ;;
        -*mca\ mtl) [[ ${OMPI_MCA_pml-} == skua ]] || expect_choice "${3-}" ofi "$1 $2 ${3-}" ;;
        -*env\ MPIR_CVAR_CH4_NETMOD) expect_choice "${3-}" ofi "$1 $2 ${3-}" ;;
        MPIR_CVAR_CH4_NETMOD=*) expect_choice "${1#*=}" ofi "$1" ;;
        -*env\ FI_PROVIDER) are_our_providers "${3-}" || expect_choice "${3-}" skua "$1 $2 ${3-}" ;;
        FI_PROVIDER=*) are_our_providers "${1#*=}" || expect_choice "${1#*=}" skua "$1" ;;
        -*mca\ mca_base_component_path)
            refuse "'$1 $2' would hide Skua; set OMPI_MCA_$2 before skua-run instead"
            ;;
        esac
        shift
    done
}
