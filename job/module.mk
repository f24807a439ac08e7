# The sources are part of libskua; see psm/module.mk.
PRODUCTS += $(BUILD)/include/skua_job.h
