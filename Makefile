# Each directory describes itself in a module.mk, by adding to the lists below.
# build/ mirrors the install tree; what is never installed goes to build/obj and build/test.

BUILD ?= build
CFLAGS ?= -O2 -g
LTO ?= -flto=auto
# For the fuzzers and the cross build.
CLANG := clang-22
CLANG_PACKAGES := clang-22 libclang-rt-22-dev
VERSION := $(shell sed -n 's/^\#define SKUA_VERSION "\(.*\)"/\1/p' include/skua.h)

PRODUCTS :=     # What `make` builds.
LEFT_OUT :=     # A quoted line for each product that a missing dependency rules out.
TEST_PARTS :=   # What tests need beyond PRODUCTS.
TESTS :=        # Programs that test/run runs.
SOLO_TESTS :=   # Those that nothing may run beside.
LONG_TESTS :=   # Those that start first, so that the rest can run beside them.
NATIVE_TESTS := # Those that load no foreign program, and so also run under the sanitizers.
REQUIRED := binutils libc6-dev pkg-config libnuma-dev libxxhash-dev
PACKAGES := $(REQUIRED) # Debian packages, to build everything.
TEST_PACKAGES :=        # And to test.
LINT_FLAGS :=   # Include paths that clang-tidy needs.

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings -Wno-missing-field-initializers \
	$(if $(WERROR),-Werror)
LANGUAGE := -std=c23 -D_GNU_SOURCE -I. -Iinclude
GCC := $(if $(findstring clang,$(shell $(CC) --version)),,yes)
# Frames and requests are viewed through more than one type. Merging neighbouring loads into one
# vector defeats store forwarding, which then waits behind stores to a peer's cache lines.
# A union in a frame is sent whole, and GCC would zero only the member that is named.
CODEGEN := -fPIC -fno-semantic-interposition -fno-strict-aliasing -fno-tree-slp-vectorize \
	$(if $(GCC),-fzero-init-padding-bits=unions) -fno-plt -pthread $(LTO) $(SANITIZE)

# $(call objects,SOURCES), $(call have,PKG-CONFIG NAME), $(call includes,PKG-CONFIG NAME)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)
have = $(shell pkg-config --exists $1 2>/dev/null && echo yes)
includes = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $1 2>/dev/null))

# Recipes. A target sets its own INCLUDES and LIBS. A shared library exports what its .map lists.
# It stays loaded after dlclose, since its threads may still run.
define link
@mkdir -p $(@D)
$(CC) $(CODEGEN) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.so %.a,$^) $(LIBS) $1
endef
comma := ,
link-program = $(call link,-Wl$(comma)-rpath$(comma)'$$ORIGIN/../lib')
# It finds the libraries that it loads later in its own directory or the one above.
link-library = $(call link,-shared -Wl$(comma)-z$(comma)nodelete \
	-Wl$(comma)-soname$(comma)$(@F) \
	-Wl$(comma)-rpath$(comma)'$$ORIGIN:$$ORIGIN/..' \
	-Wl$(comma)--version-script=$(filter %.map,$^))

.PHONY: all packages test-packages test test-parts check check-native lint format clean
# No built-in rule may remake a script from the C file of its name.
.SUFFIXES:
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
all:

BASE := $(call objects,$(wildcard base/*.c))
FIRST := scripts/open-mpi.mk psm/module.mk
LAST := man/module.mk packaging/module.mk
include $(FIRST) $(filter-out $(FIRST) $(LAST),$(wildcard */module.mk */*/module.mk)) $(LAST)

all: $(PRODUCTS)
	@for line in $(LEFT_OUT); do echo "Left out: $$line"; done

# An object's flags come from here, or from a module.mk beside or above its source.
$(BUILD)/obj/%.o: %.c Makefile $$(wildcard $$(*D)/module.mk $$(*D)/../module.mk)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(INCLUDES) $(CPPFLAGS) $(CODEGEN) $(WARNINGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/include/%.h: include/%.h
	install -D -m 644 $< $@

packages:
	@scripts/install-packages $(PACKAGES)

test-packages:
	@scripts/install-packages $(PACKAGES) $(TEST_PACKAGES)

# A second make, because what can be built depends on what the first one installed.
test: test-packages
	@$(MAKE) --no-print-directory -j$$(nproc) check

test-parts: all $(TEST_PARTS) $(TESTS) $(NATIVE_TESTS)

check: test-parts
	@BUILD=$(abspath $(BUILD)) test/run $(SOLO_TESTS) -- $(LONG_TESTS) $(NATIVE_TESTS) $(TESTS)

check-native: $(NATIVE_TESTS)
	@BUILD=$(abspath $(BUILD)) test/run $(NATIVE_TESTS)

lint:
	scripts/lint $(LANGUAGE) $(LINT_FLAGS)

format:
	git ls-files -z --cached --others --exclude-standard '*.[ch]' | xargs -0 clang-format-22 -i

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
