# shellcheck shell=bash
[[ $(uname -m) == x86_64 ]] || { echo "libfabric has its psm provider only on x86-64" && exit 77; }
cp "$TOP/test/manual/psm2_app.c" app.c
