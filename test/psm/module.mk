# The originals, and so the tests against them and their clients, exist only for x86-64.
ifeq ($(shell uname -m),x86_64)
TEST_PACKAGES += libpsm2-dev libpsm-infinipath1-dev libfabric-bin libfabric-dev pahole iproute2 \
	libnuma-dev
endif
TEST_PACKAGES += libcmocka-dev

PSM_TEST_SOURCES := $(wildcard test/psm/api/*.c)
NATIVE_TESTS += $(BUILD)/test/psm-api
TESTS += test/psm/abi test/psm/differential test/psm/libfabric test/psm/open-mpi
TEST_PARTS += original-psm2

$(call objects,$(PSM_TEST_SOURCES)): INCLUDES = -I$(PSM_INCLUDE)
$(call objects,$(PSM_TEST_SOURCES)): $(PSM_HEADERS)

$(BUILD)/test/psm-api: private LIBS = $(LIBPSM1) $(LIBPSM2) -lcmocka \
	-Wl,-rpath,'$$ORIGIN/../lib/skua'
$(BUILD)/test/psm-api: $(call objects,$(PSM_TEST_SOURCES) test/support/unit.c) $(LIBPSM1) $(LIBPSM2)
	$(link-program)

ORIGINAL_PSM2 := $(wildcard /usr/lib/x86_64-linux-gnu/libpsm2.a)
.PHONY: original-psm2
ifneq ($(ORIGINAL_PSM2),)
original-psm2: $(BUILD)/test/original/libpsm2.so.2
TEST_PARTS += $(BUILD)/test/psm-sequences
endif

# The installed PSM2, linked anew so that it starts without its hardware.
$(BUILD)/test/original/libpsm2.so.2: private LIBS = -Wl,--wrap=hfi_get_num_units,--wrap=sysfs_init \
	-Wl,--whole-archive $(ORIGINAL_PSM2) -Wl,--no-whole-archive -lnuma -lm
$(BUILD)/test/original/libpsm2.so.2: $(call objects,test/psm/no_hardware.c) adapters/psm/libpsm2.map
	$(link-library)

# These two are built with the system's headers and libraries, as a user's program was.
$(BUILD)/test/psm-sequences: private LIBS = -lpsm2
$(BUILD)/test/psm-sequences: $(call objects,test/psm/sequences.c)
	$(link-program)

ifeq ($(call have,libfabric),yes)
TEST_PARTS += $(BUILD)/test/psm-one-sided
endif
$(BUILD)/test/psm-one-sided: private LIBS = -lfabric
$(BUILD)/test/psm-one-sided: $(call objects,test/psm/one_sided.c)
	$(link-program)
