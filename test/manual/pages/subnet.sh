# shellcheck shell=bash
skua-subnet() {
    "$TOP/test/subnet/with-subnet" skua-subnet "$@"
}
