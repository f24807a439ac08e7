# shellcheck shell=bash
# Large messages, puts and gets.

# Soft-RoCE answers a read in one burst, which must fit the queue at the wire's other end.
sysctl -qw net.core.netdev_max_backlog=10000

# The tests that spoil a wire, and leave it so if they fail, go last.
for tests in '[!w]*' 'when_*'; do
    TEST_RDMA_PORTS=rxe0 "$BUILD/test/rdma/in-guest" verbs "$tests"
done
