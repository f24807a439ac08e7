# One source, built with each Open MPI's oshcc.
OSHMEM_BENCH := $(BUILD)/bench/oshmem-bench
OSHMEM_BENCH_INPUTS = bench/oshmem/oshmem.c $(MEASURE_SOURCES) $(wildcard utils/bench/*.h base/*.h)

$(OSHMEM_BENCH): $(OSHMEM_BENCH_INPUTS)
	$(call mpi-program,OSHMEM_CC='$(CC)' $(dir $(firstword $(OMPI_NOW)))oshcc)

$(OSHMEM_BENCH)-conda: $(OSHMEM_BENCH_INPUTS) $(PEERS)/bin/mpicc
	$(call mpi-program,OSHMEM_CC='$(CC)' $(PEERS)/bin/oshcc)

ifneq ($(OSHMEM_HEADERS),)
bench-parts: $(OSHMEM_BENCH)
ifneq ($(and $(PEERS),$(wildcard $(PEERS)/bin/mpicc)$(shell command -v micromamba)),)
bench-parts: $(OSHMEM_BENCH)-conda
endif
endif
