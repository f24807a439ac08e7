PACKAGES += libjansson-dev

ifdef SUBNET
ifeq ($(call have,jansson),yes)
SUBNET_TOOL := $(BUILD)/bin/skua-subnet
PRODUCTS += $(SUBNET_TOOL)

$(SUBNET_TOOL): private LIBS := -libmad -ljansson
$(SUBNET_TOOL): $(call objects,$(wildcard utils/subnet/*.c)) $(LIBSKUA_SUBNET)
	$(link-program)
else
LEFT_OUT += "skua-subnet: it needs libjansson-dev"
endif
endif
