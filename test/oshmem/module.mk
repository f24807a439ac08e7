TEST_PACKAGES += libcmocka-dev nftables iproute2
TESTS += $(addprefix test/oshmem/,one-host endings hosts)

ifneq ($(OSHMEM_HEADERS),)
TEST_PARTS += $(BUILD)/test/oshmem-suite $(BUILD)/test/oshmem-ending

$(BUILD)/obj/test/oshmem/%.o: INCLUDES = $(OMPI_INCLUDES)
$(BUILD)/test/oshmem-%: private LIBS = -lcmocka $(OSHMEM_LIBS)
$(BUILD)/test/oshmem-suite: $(call objects,$(addprefix test/oshmem/,main.c rma.c atomics.c sync.c) \
		test/support/cases.c)
	$(link-program)
$(BUILD)/test/oshmem-ending: $(call objects,test/oshmem/ending.c)
	$(link-program)
endif
