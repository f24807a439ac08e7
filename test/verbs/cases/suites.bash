# shellcheck shell=bash disable=SC2154 # streams.bash sets the variables.
# The suites that every transport passes, natively and through PSM2.
echo "the messaging suite"
TEST_RDMA_PORTS=rxe0 "$BUILD/test/messaging" verbs &> "$log" || reject "status $?"

export SKUA_NET=rxe0 SKUA_DEVICES=self,verbs
echo "the PSM2 suite, but for what is about shared memory, the list of devices, or millions (at $SECONDS s)"
SKUA_NET_TIMEOUT=3 "$BUILD/test/psm-api" '*' a_rank_has_no_files_to_leave_behind the_threshold_decides_which_sends_wait \
    statistics_count_each_kind_of_message share_memory_tells_without_connecting hfi_stands_for_the_network \
    psm1_honours_its_device_list the_debug_mask_traces_connects info_queries_are_answered \
    the_device_list_is_honoured more_than_a_mebi_of_messages_may_be_unexpected &> "$log" || reject "status $?"
expect "verbs eager_sent [1-9]"
