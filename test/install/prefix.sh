#!/bin/bash
# make install and uninstall, and programs built against what was installed.
source test/install/user.bash

# Installed in one place and moved to another, with a space in its name.
prefix="$scratch/moved here"
make_here install DESTDIR="$scratch/stage" PREFIX=/opt/skua
mv "$scratch/stage/opt/skua" "$prefix"

test_it_works_where_it_was_moved_and_without_the_checkout() {
    cp "$BUILD/test/manual/mpi_app" .
    mount -t tmpfs tmpfs "$BUILD"
    mount -t tmpfs tmpfs "$top"
    trap 'umount "$top" "$BUILD"' EXIT
    use_prefix "$prefix"
}

# An Open MPI that was installed under the same prefix looks in the same directory.
test_components_that_are_found_stay_unused() {
    OMPI_MCA_mca_base_component_path=$prefix/lib/openmpi:SYSTEM_DEFAULT SKUA_STATS=1 \
        expect 0 mpirun -n 2 "$BUILD/test/manual/mpi_app"
    prints '2 ranks add up to 1'
}

test_everything_built_for_a_prefix_is_there() {
    local missing
    missing=$(cd "$BUILD" && find bin lib include share ! -type d | while read -r file; do
        cmp -s "$file" "$prefix/$file" || echo "$file"
    done)
    [[ -z $missing ]] || die "not installed: $missing"
}

test_headers_stand_alone_as_c99_and_cxx() {
    local header compiler
    for compiler in 'gcc -x c -std=c99' 'clang-22 -x c -std=c99' 'g++ -x c++ -std=c++11' \
        'clang++-22 -x c++ -std=c++23'; do
        for header in "$prefix"/include/{,skua/}*.h; do
            # shellcheck disable=SC2086 # It holds options.
            expect 0 $compiler -fsyntax-only -pedantic-errors -Wall -Wextra -Werror \
                -I"$prefix/include" -I"$prefix/include/skua" -include "$header" - <<< 'int main(void);'
        done
    done
}

test_cmake_finds_it() {
    cat > CMakeLists.txt << 'END'
cmake_minimum_required(VERSION 4.4)
project(user CXX)
find_package(Skua 99 QUIET)
if(Skua_FOUND)
  message(FATAL_ERROR "a later version was found")
endif()
find_package(Skua 0.1 REQUIRED)
add_executable(shared user.cc)
target_link_libraries(shared Skua::skua)
add_executable(static user.cc)
target_link_libraries(static Skua::skua_static)
END
    cat > user.cc << 'END'
#include <skua_job.h>
int main() { skua_job *job; return skua_job_join(nullptr, &job) || skua_job_leave(job); }
END
    expect 0 cmake -DCMAKE_PREFIX_PATH="$prefix" .
    expect 0 env MAKEFLAGS= cmake --build .
    expect 0 ./shared
    expect 0 ./static
    expect 0 ldd static
    [[ $output != *libskua* ]] || die "it is not static"
}

# The program refers to each function of that release by the version that it had there.
test_a_program_linked_against_the_first_release_loads() {
    local names=$top/test/install/released-0.1.txt
    mkdir old
    sed 's/.*/void &(void) {}/' "$names" > old.c
    echo 'SKUA_0 { global: skua_*; };' > old.map
    expect 0 cc -shared old.c -Wl,--version-script=old.map,-soname=libskua.so.0 -o old/libskua.so
    { sed 's/.*/void &(void), (*use_&)(void) = &;/' "$names" && echo 'int main(void) {}'; } > user.c
    expect 0 cc user.c -Lold -lskua -o user
    expect 0 env LD_BIND_NOW=1 LD_LIBRARY_PATH="$prefix/lib" ./user
    expect 0 nm --dynamic --defined-only "$prefix/lib/libskua.so"
    says 'skua_setting_origin@@SKUA_0.2'
}

test_each_function_and_tool_has_a_man_page() {
    local name
    for name in $(nm --dynamic --defined-only "$prefix"/lib/libskua{,-subnet}.so |
        awk '$2 == "T" { sub(/@.*/, "", $3); print $3 }'); do
        grep -qF "$name(" "$prefix/share/man/man3/$name.3" || die "no page describes $name"
    done
    for name in "$prefix"/bin/*; do
        expect 0 env MANPATH="$prefix/share/man" man 1 "${name##*/}"
        says --help
    done
    expect 0 env MANPATH="$prefix/share/man" MANWIDTH=200 man skua_ep_close
    says 'Flushes, ends what remains'
}

test_an_upgrade_and_uninstall_leave_only_what_was_not_ours() {
    mkdir -p root/bin root/include
    touch root/bin/theirs
    umask 077
    make_here install PREFIX="$PWD/root"
    [[ $(stat -c %a root/{bin/mpspawn,lib/pkgconfig{,/skua.pc}} | xargs) == '755 755 644' ]] ||
        die "others cannot use it"
    touch root/lib/retired.so
    echo lib/retired.so | LC_ALL=C sort -o root/share/skua/installed-files{,} -
    make_here install PREFIX="$PWD/root"
    [[ ! -e root/lib/retired.so ]] || die "a file of the last version stayed"
    make_here uninstall PREFIX="$PWD/root"
    expect 0 find root
    prints root root/bin root/bin/theirs root/include
    expect 2 make -s -C "$top" uninstall PREFIX="$PWD/root"
    says 'has put no Skua in'
}

test_a_build_remembers_its_wrapper() {
    printf '#!/bin/sh\nmpicc "$@" | sed "s/^-I/-DSITE -I/"\n' > site-mpicc
    chmod +x site-mpicc
    expect 0 make -s -C "$top" BUILD="$PWD" MPICC="$PWD/site-mpicc" "$PWD/obj/open-mpi"
    expect 0 env MAKEFLAGS= make -n -C "$top" BUILD="$PWD" "$PWD/lib/openmpi/mca_pml_skua.so"
    says ' -DSITE '
}

test_another_mpi_is_refused_by_name() {
    printf '#!/bin/sh\necho "mpicc: Open MPI 5.0.3 (Language: C)"\n' > mpicc
    chmod +x mpicc
    expect 2 make -n -C "$top" MPICC="$PWD/mpicc"
    says "$PWD/mpicc belongs to Open MPI 5.0.3, not 4.1"
    sed -i s/5.0.3/4.1.6/ mpicc
    expect 2 make -n -C "$top" MPICC="$PWD/mpicc"
    says 'installed without --with-devel-headers'
}

run_tests
