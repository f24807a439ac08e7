GUEST_PACKAGES := qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers
TEST_PACKAGES += $(GUEST_PACKAGES) hwloc-nox jq

ifdef VERBS
TESTS += $(addprefix test/verbs/,ports infiniband)
LONG_TESTS += test/verbs/suites
# In a guest that is short of time, lanes time out, and what should go by RDMA is copied.
SOLO_TESTS += test/verbs/wires
TEST_PARTS += $(addprefix $(BUILD)/test/verbs/,libibverbs.so.1 endpoints)

$(BUILD)/test/verbs/endpoints: LIBS = -lcmocka
$(BUILD)/test/verbs/endpoints: $(call objects,test/verbs/endpoints.c) $(ENGINE)
	$(link-program)

$(BUILD)/test/verbs/libibverbs.so.1: $(call objects,$(wildcard test/verbs/stand_in/*.c)) $(BASE)
	$(call link,-shared -Wl$(comma)-soname$(comma)$(@F))
endif
