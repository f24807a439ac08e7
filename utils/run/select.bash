# shellcheck shell=bash
# The variables that make each kind of program choose Skua.

open_mpi_component_path() {
    local path
    path=$(open_mpi_parameter mca_base_component_path)
    # Open MPI stops at the first directory that is missing, so the user's default comes last.
    printf '%s' "${path:-SYSTEM_DEFAULT:USER_DEFAULT}"
}

# Open MPI fails by itself if the component was not built.
select_for_open_mpi_4() {
    local components=$1/openmpi
    [[ $components != *:* ]] || refuse "Open MPI cannot search $components: the name has a colon"
    [[ ! -d $components ]] ||
        export "OMPI_MCA_mca_base_component_path=$components:$(open_mpi_component_path)"
    export OMPI_MCA_pml=skua
    select_for_windows skua,sm self "${@:2}"
}

# It must not see the components that were built for 4.1.
select_for_open_mpi_5() {
    export OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_opal_common_ofi_provider_include=skua
    select_for_windows rdma,sm self,ofi "${@:2}"
}

# select_for_windows OSC BTL COMMAND...
# Only Open MPI's own window components need a BTL, so all is left as it is for a user who names
# them. Its sm makes the shared windows of ranks that SKUA_DEVICES keeps off shared memory.
select_for_windows() {
    [[ ! ${OMPI_MCA_osc-} && " $* " != *mca\ osc\ * && " $* " != *\ OMPI_MCA_osc=* ]] || return 0
    export OMPI_MCA_osc=$1 OMPI_MCA_btl=${OMPI_MCA_btl:-$2}
}

# libfabric's psm and psm2 lead to Skua too, through the drop-ins.
are_our_providers() {
    [[ $1 =~ ^(skua|psm2?)(,(skua|psm2?))*$ ]]
}

select_for_libfabric() {
    local providers=$1/libfabric path=${FI_PROVIDER_PATH-}
    [[ $providers != *:* ]] || refuse "libfabric cannot search $providers: the name has a colon"
    are_our_providers "${FI_PROVIDER-}" || FI_PROVIDER=skua,psm2,psm
    export FI_PROVIDER FI_PROVIDER_PATH=$providers${path:+:${path#@}}
    export SHMEM_OFI_PROVIDER=skua
    # MPICH keeps what stays on a host from its netmod, unless each rank counts as a host.
    export MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=${MPIR_CVAR_NOLOCAL:-1}
}

select_for_psm() {
    local libraries=$1/skua library
    for library in "$libraries"/{libpsm2.so.2,libpsm_infinipath.so.1}; do
        [[ -r $library ]] || refuse "$library is missing; run make again"
    done
    [[ $libraries != *[:\;\$]* ]] ||
        refuse "the loader cannot search $libraries: the name has one of : ; \$"
    export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# select_skua LIB COMMAND...
select_skua() {
    if runs_open_mpi_5; then
        select_for_open_mpi_5 "$@"
    else
        select_for_open_mpi_4 "$@"
    fi
    export OMPI_MCA_spml=skua OMPI_MCA_atomic=skua OMPI_MCA_sshmem=skua
    select_for_libfabric "$1"
    select_for_psm "$1"
}
