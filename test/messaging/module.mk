TEST_PACKAGES += libcmocka-dev
NATIVE_TESTS += $(BUILD)/test/messaging

$(BUILD)/test/messaging: LIBS = -lcmocka
$(BUILD)/test/messaging: $(call objects,$(wildcard test/messaging/*.c) test/support/unit.c) \
		$(filter-out %/psm/transports.o,$(ENGINE)) \
		$(call objects,test/support/transports.c $(wildcard test/support/rough*.c))
	$(link-program)
