TEST_PACKAGES += libcmocka-dev libfabric-bin iproute2
TESTS += test/ofi/pingpong

ifneq ($(FABRIC),)
TESTS += $(BUILD)/test/ofi-suite
endif

OFI_TEST_OBJECTS := $(call objects,$(wildcard test/ofi/*.c))
$(OFI_TEST_OBJECTS): INCLUDES = $(FABRIC_INCLUDES)
$(BUILD)/test/ofi-suite: private LIBS = -lcmocka $(FABRIC_LIBS)
$(BUILD)/test/ofi-suite: $(OFI_TEST_OBJECTS) $(call objects,test/support/unit.c) | $(PROVIDER)
	$(link-program)
