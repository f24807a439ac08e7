PML := $(BUILD)/lib/openmpi/mca_pml_skua.so
OSC := $(BUILD)/lib/openmpi/mca_osc_skua.so
PML_OBJECTS := $(call objects,$(wildcard adapters/ompi/*.c adapters/ompi/osc/*.c))
OMPI_MISSING := -idirafter adapters/ompi/missing
LINT_FLAGS += $(OMPI_MISSING)

ifdef OMPI
PRODUCTS += $(PML) $(OSC)
else
LEFT_OUT += "the Open MPI components (need libopenmpi-dev or MPICC=PATH: $(OMPI_PROBLEM))"
endif

$(PML_OBJECTS): INCLUDES = $(OMPI_CFLAGS) $(OMPI_MISSING)
$(PML_OBJECTS): $(OMPI_STAMP)
$(PML): private LIBS = $(OMPI_LIBS)
$(PML): $(PML_OBJECTS) $(ENGINE) adapters/ompi/pml.map
	$(link-library)

# Both components are in the PML's library, with the one engine that they share. Open MPI wants a
# file for each, so this one is empty: dlsym goes on to search the libraries that it needs.
$(OSC): $(PML)
	$(CC) $(LDFLAGS) -shared -o $@ -Wl,--no-as-needed $< -Wl,-rpath,'$$ORIGIN'
