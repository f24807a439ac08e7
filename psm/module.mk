# The engine with its transports. Adapters link $(ENGINE) itself, so that it is inlined into them;
# programs link $(LIBSKUA).
ENGINE := $(BASE) $(call objects,$(wildcard psm/*.c ptl_*/*.c))
LIBSKUA := $(BUILD)/lib/libskua.so
LIBSKUA_OBJECTS := $(ENGINE) $(call objects,$(wildcard job/*.c))

PACKAGES += libnuma-dev libxxhash-dev
PRODUCTS += $(LIBSKUA) $(BUILD)/lib/libskua.a $(BUILD)/lib/pkgconfig/skua.pc $(BUILD)/include/skua.h

$(LIBSKUA).0: $(LIBSKUA_OBJECTS) psm/libskua.map
	$(link-library)

$(LIBSKUA): $(LIBSKUA).0
	ln -sf $(<F) $@

# One object of plain machine code, in which only the API is global.
$(BUILD)/lib/libskua.a: $(LIBSKUA_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CODEGEN) $(CFLAGS) -r $(if $(LTO),-flinker-output=nolto-rel) -o $(BUILD)/obj/skua.o $^
	objcopy --wildcard --keep-global-symbol='skua_*' $(BUILD)/obj/skua.o
	$(AR) rcs $@ $(BUILD)/obj/skua.o

$(BUILD)/lib/pkgconfig/skua.pc: psm/skua.pc.in include/skua.h
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< > $@
