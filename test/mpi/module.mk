TEST_PACKAGES += libcmocka-dev hpcc netpipe-openmpi
TESTS += $(addprefix test/mpi/,semantics windows windows-between-hosts huge hpcc netpipe)

ifdef OMPI
TEST_PARTS += $(BUILD)/test/mpi-suite
MPI_SUITE_OBJECTS := $(call objects,$(wildcard test/mpi/*.c))

$(MPI_SUITE_OBJECTS): INCLUDES = $(OMPI_CFLAGS)
$(MPI_SUITE_OBJECTS): $(OMPI_STAMP)
$(BUILD)/test/mpi-suite: private LIBS = -lcmocka $(OMPI_LIBS)
$(BUILD)/test/mpi-suite: $(MPI_SUITE_OBJECTS)
	$(link-program)
endif
