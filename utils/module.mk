PRODUCTS += $(BUILD)/bin/skua-run

$(BUILD)/bin/skua-run: utils/skua-run include/skua.h
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< > $@
	chmod 755 $@
