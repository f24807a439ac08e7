TEST_PACKAGES += $(CLANG_PACKAGES)
TESTS += test/fuzz/run

FUZZERS := $(addprefix $(BUILD)/test/fuzz/,frames lanes handshake settings \
	$(and $(SUBNET),$(VERBS),addresses))
ifneq ($(shell command -v $(CLANG)),)
TEST_PARTS += $(FUZZERS)
endif

FUZZ_FLAGS := -O1 -g -fno-strict-aliasing -pthread -fsanitize=address,undefined \
	-fno-sanitize-recover=all
fuzz-objects = $(patsubst %.c,$(BUILD)/obj/fuzz/%.o,$1)
wrap = $(addprefix -Wl$(comma)--wrap=,$1)

$(BUILD)/obj/fuzz/%.o: %.c | $(PSM_HEADERS)
	@mkdir -p $(@D)
	$(CLANG) $(LANGUAGE) -I$(PSM_INCLUDE) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

# Only what a target uses is taken from here, so it may list transports of its own.
$(BUILD)/obj/fuzz/engine.a: $(ENGINE:$(BUILD)/obj/%=$(BUILD)/obj/fuzz/%)
	rm -f $@
	$(AR) rcsT $@ $^

$(FUZZERS): $(BUILD)/test/fuzz/%: $(call fuzz-objects,test/fuzz/%.c test/fuzz/fuzz.c) \
		$(BUILD)/obj/fuzz/engine.a
	@mkdir -p $(@D)
	$(CLANG) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(call wrap,clock_gettime sched_yield $(WRAPPED))

$(BUILD)/test/fuzz/frames: $(call fuzz-objects,test/fuzz/parties.c test/fuzz/wire.c)
$(BUILD)/test/fuzz/lanes: $(call fuzz-objects,test/fuzz/parties.c)
$(BUILD)/test/fuzz/lanes: WRAPPED := mmap munmap poll process_vm_writev
$(BUILD)/test/fuzz/settings: $(call fuzz-objects,adapters/psm/environment.c)
$(BUILD)/test/fuzz/addresses: $(call fuzz-objects,subnet/route.c utils/subnet/parse.c)
$(BUILD)/test/fuzz/addresses: WRAPPED := errx route_to
