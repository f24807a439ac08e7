# The subnet client. Programs link $(LIBSKUA_SUBNET). To link it statically, take $(SUBNET), $(BASE)
# and $(SUBNET_LIBS); $(SUBNET) is empty when it is left out.
PACKAGES += libibumad-dev libibmad-dev librdmacm-dev libibverbs-dev libxxhash-dev

ifeq ($(call have,libibumad libibmad librdmacm libibverbs libxxhash),yes)
SUBNET := $(call objects,$(wildcard subnet/*.c))
SUBNET_LIBS := -libmad -libumad -ldl
LIBSKUA_SUBNET := $(BUILD)/lib/libskua-subnet.so
PRODUCTS += $(LIBSKUA_SUBNET) $(BUILD)/include/skua_subnet.h

$(LIBSKUA_SUBNET).0: private LIBS := $(SUBNET_LIBS)
$(LIBSKUA_SUBNET).0: $(SUBNET) $(BASE) subnet/libskua-subnet.map
	$(link-library)

$(LIBSKUA_SUBNET): $(LIBSKUA_SUBNET).0
	ln -sf $(<F) $@
else
LEFT_OUT += "the subnet client: it needs libibumad-dev, libibmad-dev, librdmacm-dev and libxxhash-dev"
endif
