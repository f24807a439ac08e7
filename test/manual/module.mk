TEST_PACKAGES += jq man-db gnuplot-nox
TESTS += test/manual/run
TEST_PARTS += $(BUILD)/test/manual/psm2_app $(if $(OMPI),$(BUILD)/test/manual/mpi_app)

$(BUILD)/test/manual/mpi_app: test/manual/mpi_app.c $(OMPI_STAMP)
	$(call mpi-program,$(MPICC))

$(call objects,test/manual/psm2_app.c): INCLUDES = -I$(PSM_INCLUDE)
$(call objects,test/manual/psm2_app.c): $(PSM_HEADERS)
$(BUILD)/test/manual/psm2_app: $(call objects,test/manual/psm2_app.c) $(basename $(LIBPSM2))
	$(call link)
