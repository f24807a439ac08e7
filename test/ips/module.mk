TEST_PACKAGES += libcmocka-dev $(CLANG_PACKAGES) iproute2 nftables
NATIVE_TESTS += $(BUILD)/test/ips/protocol $(BUILD)/test/ips/udp
TESTS += $(addprefix test/ips/,fuzz network hpcc)
TEST_PARTS += $(BUILD)/test/ips/stream

IPS_SIMULATED := test/ips/sim.c test/ips/engine.c $(wildcard base/*.c) \
	$(filter-out ptl_ips/udp% ptl_ips/interfaces.c,$(wildcard ptl_ips/*.c))

$(BUILD)/test/ips/protocol: LIBS = -lcmocka
$(BUILD)/test/ips/protocol: $(call objects,$(wildcard test/ips/protocol/*.c) test/support/cases.c \
		$(IPS_SIMULATED))
	$(link-program)

$(BUILD)/test/ips/udp: LIBS = -lcmocka
$(BUILD)/test/ips/udp: $(call objects,test/ips/udp.c) $(ENGINE)
	$(link-program)

$(BUILD)/test/ips/stream: $(call objects,test/ips/stream.c) $(ENGINE)
	$(link-program)

ifneq ($(shell command -v $(CLANG)),)
TEST_PARTS += $(BUILD)/test/ips/fuzzer
$(BUILD)/test/ips/fuzzer: test/ips/fuzz.c $(IPS_SIMULATED) $(wildcard ptl_ips/*.h test/ips/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) -O1 -g -fno-strict-aliasing -fsanitize=fuzzer,address,undefined \
		-fno-sanitize-recover=all -o $@ $(filter %.c,$^)
endif
