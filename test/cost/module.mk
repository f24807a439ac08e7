TESTS += test/cost/memory
TEST_PARTS += $(COST)

TEST_PACKAGES += valgrind
TESTS += test/cost/instructions
ifdef OMPI
TEST_PARTS += $(addprefix $(BUILD)/test/cost/,paths mpi-paths compiler)
endif

$(BUILD)/test/cost/paths: private LIBS = -Wl,-rpath,'$$ORIGIN/../../lib'
$(BUILD)/test/cost/paths: $(call objects,test/cost/paths.c) $(LIBSKUA)
	$(link-program)

$(BUILD)/test/cost/mpi-paths: test/cost/mpi_paths.c test/cost/count.h
	$(call mpi-program,$(MPICC))

$(BUILD)/test/cost/compiler: $(LIBSKUA)
	@mkdir -p $(@D)
	echo $$($(CC) -dumpmachine) $$($(CC) -dumpversion) $(CFLAGS) $(LTO) $(SANITIZE) > $@
