# make install, uninstall, deb and dist; see docs/install.md.

PREFIX ?= /usr/local
DEB_DIRECTORY ?= $(BUILD)
DEB_PACKAGES := dpkg-dev
PKGCONFIG := $(BUILD)/lib/pkgconfig

PRODUCTS += $(PKGCONFIG)/skua.pc $(if $(SUBNET),$(PKGCONFIG)/skua-subnet.pc)
PRODUCTS += $(addprefix $(BUILD)/lib/cmake/Skua/SkuaConfig,.cmake Version.cmake)
PRODUCTS += $(addprefix $(BUILD)/share/skua/,LICENSE $(wildcard examples/*.c))

$(PKGCONFIG)/skua.pc: DESCRIPTION = Active messages, tag matching and one-sided operations for HPC
$(PKGCONFIG)/skua-subnet.pc: DESCRIPTION = An InfiniBand subnet client
$(PKGCONFIG)/%.pc: packaging/skua.pc.in include/skua.h
	@mkdir -p $(@D)
	sed 's/@NAME@/$*/; s/@DESCRIPTION@/$(DESCRIPTION)/; s/@VERSION@/$(VERSION)/' $< > $@

$(BUILD)/lib/cmake/Skua/%: packaging/%.in include/skua.h
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< > $@

$(BUILD)/share/skua/%: %
	install -D -m 644 $< $@

# The products that belong in a prefix, as paths within it.
INSTALLED = $(filter bin/% include/% lib/% libexec/% share/%,$(PRODUCTS:$(BUILD)/%=%))

.PHONY: install uninstall deb deb-as-built dist
install uninstall: export PREFIX := $(PREFIX)
install: all
	@packaging/install $(BUILD) $(INSTALLED)

uninstall:
	@packaging/install --remove

# A second make sees what the packages allow.
deb:
	@scripts/install-packages $(PACKAGES) $(DEB_PACKAGES)
	@$(MAKE) --no-print-directory -j$$(nproc) deb-as-built

deb-as-built: all
	@packaging/deb $(VERSION) '$(DEB_DIRECTORY)' $(BUILD) $(INSTALLED)

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=skua-$(VERSION)/ --output=$(BUILD)/skua-$(VERSION).tar.gz HEAD
