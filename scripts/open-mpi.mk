# The Open MPI that components are built against. They use its private headers, and so fit the 4.1
# series only. OMPI is empty if there is none, and OMPI_PROBLEM then says why. Objects take
# $(OMPI_CFLAGS) as their INCLUDES and depend on $(OMPI_STAMP); libraries link $(OMPI_LIBS).
PACKAGES += libopenmpi-dev openmpi-bin

# It names the wrapper, so that `sudo make install`, with another PATH, keeps the same one.
OMPI_STAMP := $(BUILD)/obj/open-mpi
OMPI_BEFORE := $(file < $(OMPI_STAMP))

ompi-problem = $(shell scripts/open-mpi-problem '$1')
ompi-if-fit = $(if $1,$(if $(call ompi-problem,$1),,$1))
ifeq ($(MPICC),)
override MPICC := $(or $(call ompi-if-fit,$(firstword $(OMPI_BEFORE))),$(call ompi-if-fit,mpicc), \
	$(call ompi-if-fit,mpicc.openmpi),mpicc)
endif
OMPI_PROBLEM := $(call ompi-problem,$(MPICC))
OMPI := $(if $(OMPI_PROBLEM),,yes)

ifdef OMPI
OMPI_INCLUDES := $(patsubst -I%,-isystem %,$(shell $(MPICC) --showme:compile))
# Open MPI's inline free lists use the 16-byte compare-and-swap that it was itself built with.
OMPI_CFLAGS := $(OMPI_INCLUDES) $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),-mcx16)
OMPI_LIBS := $(shell $(MPICC) --showme:link)
OMPI_NOW := $(abspath $(shell command -v $(MPICC))) $(lastword $(filter 4.1.%,$(shell \
	$(MPICC) --showme:version 2>&1)))
LINT_FLAGS += $(OMPI_INCLUDES)
else ifeq ($(origin MPICC),command line)
$(error $(OMPI_PROBLEM))
endif

ifneq ($(OMPI_NOW),$(OMPI_BEFORE))
.PHONY: $(OMPI_STAMP)
endif
$(OMPI_STAMP):
	@mkdir -p $(@D)
	@echo '$(OMPI_NOW)' > $@
