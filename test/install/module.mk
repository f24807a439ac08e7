TEST_PACKAGES += jq util-linux iproute2 nftables $(CLANG_PACKAGES) man-db git dpkg-dev
TESTS += $(addprefix test/install/,site-settings.sh check.sh pending.sh prefix.sh deb.sh)
TEST_PARTS += $(BUILD)/test/install/stuck $(if $(OMPI),$(BUILD)/test/install/stuck-mpi)

$(BUILD)/test/install/stuck: $(call objects,test/install/stuck.c) $(LIBSKUA)
	$(call link,-Wl$(comma)-rpath$(comma)'$$ORIGIN/../../lib')

$(BUILD)/test/install/stuck-mpi: test/install/stuck_mpi.c $(OMPI_STAMP)
	$(call mpi-program,$(MPICC))

# Whole builds, which take minutes.
.PHONY: check-builds
check-builds: test-packages
	@$(MAKE) --no-print-directory --silent -j$$(nproc) $(BUILD)/test/manual/mpi_app
	@BUILD=$(abspath $(BUILD)) test/install/builds.sh $(sort $(filter-out $(REQUIRED),$(PACKAGES)))
