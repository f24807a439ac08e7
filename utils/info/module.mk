SKUA_INFO := $(BUILD)/bin/skua-info
SKUA_INFO_OBJECTS := $(call objects,$(wildcard utils/info/*.c))
PACKAGES += libhwloc-dev libjansson-dev

ifeq ($(call have,hwloc jansson),yes)
PRODUCTS += $(SKUA_INFO)
else
LEFT_OUT += "skua-info (needs libhwloc-dev and libjansson-dev)"
endif

$(SKUA_INFO_OBJECTS): INCLUDES := $(call includes,hwloc jansson)
$(SKUA_INFO): private LIBS = $(shell pkg-config --libs hwloc jansson)
$(SKUA_INFO): $(SKUA_INFO_OBJECTS) $(call objects,mpspawn/topology.c base/error.c base/memfd.c) $(LIBSKUA)
	$(link-program)
