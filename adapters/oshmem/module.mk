# OpenSHMEM's four components live in one library, so that they share an endpoint.
OSHMEM := $(BUILD)/lib/openmpi/libskua-oshmem.so
OSHMEM_OBJECTS := $(call objects,$(wildcard adapters/oshmem/*.c))
OSHMEM_COMPONENTS := $(patsubst %,$(BUILD)/lib/openmpi/mca_%_skua.so,spml atomic sshmem scoll)
OSHMEM_HEADERS := $(wildcard $(addsuffix /openshmem,$(OMPI_INCLUDES)))
OSHMEM_INCLUDES := $(addprefix -isystem ,$(OSHMEM_HEADERS) adapters/oshmem/missing)
OSHMEM_LIBS := -loshmem $(OMPI_LIBS)

ifneq ($(OSHMEM_HEADERS),)
PRODUCTS += $(OSHMEM) $(OSHMEM_COMPONENTS)
LINT_FLAGS += $(OSHMEM_INCLUDES)
else
LEFT_OUT += "the OpenSHMEM components ($(or $(OMPI_PROBLEM),this Open MPI was built without OpenSHMEM))"
endif

$(OSHMEM_OBJECTS): INCLUDES = $(OMPI_CFLAGS) $(OSHMEM_INCLUDES)
$(OSHMEM_OBJECTS): $(OMPI_STAMP)
$(OSHMEM): private LIBS = $(OSHMEM_LIBS)
$(OSHMEM): $(OSHMEM_OBJECTS) $(ENGINE) adapters/oshmem/oshmem.map
	$(link-library)

# Open MPI wants a file for each component. These are empty: dlsym looks on into what they need.
$(OSHMEM_COMPONENTS): $(OSHMEM)
	$(CC) $(LDFLAGS) -shared -o $@ -Wl,--no-as-needed,-rpath,'$$ORIGIN' $<
