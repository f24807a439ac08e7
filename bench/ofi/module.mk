# The provider beside libfabric's shm, and MPICH on it beside MPICH's own shared memory.

MPICH ?= $(BUILD)/mpich
MPICH_WRAPPER = env MPICH_CC='$(CC)' $(MPICH)/bin/mpicc -Wl,-rpath,$(abspath $(MPICH))/lib

$(MPICH)/bin/mpicc:
	micromamba create --yes --quiet --prefix $(abspath $(MPICH)) --override-channels \
		--channel conda-forge mpich=5

$(MPI_BENCH)-mpich: $(MPI_BENCH_INPUTS) $(MPICH)/bin/mpicc
	$(call mpi-program,$(MPICH_WRAPPER))

$(call objects,bench/ofi/fabric.c): INCLUDES = $(FABRIC_INCLUDES)
$(BUILD)/bench/fabric-bench: private LIBS = $(FABRIC_LIBS)
$(BUILD)/bench/fabric-bench: $(call objects,bench/ofi/fabric.c bench/pair.c $(MEASURE_SOURCES))
	$(link-program)

ifneq ($(FABRIC),)
bench-parts: $(BUILD)/bench/fabric-bench
ifneq ($(and $(PEERS),$(MPICH),$(wildcard $(MPICH)/bin/mpicc)$(shell command -v micromamba)),)
bench-parts: $(MPI_BENCH)-mpich
bench bench-sweep bench-grid: export MPICH := $(abspath $(MPICH))
endif
endif
