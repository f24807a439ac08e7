# What bench/suites/network.sh and make bench-stress run; see docs/network.md.

BENCH_PACKAGES += iproute2 nftables
MPI_STEADY := $(BUILD)/bench/mpi-steady

$(MPI_STEADY): bench/network/mpi-steady.c
	$(call mpi-program,$(MPICC))

$(MPI_STEADY)-conda: bench/network/mpi-steady.c $(PEERS)/bin/mpicc
	$(call mpi-program,$(PEERS)/bin/mpicc)

bench-parts: $(MPI_STEADY)
ifneq ($(and $(PEERS),$(wildcard $(PEERS)/bin/mpicc)$(shell command -v micromamba)),)
bench-parts: $(MPI_STEADY)-conda
endif

$(BUILD)/bench/delay-line: $(call objects,bench/network/delay-line.c)
	$(link-program)

.PHONY: bench-stress
bench-stress: $(BUILD)/test/ips/stream $(BUILD)/bench/delay-line
	@scripts/install-packages iproute2 nftables libsodium23
	@BUILD=$(BUILD) bench/stress
