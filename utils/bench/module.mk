SKUA_BENCH := $(BUILD)/bin/skua-bench

PACKAGES += libjansson-dev
ifeq ($(call have,jansson),yes)
PRODUCTS += $(SKUA_BENCH)
else
LEFT_OUT += "skua-bench, which needs libjansson-dev"
endif

$(SKUA_BENCH): private LIBS := -ljansson
$(SKUA_BENCH): $(call objects,$(wildcard utils/bench/*.c)) $(LIBSKUA)
	$(link-program)
