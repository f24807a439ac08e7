#!/bin/bash
# What skua-run hands to its command, in a copy of the tree whose libraries are empty.
# shellcheck disable=SC2016 # Some arguments must stay unexpanded.
source test/tools/checks.bash

tree="$(realpath "$scratch")/a tree"
install -D "$BUILD/bin/skua-run" "$tree/bin/skua-run"
install -D /dev/null "$tree/lib/openmpi/mca_pml_skua.so"
install -D /dev/null "$tree/lib/skua/libpsm2.so.2"
install -D /dev/null "$tree/lib/skua/libpsm_infinipath.so.1"
PATH=$tree/bin:$PATH
export HOME=$scratch
unset OMPI_MCA_mca_base_component_path

test_the_command_runs_as_typed() {
    expect 0 skua-run printf '[%s]' 'a  b' '' '$HOME "*"' --help --mca pml skua
    prints '[a  b][][$HOME "*"][--help][--mca][pml][skua]'
    expect 9 skua-run -- sh -c 'exit 9'
    expect 127 skua-run ./absent
    expect 0 env self=mine path=too skua-run printenv self path
    prints mine too
}

test_the_tree_is_found_through_a_link() {
    ln -s "$tree/bin/skua-run" link
    expect 0 env OMPI_MCA_pml=ob1 ./link printenv OMPI_MCA_pml OMPI_MCA_mca_base_component_path
    prints skua "$tree/lib/openmpi:SYSTEM_DEFAULT:USER_DEFAULT"
}

test_the_user_s_components_are_kept() {
    HOME=$PWD
    mkdir .openmpi
    printf '# mca_base_component_path = /no\n mca_base_component_path = /a:/b \n' \
        > .openmpi/mca-params.conf
    expect 0 skua-run printenv OMPI_MCA_mca_base_component_path
    prints "$tree/lib/openmpi:/a:/b"
    expect 0 env OMPI_MCA_mca_base_component_path=/c skua-run \
        printenv OMPI_MCA_mca_base_component_path
    prints "$tree/lib/openmpi:/c"
}

test_the_drop_ins_come_first_on_the_library_path() {
    expect 0 env -u LD_LIBRARY_PATH skua-run printenv LD_LIBRARY_PATH
    prints "$tree/lib/skua"
    expect 0 env LD_LIBRARY_PATH=/a:/b skua-run printenv LD_LIBRARY_PATH
    prints "$tree/lib/skua:/a:/b"
}

test_windows_are_on_skua_unless_the_user_chooses() {
    local show=(bash -c 'echo "${OMPI_MCA_osc-none} ${OMPI_MCA_btl-none}"')
    unset OMPI_MCA_osc OMPI_MCA_btl
    expect 0 skua-run "${show[@]}"
    prints "skua,sm self"
    expect 0 skua-run "${show[@]}" --mca osc rdma
    prints "none none"
    expect 0 env OMPI_MCA_osc=sm,pt2pt skua-run "${show[@]}"
    prints "sm,pt2pt none"
}

test_another_pml_is_refused() {
    expect 125 skua-run echo -n 2 --mca pml ob1 ./app
    says "'--mca pml ob1' would replace Skua"
    expect 125 skua-run echo -gmca pml skua,ob1
    expect 125 skua-run echo -x OMPI_MCA_pml=^skua
    expect 125 skua-run echo --mca spml ucx
    expect 125 skua-run echo -x OMPI_MCA_atomic=basic
    expect 125 skua-run echo --mca mca_base_component_path /c
    says "would hide Skua"
}

# passes LAUNCHER ARGUMENT...: shows what it gets, with NAMES for our list of variables.
passes() {
    printf '#!/bin/sh\necho "$@"\n' > "$1"
    chmod +x "$1"
    expect 0 env SKUA_BULK=stream skua-run "./$1" "${@:2}"
    output=$(sed -E 's/[A-Z_a-z0-9,]*SKUA_BULK[A-Z_a-z0-9,]*/NAMES/g' <<< "$output")
}

test_our_variables_join_those_that_a_launcher_is_held_to() {
    passes srun -J test --export=NONE /bin/true --export=NONE
    prints "-J test --export=NAMES /bin/true --export=NONE"
    passes sbatch --export A=/b job
    prints "--export A=/NAMES job"
    passes srun --export=ALL,A=b true
    prints "--export=ALL,A=b true"
    passes mpiexec.hydra -genvnone -envnone -n 2 true
    prints "-genvlist NAMES -envlist NAMES -n 2 true"
    passes app --export=NONE -genvnone mca_base_env_list A
    prints "--export=NONE -genvnone mca_base_env_list A"
}

test_only_what_the_command_needs_must_have_been_built() {
    install -D "$BUILD/bin/skua-run" bin/skua-run
    expect 125 bin/skua-run true
    says "libpsm2.so.2 is missing"
    mkdir lib
    cp -r "$tree/lib/skua" lib
    expect 0 bin/skua-run sh -c 'echo "$OMPI_MCA_pml${OMPI_MCA_mca_base_component_path-}"'
    prints skua
    expect 125 bin/skua-run echo "$BUILD/test/launch/open_mpi_sum"
    says "mca_pml_skua.so is missing; install libopenmpi-dev"
}

test_an_mpich_that_cannot_reach_skua_is_refused() {
    mpichversion | grep -q 'Device:.*ucx' || { echo "[  SKIPPED ] needs an MPICH on UCX" && return; }
    expect 125 skua-run mpspawn -n 2 "$BUILD/test/launch/mpich_sum"
    says "was built without libfabric"
}

test_a_site_s_own_open_mpi_keeps_its_parameters() {
    mkdir bin etc
    printf '#!/bin/sh\nprintenv OMPI_MCA_mca_base_component_path OMPI_MCA_mca_base_env_list\n' \
        > bin/mpirun
    chmod +x bin/mpirun
    printf 'mca_base_component_path = /site\nmca_base_env_list = A\n' > etc/openmpi-mca-params.conf
    expect 0 skua-run bin/mpirun
    says "$tree/lib/openmpi:/site"$'\nA;'
}

test_usage() {
    expect 125 skua-run
    expect 125 skua-run -n 2 true
    says "unknown option '-n'"
    expect 0 skua-run --version
    prints "skua-run $(mpspawn --version | cut -d ' ' -f 2)"
}

run_tests
