# The verbs link needs only headers: it loads its libraries when it finds a device.
PACKAGES += libibverbs-dev libhwloc-dev
VERBS_ABSENT := ptl_ips/verbs/absent.c

ifeq ($(call have,libibverbs hwloc),yes)
VERBS := yes
VERBS_SOURCES := $(filter-out $(VERBS_ABSENT),$(wildcard ptl_ips/verbs/*.c ptl_ips/verbs/*/*.c))
$(call objects,ptl_ips/verbs/nearness.c): INCLUDES = $(call includes,hwloc)
else
VERBS_SOURCES := $(VERBS_ABSENT)
LEFT_OUT += "InfiniBand and RoCE: they need libibverbs-dev and libhwloc-dev"
endif
