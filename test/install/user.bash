# shellcheck shell=bash
# What the tests of installing share.
source test/install/isolated.bash

top=$PWD
unset LD_LIBRARY_PATH PKG_CONFIG_PATH DESTDIR
# Only what a test installs is to be found.
PATH=${PATH#"$BUILD/bin:"}

# make_here ARGUMENT...: in the checkout, on the build under test.
make_here() {
    expect 0 make -s -C "$top" BUILD="$(realpath --relative-base="$top" "$BUILD")" "$@"
}

# use_installed PREFIX: as its user would, with its programs on PATH.
use_installed() {
    local flags
    expect 0 pkg-config --cflags --libs skua
    eval "flags=($output)" # pkg-config quotes for a shell.
    expect 0 cc "$1/share/skua/examples/ring.c" "${flags[@]}" -o ring
    expect 0 mpspawn -n 2 ./ring
    says 'rank 1 got "hello from rank 0" over shm'
    expect 0 env SKUA_STATS=1 skua-run mpirun -n 2 ./mpi_app
    says '2 ranks add up to 1'
    says 'shm eager_sent'
    expect 0 skua-info --check --json
    jq -e 'all(.checks[]; .remedy == null)' <<< "$output" > /dev/null || die "something is amiss"
}

use_prefix() {
    PATH=$1/bin:$PATH PKG_CONFIG_PATH=$1/lib/pkgconfig use_installed "$1"
}

# From here on, changes to the system's directories are seen by this test alone.
shadow_system() {
    local directory layer
    layer=$(mktemp -d /run/layer.XXXXXX)
    for directory in /usr /etc /var; do
        mkdir -p "$layer$directory"/{upper,work}
        mount -t overlay overlay "$directory" \
            -o "lowerdir=$directory,upperdir=$layer$directory/upper,workdir=$layer$directory/work"
    done
}

unshadow_system() {
    umount --lazy /usr /etc /var
}

if [[ ! -x $BUILD/test/manual/mpi_app ]]; then
    echo "needs Open MPI 4.1"
    exit 77
fi
