TEST_PACKAGES += libcmocka-dev libfabric-bin iproute2
TESTS += test/ofi/pingpong

ifneq ($(FABRIC),)
TESTS += $(BUILD)/test/ofi-suite
endif

OFI_TEST_OBJECTS := $(call objects,$(wildcard test/ofi/*.c))
$(OFI_TEST_OBJECTS): INCLUDES = $(FABRIC_INCLUDES)
$(BUILD)/test/ofi-suite: private LIBS = -lcmocka $(FABRIC_LIBS)
$(BUILD)/test/ofi-suite: $(OFI_TEST_OBJECTS) $(call objects,test/support/unit.c test/support/cases.c) \
		| $(PROVIDER)
	$(link-program)

# make check-mpi5: the MPI tests and benchmark on conda-forge's MPICH 5 and Open MPI 5.
MPI_SUITE_INPUTS := $(wildcard test/mpi/*.[ch] test/support/*.h)

$(BUILD)/test/mpi-suite-mpich: $(MPI_SUITE_INPUTS) $(MPICH)/bin/mpicc
	$(call mpi-program,$(MPICH_WRAPPER)) -lcmocka

$(BUILD)/test/mpi-suite-conda: $(MPI_SUITE_INPUTS) $(PEERS)/bin/mpicc
	$(call mpi-program,$(PEERS)/bin/mpicc) -lcmocka

.PHONY: check-mpi5
check-mpi5: all $(foreach mpi,mpich conda,$(BUILD)/test/mpi-suite-$(mpi) $(MPI_BENCH)-$(mpi)) \
		$(BUILD)/test/ofi-suite
	@BUILD=$(abspath $(BUILD)) MPICH=$(abspath $(MPICH)) PEERS=$(abspath $(PEERS)) \
		test/run test/ofi/libfabric2 test/ofi/mpich test/ofi/open-mpi-5
