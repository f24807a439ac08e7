TEST_PACKAGES += libcmocka-dev
NATIVE_TESTS += $(BUILD)/test/base $(BUILD)/test/copy

$(BUILD)/test/base: LIBS = -lcmocka
$(BUILD)/test/base: $(call objects,test/base/base.c test/support/unit.c) $(BASE)
	$(link-program)

$(BUILD)/test/copy: LIBS = -lcmocka
$(BUILD)/test/copy: $(call objects,test/base/copy.c test/support/cases.c base/copy.c psm/contest.c)
	$(link-program)
