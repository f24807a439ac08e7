TEST_PACKAGES += libcmocka-dev jq gnuplot-nox
NATIVE_TESTS += $(BUILD)/test/bench/load $(BUILD)/test/bench/progress
TESTS += test/bench/report.sh test/bench/skua-bench.sh test/bench/mpi.sh

$(BUILD)/test/bench/load: private LIBS := -lcmocka
$(BUILD)/test/bench/load: $(call objects,test/bench/load.c $(MEASURE_SOURCES))
	$(link-program)

$(BUILD)/test/bench/progress: private LIBS := -lcmocka
$(BUILD)/test/bench/progress: $(call objects,test/bench/progress.c utils/bench/progress.c)
	$(link-program)

ifdef OMPI
TEST_PARTS += $(MPI_BENCH) $(BUILD)/test/bench/mpi-short-send
endif

$(BUILD)/test/bench/mpi-short-send: test/bench/short_send.c $(MPI_BENCH_INPUTS)
	$(call mpi-program,$(MPICC))
