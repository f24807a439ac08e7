TEST_PARTS += $(BUILD)/test/faults $(BUILD)/test/unload
TESTS += test/faults/run test/faults/together

$(BUILD)/test/faults: LIBS = -lcmocka
$(BUILD)/test/faults: $(ENGINE) $(call objects,$(wildcard test/faults/*.c) test/support/unit.c \
		$(addprefix test/messaging/,main.c suite.c letter.c arena.c ranks.c))
	$(link-program)

$(BUILD)/test/unload: LIBS = -lcmocka
$(BUILD)/test/unload: $(call objects,test/faults/guests/unload.c)
	$(link-program)

ifneq ($(OSHMEM_HEADERS),)
TEST_PARTS += $(BUILD)/test/together
endif
$(call objects,test/faults/guests/together.c): INCLUDES = $(OMPI_INCLUDES) -I$(PSM_INCLUDE)
$(call objects,test/faults/guests/together.c): $(PSM_HEADERS)
$(BUILD)/test/together: private LIBS = $(OSHMEM_LIBS) $(LIBPSM2) -Wl,-rpath,'$$ORIGIN/../lib/skua'
$(BUILD)/test/together: $(call objects,test/faults/guests/together.c) $(LIBPSM2)
	$(link-program)

SOAK_MINUTES ?= 30

.PHONY: soak
soak: $(BUILD)/test/faults
	BUILD=$(abspath $(BUILD)) test/faults/soak $$((60 * $(SOAK_MINUTES)))

.PHONY: check-faults-verbs
check-faults-verbs: $(BUILD)/test/faults $(BUILD)/test/verbs/libibverbs.so.1
	BUILD=$(abspath $(BUILD)) test/faults/verbs
