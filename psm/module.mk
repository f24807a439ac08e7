# The engine with its transports. Adapters link $(ENGINE) itself, so that it is inlined into them;
# programs link $(LIBSKUA).
include ptl_ips/verbs/sources.mk
ENGINE := $(BASE) $(call objects,$(wildcard psm/*.c psm/*/*.c ptl_*/*.c) $(VERBS_SOURCES))
LIBSKUA := $(BUILD)/lib/libskua.so
LIBSKUA_OBJECTS := $(ENGINE) $(call objects,$(wildcard job/*.c))

PRODUCTS += $(LIBSKUA) $(BUILD)/lib/libskua.a $(BUILD)/include/skua.h

$(LIBSKUA).0: $(LIBSKUA_OBJECTS) psm/libskua.map
	$(link-library)

$(LIBSKUA): $(LIBSKUA).0
	ln -sf $(<F) $@

# One object of plain machine code, in which only the API is global. Only gcc must be told.
PLAIN_CODE = $(and $(LTO),$(GCC),-flinker-output=nolto-rel)
$(BUILD)/lib/libskua.a: $(LIBSKUA_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CODEGEN) $(CFLAGS) -r -nostdlib $(PLAIN_CODE) -o $(BUILD)/obj/skua.o $^
	objcopy --wildcard --keep-global-symbol='skua_*' $(BUILD)/obj/skua.o
	$(AR) rcs $@ $(BUILD)/obj/skua.o
