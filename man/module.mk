# The man pages are made from the tools' --help, the public headers and the manual.

PACKAGES += help2man lowdown
MAN_SOURCES := $(filter $(BUILD)/bin/% $(addprefix $(BUILD)/,$(wildcard include/*.h)),$(PRODUCTS)) \
	README.md $(wildcard docs/*.md)

ifeq ($(and $(shell command -v help2man),$(shell command -v lowdown)),)
LEFT_OUT += "the man pages (need help2man and lowdown)"
else ifneq ($(shell $(CC) -dumpmachine | cut -c 1-3),$(shell cc -dumpmachine | cut -c 1-3))
LEFT_OUT += "the man pages (need to run the tools, which are built for another machine)"
else
PRODUCTS += $(BUILD)/share/man
endif

$(BUILD)/share/man: $(MAN_SOURCES) man/make-pages man/header.awk
	man/make-pages $(VERSION) $@ $(MAN_SOURCES)

# The page is kept in the repository, where people read it. test/manual/run finds it out of date.
.PHONY: settings-table
settings-table: $(SKUA_INFO)
	scripts/settings-table $< < docs/settings.md > $(BUILD)/obj/settings.md
	cp $(BUILD)/obj/settings.md docs/settings.md
