TEST_PACKAGES += qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers hwloc-nox jq

ifdef VERBS
TESTS += $(addprefix test/verbs/,ports infiniband)
TEST_PARTS += $(BUILD)/test/verbs/libibverbs.so.1

$(BUILD)/test/verbs/libibverbs.so.1: $(call objects,$(wildcard test/verbs/stand_in/*.c)) $(BASE)
	$(call link,-shared -Wl$(comma)-soname$(comma)$(@F))
endif
