#!/bin/bash
# Usage: builds.sh OPTIONAL-PACKAGE...
# Whole builds of the last commit, for make check-builds. ONLY=NAME runs test_NAME alone.
source test/install/user.bash
optional=("$@")
unset MAKEFLAGS MAKELEVEL
export -n BUILD

# build ARGUMENT...: there is no time limit.
build() {
    output=$(make -s -j"$(nproc)" "$@" 2>&1) || die "this failed: make $*"
}

install_and_use() {
    cp "$BUILD/test/manual/mpi_app" .
    build -C source WERROR=1 install PREFIX="$PWD/prefix" "$@"
    [[ $output != *'Left out'* ]] || die "something was left out"
    rm -rf source
    use_prefix "$PWD/prefix"
}

test_clone() {
    expect 0 git clone --quiet "file://$top" source
    install_and_use CC=gcc
}

test_tarball_with_clang() {
    expect 0 make -s -C "$top" dist BUILD="$PWD"
    mkdir source
    tar -xzf skua-*.tar.gz -C source --strip-components=1
    install_and_use CC=clang-22
    expect 0 gcc -Iprefix/include prefix/share/skua/examples/ring.c prefix/lib/libskua.a -o ring
    expect 0 ./ring
}

# build_without PACKAGE...
build_without() {
    echo "without $*"
    shadow_system
    expect 0 dpkg --no-triggers --force-depends --remove "$@"
    hash -r
    rm -rf build
    build WERROR=1 LTO= CFLAGS=-O0 install PREFIX="$PWD/build/prefix"
    sed -n 's/^Left out/  &/p' <<< "$output"
    expect 0 build/examples/ring
    unshadow_system
}

test_without_each_optional_package() {
    is_really_root || { echo "[  SKIPPED ] removing packages needs root" && return; }
    expect 0 git clone --quiet "file://$top" .
    local package
    for package in "${optional[@]}"; do
        build_without "$package"
    done
    build_without "${optional[@]}"
}

# run_manual LABEL PAGE...: in a clone, on a system that only this test sees.
run_manual() {
    is_really_root || { echo "[  SKIPPED ] installing packages needs root" && return; }
    expect 0 git clone --quiet "file://$top" .
    local page
    for page in "${@:2}"; do
        test/manual/commands "$page" "$1"
    done > "$scratch/commands"
    echo 'APT::Get::Assume-Yes "1"; APT::Install-Recommends "0";' > "$scratch/apt.conf"
    # shellcheck disable=SC2317 # The manual calls it.
    sudo() { "$@"; }
    export -f sudo
    shadow_system
    trap unshadow_system EXIT
    output=$(HOME=$scratch APT_CONFIG=$scratch/apt.conf PATH=$PWD/build/bin:$PATH \
        bash -ex "$scratch/commands" 2>&1) || die "a command of the manual failed"
}

# One test stands for the whole suite.
test_manual_make_commands() {
    MAKEFLAGS='TESTS=test/tools/examples.sh SOLO_TESTS= LONG_TESTS= NATIVE_TESTS= TEST_PARTS=' \
        run_manual checkout README.md "$top"/docs/*.md
}

# They need only run, so each measures briefly.
test_manual_benchmarks() {
    ROUNDS=1 MS=1 PEERS='' run_manual bench "$top"/docs/*.md
}

[[ -z ${ONLY-} ]] || mapfile -t others < <(compgen -A function -X "test_$ONLY" test_)
unset -f "${others[@]}"
run_tests
