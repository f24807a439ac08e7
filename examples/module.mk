EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
PRODUCTS += $(EXAMPLES)

$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBSKUA)
	$(link-program)
