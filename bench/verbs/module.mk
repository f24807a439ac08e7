# make bench-verbs; see docs/performance.md. The program's own verbs_set_ops must be visible.
VERBS_WORK := $(BUILD)/bench/verbs-work

$(VERBS_WORK): bench/verbs/work.c
	$(call mpi-program,mpicc -rdynamic)

$(VERBS_WORK)-conda: bench/verbs/work.c $(PEERS)/bin/mpicc
	$(call mpi-program,$(PEERS)/bin/mpicc -rdynamic)

.PHONY: bench-verbs bench-verbs-parts
bench-verbs-parts: all $(VERBS_WORK)
ifneq ($(and $(PEERS),$(wildcard $(PEERS)/bin/mpicc)$(shell command -v micromamba)),)
bench-verbs-parts: $(VERBS_WORK)-conda
endif

bench-verbs:
	@scripts/install-packages $(PACKAGES) $(BENCH_PACKAGES) $(GUEST_PACKAGES)
	+@$(MAKE) --no-print-directory --silent -j$$(nproc) bench-verbs-parts
	@BUILD=$(BUILD) PEERS=$(abspath $(PEERS)) bench/verbs/run
