# make bench, bench-sweep, bench-grid and demo; see docs/benchmarks.md.

PEERS ?= $(BUILD)/peers
BENCH_PACKAGES += openmpi-bin libopenmpi-dev ucx-utils jq hpcc lammps $(if $(PLOT),gnuplot-nox)
TEST_PACKAGES += openmpi-bin libopenmpi-dev jq

MEASURE_SOURCES := $(addprefix utils/bench/,floor.c load.c measure.c)
MPI_BENCH := $(BUILD)/bench/mpi-bench
MPI_BENCH_INPUTS := $(wildcard bench/mpi*.c) $(MEASURE_SOURCES) \
	$(wildcard bench/*.h utils/bench/*.h base/*.h)

# $(call mpi-program,MPICC)
define mpi-program
@mkdir -p $(@D)
OMPI_CC='$(CC)' $1 $(LANGUAGE) $(WARNINGS) $(CFLAGS) -pthread -o $@ $(filter %.c,$^)
endef

$(MPI_BENCH): $(MPI_BENCH_INPUTS)
	$(call mpi-program,$(MPICC))

$(MPI_BENCH)-conda: $(MPI_BENCH_INPUTS) $(PEERS)/bin/mpicc
	$(call mpi-program,$(PEERS)/bin/mpicc)

$(PEERS)/bin/mpicc:
	micromamba create --yes --quiet --prefix $(abspath $(PEERS)) --override-channels \
		--channel conda-forge openmpi=5 ucx=1.22

$(BUILD)/bench/line: $(call objects,bench/line.c $(MEASURE_SOURCES))
	$(link-program)

.PHONY: bench bench-sweep bench-grid bench-parts demo
bench-parts: all $(MPI_BENCH) $(BUILD)/bench/line
ifneq ($(and $(PEERS),$(wildcard $(PEERS)/bin/mpicc)$(shell command -v micromamba)),)
bench-parts: $(MPI_BENCH)-conda
endif

# $(call run-bench,PACKAGES,GOALS,MODE). A second make sees what the packages allow.
define run-bench
@scripts/install-packages $(PACKAGES) $1
+@$(MAKE) --no-print-directory --silent -j$$(nproc) $2
@BUILD=$(BUILD) PEERS=$(abspath $(PEERS)) bench/run $3
endef

bench:
	$(call run-bench,$(BENCH_PACKAGES),bench-parts,targets)

bench-sweep:
	$(call run-bench,$(BENCH_PACKAGES),bench-parts,sweep)

bench-grid:
	$(call run-bench,$(BENCH_PACKAGES),bench-parts,grid)

demo:
	$(call run-bench,openmpi-bin libopenmpi-dev,all $(MPI_BENCH),demo)
