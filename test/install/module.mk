TEST_PACKAGES += jq util-linux iproute2 nftables
TESTS += $(addprefix test/install/,site-settings.sh check.sh pending.sh)
TEST_PARTS += $(BUILD)/test/install/stuck $(if $(OMPI),$(BUILD)/test/install/stuck-mpi)

$(BUILD)/test/install/stuck: $(call objects,test/install/stuck.c) $(LIBSKUA)
	$(call link,-Wl$(comma)-rpath$(comma)'$$ORIGIN/../../lib')

$(BUILD)/test/install/stuck-mpi: test/install/stuck_mpi.c $(OMPI_STAMP)
	$(call mpi-program,$(MPICC))
