#!/bin/bash
# The Debian package, installed by dpkg into a system that only this test sees.
source test/install/user.bash
is_really_root || { echo "dpkg needs root" && exit 77; }

test_the_package() {
    cp "$BUILD/test/manual/mpi_app" .
    DPKG_DEB_COMPRESSOR_TYPE=none make_here deb-as-built DEB_DIRECTORY="$PWD"
    shadow_system
    mount -t tmpfs tmpfs "$BUILD"
    mount -t tmpfs tmpfs "$top"
    expect 0 dpkg --no-triggers --install skua_*.deb
    use_installed /usr
    expect 0 man skua_mq_wait

    expect 0 env SKUA_STATS=1 mpirun -n 2 ./mpi_app
    [[ $output != *'skua['* ]] || die "MPI uses Skua without being asked"
    expect 0 ldconfig -NXv
    [[ $output != */usr/lib/skua* ]] || die "the drop-ins shadow the system's libraries"

    expect 0 dpkg --no-triggers --purge skua
    expect 0 find /usr/{bin,include,lib,share} -maxdepth 1 -name '*skua*'
    prints ''
}

run_tests
