SIMULATOR_PACKAGES := ibsim-utils libumad2sim0 infiniband-diags
# Installing opensm starts it on every InfiniBand port, where it could take over a real subnet.
SIMULATOR_PACKAGES += $(if $(wildcard /sys/class/infiniband/*),,opensm)
TEST_PACKAGES += $(SIMULATOR_PACKAGES) libcmocka-dev jq graphviz $(CLANG_PACKAGES)

.PHONY: bench-subnet
bench-subnet:
	@scripts/install-packages $(PACKAGES) $(SIMULATOR_PACKAGES)
	@$(MAKE) --no-print-directory --silent $(BUILD)/bin/skua-subnet $(BUILD)/test/subnet/bench
	@SUBNET_LEAVES=32 SUBNET_HOSTS_PER_LEAF=32 SUBNET_SPINES=16 test/subnet/with-subnet \
		$(BUILD)/test/subnet/bench $(abspath $(BUILD))/bin/skua-subnet

ifdef SUBNET
SUBNET_TESTS := $(BUILD)/test/subnet
NATIVE_TESTS += $(addprefix $(SUBNET_TESTS)/,wire exchange cache kernel client)
TESTS += $(addprefix test/subnet/,against-tools serving command-line fuzz)
TEST_PARTS += $(addprefix $(SUBNET_TESTS)/,survey librdmacm.so.1 fuzzer)

SUBNET_PROGRAMS := $(addprefix $(SUBNET_TESTS)/,wire exchange cache kernel client survey bench)
$(SUBNET_PROGRAMS): private LIBS := $(SUBNET_LIBS) -lcmocka
$(SUBNET_TESTS)/bench: private LIBS := $(SUBNET_LIBS)
$(SUBNET_PROGRAMS): $(SUBNET_TESTS)/%: $(BUILD)/obj/test/subnet/%.o $(SUBNET) $(BASE)
	$(call link,$(filter %.so.1,$^) -Wl$(comma)-rpath$(comma)'$$ORIGIN')

$(addprefix $(SUBNET_TESTS)/,wire exchange kernel): $(call objects,test/subnet/model.c)
$(SUBNET_TESTS)/kernel: $(call objects,test/subnet/fake_umad.c) $(SUBNET_TESTS)/librdmacm.so.1

$(SUBNET_TESTS)/librdmacm.so.1: $(call objects,test/subnet/unprivileged.c)
	$(call link,-shared -Wl$(comma)-soname$(comma)$(@F))

$(SUBNET_TESTS)/fuzzer: $(addprefix test/subnet/,fuzz.c model.c fake_umad.c) \
		$(wildcard subnet/*.[ch] test/subnet/*.h base/*.[ch]) include/skua_subnet.h
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) $(CPPFLAGS) -O1 -g -fsanitize=fuzzer,address,undefined \
		-fno-sanitize-recover=all -o $@ $(filter %.c,$^) $(SUBNET_LIBS)
endif
