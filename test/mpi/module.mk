TEST_PACKAGES += openmpi-bin libopenmpi-dev libcmocka-dev hpcc netpipe-openmpi
TESTS += $(addprefix test/mpi/,semantics huge hpcc netpipe)

ifneq ($(call have,ompi-c),)
TEST_PARTS += $(BUILD)/test/mpi-suite
LINT_FLAGS += $(call includes,ompi-c)

$(BUILD)/obj/test/mpi/%.o: INCLUDES = $(call includes,ompi-c)
$(BUILD)/test/mpi-suite: LIBS = -lcmocka $(shell pkg-config --libs ompi-c)
$(BUILD)/test/mpi-suite: $(call objects,$(wildcard test/mpi/*.c))
	$(link-program)
endif
