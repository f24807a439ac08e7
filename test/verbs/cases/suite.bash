# shellcheck shell=bash
# The suites that every transport passes, natively and through PSM2.
TEST_RDMA_PORTS=rxe0 "$BUILD/test/messaging" verbs 2>&1 | while read -r l; do echo "$SECONDS $l"; done | grep -v 'RUN  '
