# shellcheck shell=bash
# For tests that must meet no other job: namespaces of their own, and the checks.
source test/ips/hosts.bash
source test/tools/checks.bash
export SKUA_NET=lo TMPDIR=$scratch
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1

# And not only in a user namespace.
is_really_root() {
    setpriv --reuid 65534 true 2> /dev/null
}
