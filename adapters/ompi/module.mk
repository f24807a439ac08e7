# A PML is built against Open MPI's private headers, and fits that series only.
PACKAGES += libopenmpi-dev openmpi-bin
OMPI_INCLUDES := $(call includes,ompi-c)
LINT_FLAGS += $(OMPI_INCLUDES)
PML := $(BUILD)/lib/openmpi/mca_pml_skua.so
PML_OBJECTS := $(call objects,$(wildcard adapters/ompi/*.c))

ifeq ($(call have,'ompi-c >= 4.1' 'ompi-c < 4.2'),yes)
PRODUCTS += $(PML)
else
LEFT_OUT += "the Open MPI component (needs Open MPI 4.1's headers: libopenmpi-dev)"
endif

# Open MPI's inline free lists use the 16-byte compare-and-swap that it was itself built with.
$(PML_OBJECTS): INCLUDES = $(OMPI_INCLUDES) $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),-mcx16)
$(PML): LIBS = $(shell pkg-config --libs ompi-c)
$(PML): $(PML_OBJECTS) $(ENGINE) adapters/ompi/pml.map
	$(link-library)
