TEST_PARTS += $(BUILD)/test/faults
TESTS += test/faults/run

$(BUILD)/test/faults: LIBS = -lcmocka
$(BUILD)/test/faults: $(ENGINE) $(call objects,$(wildcard test/faults/*.c) test/support/unit.c \
		$(addprefix test/messaging/,main.c suite.c letter.c arena.c ranks.c))
	$(link-program)

SOAK_MINUTES ?= 30

.PHONY: soak
soak: $(BUILD)/test/faults
	BUILD=$(abspath $(BUILD)) test/faults/soak $$((60 * $(SOAK_MINUTES)))
