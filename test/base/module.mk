TEST_PACKAGES += libcmocka-dev
NATIVE_TESTS += $(BUILD)/test/base

$(BUILD)/test/base: LIBS = -lcmocka
$(BUILD)/test/base: $(call objects,test/base/base.c test/support/unit.c) $(BASE)
	$(link-program)
