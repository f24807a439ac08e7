# Further targets: the native tests under ThreadSanitizer, and on other processors.
.PHONY: check-threads check-aarch64 check-x86-64-baseline check-emulated

check-threads:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/threads LTO= CFLAGS='-O1 -g -Wno-tsan' \
		SANITIZE=-fsanitize=thread $(addprefix $(BUILD)/threads/test/,messaging psm-api)
	@BUILD=$(abspath $(BUILD))/threads test/run test/cross/threads

ifeq ($(SANITIZE),-fsanitize=thread)
$(BUILD)/test/messaging: $(call objects,test/cross/frame_order.c)
$(BUILD)/test/messaging: LDFLAGS += -Wl,--wrap=shm_commit,--wrap=ips_commit,--wrap=ptl_deliver
endif

AARCH64_ROOT := $(abspath $(BUILD))/aarch64/sysroot
AARCH64_LIB := $(AARCH64_ROOT)/usr/lib/aarch64-linux-gnu

$(AARCH64_ROOT):
	test/cross/sysroot arm64 $@ libcmocka0 libcmocka-dev libxxhash-dev libsodium23 libnuma1 \
		libnuma-dev libibverbs-dev libibumad3 libibumad-dev libibmad5 libibmad-dev librdmacm-dev \
		libhwloc-dev

# Two tests are left out: they start other programs, which would need binfmt_misc.
check-aarch64: $(AARCH64_ROOT)
	@scripts/install-packages $(PACKAGES) $(CLANG_PACKAGES) gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@$(MAKE) --no-print-directory check-emulated BUILD=$(BUILD)/aarch64 LTO= \
		CC='$(CLANG) --target=aarch64-linux-gnu' \
		CPPFLAGS='-isystem $(AARCH64_ROOT)/usr/include -isystem $(AARCH64_ROOT)/usr/include/aarch64-linux-gnu' \
		LDFLAGS='-L$(AARCH64_LIB) -Wl,-rpath-link,$(AARCH64_LIB)' \
		EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$(AARCH64_LIB)' \
		NOT_EMULATED='%/tools/job_ranks %/subnet/client'

# Nothing beyond SSE2.
check-x86-64-baseline:
	@scripts/install-packages $(PACKAGES) qemu-user libcmocka-dev
	@$(MAKE) --no-print-directory check-emulated \
		EMULATOR='qemu-x86_64 -cpu qemu64,-pni,-cx16,-lahf-lm'

# Other files add to the list after this one, so a second make builds it.
EMULATED = $(filter-out $(NOT_EMULATED),$(NATIVE_TESTS))
check-emulated:
	@$(MAKE) --no-print-directory $(EMULATED)
	@BUILD=$(abspath $(BUILD)) EMULATOR='$(EMULATOR)' test/cross/emulate $(EMULATED)
