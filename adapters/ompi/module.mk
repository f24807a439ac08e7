PML := $(BUILD)/lib/openmpi/mca_pml_skua.so
PML_COMPANIONS := $(patsubst %,$(BUILD)/lib/openmpi/mca_%_skua.so,osc coll)
PML_OBJECTS := $(call objects,$(wildcard adapters/ompi/*.c adapters/ompi/osc/*.c))
OMPI_MISSING := -idirafter adapters/ompi/missing
LINT_FLAGS += $(OMPI_MISSING)

ifdef OMPI
PRODUCTS += $(PML) $(PML_COMPANIONS)
else
LEFT_OUT += "the Open MPI components (need libopenmpi-dev or MPICC=PATH: $(OMPI_PROBLEM))"
endif

$(PML_OBJECTS): INCLUDES = $(OMPI_CFLAGS) $(OMPI_MISSING)
$(PML_OBJECTS): $(OMPI_STAMP)
$(PML): private LIBS = $(OMPI_LIBS)
$(PML): $(PML_OBJECTS) $(ENGINE) adapters/ompi/pml.map
	$(link-library)

# All components are in the PML's library, with the one engine that they share. Open MPI wants a
# file for each, so these are empty: dlsym goes on to search the libraries that they need.
$(PML_COMPANIONS): $(PML)
	$(CC) $(LDFLAGS) -shared -o $@ -Wl,--no-as-needed $< -Wl,-rpath,'$$ORIGIN'
