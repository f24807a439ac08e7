PRODUCTS += $(BUILD)/bin/skua-run

$(BUILD)/bin/skua-run: utils/run/main $(wildcard utils/run/*.bash) include/skua.h
	@mkdir -p $(@D)
	sed -E 's/@VERSION@/$(VERSION)/; s/^source (.*)/sed 1d \1/e' $< > $@
	chmod 755 $@
