# The libfabric provider. Built against the headers of libfabric 1, it also loads into libfabric 2.
PACKAGES += libfabric-dev
PROVIDER := $(BUILD)/lib/libfabric/libskua-fi.so
PROVIDER_OBJECTS := $(call objects,$(wildcard adapters/ofi/*.c))
FABRIC := $(call have,'libfabric >= 1.17')
FABRIC_INCLUDES := $(call includes,libfabric)
FABRIC_LIBS = $(shell pkg-config --libs libfabric)
LINT_FLAGS += $(FABRIC_INCLUDES)

ifneq ($(FABRIC),)
PRODUCTS += $(PROVIDER)
else
LEFT_OUT += "the libfabric provider (needs the headers of libfabric 1.17 or later: libfabric-dev)"
endif

$(PROVIDER_OBJECTS): INCLUDES = $(FABRIC_INCLUDES)
$(PROVIDER): private LIBS = $(FABRIC_LIBS)
$(PROVIDER): $(PROVIDER_OBJECTS) $(ENGINE) adapters/ofi/libskua-fi.map
	$(link-library)
