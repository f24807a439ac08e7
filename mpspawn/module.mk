MPSPAWN := $(BUILD)/bin/mpspawn
MPSPAWN_OBJECTS := $(call objects,$(wildcard mpspawn/*.c))
PACKAGES += libhwloc-dev

ifeq ($(call have,hwloc),yes)
PRODUCTS += $(MPSPAWN)
else
LEFT_OUT += "mpspawn (needs libhwloc-dev)"
endif

$(MPSPAWN_OBJECTS): INCLUDES := $(call includes,hwloc)
$(MPSPAWN): private LIBS = $(shell pkg-config --libs hwloc)
$(MPSPAWN): $(MPSPAWN_OBJECTS) $(call objects,job/pmi_wire.c base/error.c base/memfd.c base/text_file.c)
	$(link-program)
