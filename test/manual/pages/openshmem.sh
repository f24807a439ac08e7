# shellcheck shell=bash
if [[ ! -x $BUILD/test/oshmem-ending ]]; then
    echo "the OpenSHMEM components were not built"
    exit 77
fi
ln -s "$BUILD/test/oshmem-ending" shmem_app
