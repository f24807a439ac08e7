LAUNCH_TESTS := $(BUILD)/test/launch
TEST_PACKAGES += openssh-client openssh-server mpich libmpich-dev bsdutils hostname iproute2 \
	nftables $(CLANG_PACKAGES)
TESTS += $(addprefix test/launch/,hosts.sh output.sh pmix.sh ssh.sh fuzz)

CLUSTER_PARTS := $(if $(OMPI),$(LAUNCH_TESTS)/open_mpi_sum) \
	$(if $(call have,mpich),$(LAUNCH_TESTS)/mpich_sum)
TEST_PARTS += $(CLUSTER_PARTS)

$(LAUNCH_TESTS)/open_mpi_sum: test/launch/mpi_sum.c $(OMPI_STAMP)
	@mkdir -p $(@D)
	$(MPICC) -o $@ $<

$(LAUNCH_TESTS)/mpich_sum: test/launch/mpi_sum.c
	@mkdir -p $(@D)
	$(CC) -o $@ $< $(shell pkg-config --cflags mpich) $(shell pkg-config --libs-only-L mpich) -lmpich

ifneq ($(and $(shell command -v $(CLANG)),$(call have,hwloc)),)
TEST_PARTS += $(LAUNCH_TESTS)/fuzzer
$(LAUNCH_TESTS)/fuzzer: test/launch/fuzz.c job/pmi_wire.c base/error.c base/text_file.c \
	$(wildcard mpspawn/*.h) \
	$(patsubst %,mpspawn/%.c,binding channel hosts memory order output placement pmi_server \
	referee stats store topology verdict)
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-o $@ $(filter %.c,$^) $(shell pkg-config --cflags --libs hwloc)
endif

.PHONY: check-slurm
check-slurm: test-packages all $(CLUSTER_PARTS) $(BUILD)/test/tools/job_ranks
	@scripts/install-packages slurmctld slurmd slurm-client munge
	@BUILD=$(abspath $(BUILD)) test/run test/launch/slurm.sh
