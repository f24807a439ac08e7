# One source, for PSM2 and for PSM. LD_LIBRARY_PATH chooses the library.

BENCH_PACKAGES += $(if $(filter x86_64,$(shell uname -m)),libpsm2-dev)

PSM_BENCH_INPUTS := $(call objects,bench/pair.c $(MEASURE_SOURCES)) | $(basename $(LIBPSM1) $(LIBPSM2))
PSM_BENCH_OBJECTS := $(call objects,bench/psm/psm.c $(BUILD)/obj/bench/psm/psm1.c)

$(BUILD)/obj/bench/psm/psm1.c: bench/psm/psm.c adapters/psm/make-header
	@mkdir -p $(@D)
	adapters/psm/make-header 1 $< > $@

$(PSM_BENCH_OBJECTS): INCLUDES = -I$(PSM_INCLUDE)
$(PSM_BENCH_OBJECTS): $(PSM_HEADERS)

$(BUILD)/bench/psm2-bench: private LIBS = -L$(BUILD)/lib/skua -lpsm2
$(BUILD)/bench/psm2-bench: $(firstword $(PSM_BENCH_OBJECTS)) $(PSM_BENCH_INPUTS)
	$(link-program)

$(BUILD)/bench/psm-bench: private LIBS = -L$(BUILD)/lib/skua -lpsm_infinipath
$(BUILD)/bench/psm-bench: $(lastword $(PSM_BENCH_OBJECTS)) $(PSM_BENCH_INPUTS)
	$(link-program)

bench-parts: $(BUILD)/bench/psm2-bench $(BUILD)/bench/psm-bench original-psm2
