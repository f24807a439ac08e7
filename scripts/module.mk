# Names what nothing builds without, before the compiler stumbles over it.
$(BASE): | $(BUILD)/obj/required
$(BUILD)/obj/required:
	@mkdir -p $(@D)
	@printf '#if __GNUC__ < 16 && __clang_major__ < 22\n#error too old\n#endif\n' | $(CC) -E - > $@ || \
		{ echo "Skua needs GCC 16 or clang 22. Name one with CC=." >&2; exit 1; }
	@{ pkg-config --version && $(CC) $(CPPFLAGS) $(CFLAGS) -M -include numaif.h -include xxhash.h \
		-x c /dev/null; } > $@ || \
		{ echo "Skua needs $(REQUIRED). On Debian, make packages installs them." >&2; exit 1; }
