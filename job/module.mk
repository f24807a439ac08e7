# The sources are part of libskua; see psm/module.mk.
PRODUCTS += $(BUILD)/include/skua_job.h
PACKAGES += libpmix-dev

ifeq ($(call have,pmix),yes)
JOB_PMIX := $(call objects,job/pmix/client.c)
$(JOB_PMIX): INCLUDES := $(call includes,pmix)
LINT_FLAGS += $(call includes,pmix)
else
JOB_PMIX := $(call objects,job/pmix/absent.c)
LEFT_OUT += "native programs under mpirun and srun --mpi=pmix (needs libpmix-dev)"
endif

$(LIBSKUA).0 $(BUILD)/lib/libskua.a: $(JOB_PMIX)
