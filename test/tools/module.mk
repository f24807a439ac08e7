TOOL_TESTS := $(BUILD)/test/tools
TEST_PACKAGES += libcmocka-dev jq util-linux procps openmpi-bin libopenmpi-dev
NATIVE_TESTS += $(addprefix $(TOOL_TESTS)/,pmi_wire job_alone job_ranks)
TESTS += $(addprefix test/tools/,mpspawn.sh mpspawn-pmi.sh mpspawn-signals.sh examples.sh \
	skua-info.sh skua-run.sh skua-run-mpi.sh)

$(TOOL_TESTS)/pmi_wire: $(call objects,job/pmi_wire.c base/error.c)
$(TOOL_TESTS)/job_alone $(TOOL_TESTS)/job_ranks: $(LIBSKUA)
$(TOOL_TESTS)/job_ranks: | $(BUILD)/bin/mpspawn
$(addprefix $(TOOL_TESTS)/,pmi_wire job_alone job_ranks): $(BUILD)/%: $(BUILD)/obj/%.o
	$(call link,-lcmocka -Wl$(comma)-rpath$(comma)'$$ORIGIN/../../lib')

ifdef OMPI
TEST_PARTS += $(TOOL_TESTS)/mpi_client
endif
$(BUILD)/obj/test/tools/mpi_client.o: INCLUDES := $(OMPI_INCLUDES)
$(TOOL_TESTS)/mpi_client: $(BUILD)/obj/test/tools/mpi_client.o
	$(call link,$(OMPI_LIBS))
