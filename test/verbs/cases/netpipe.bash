# shellcheck shell=bash
# NetPIPE's integrity mode between two devices, on a clean wire and then at 2% loss.
source test/mpi/launch.sh
export SKUA_DEVICES=self,verbs
TRANSPORT=verbs
MPIRUN_OPTIONS+=(--mca orte_fork_agent "$PWD/test/verbs/own-end")

netpipe 2 30 -u 300000
grep -qE 'verbs rdma_read_bytes [1-9]' "$output" || reject "nothing went by RDMA"

lose a1 2
lose b1 2
netpipe 2 10 -l 4096 -u 200000
grep -qE 'verbs bytes_resent [1-9]' "$output" || reject "nothing was resent"
lose a1 0
lose b1 0
