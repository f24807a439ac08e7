TEST_PARTS += $(if $(OMPI),$(BUILD)/test/manual/mpi_app)

$(BUILD)/test/manual/mpi_app: test/manual/mpi_app.c $(OMPI_STAMP)
	$(call mpi-program,$(MPICC))
