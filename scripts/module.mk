# Names what nothing builds without, before the compiler stumbles over it.
$(BASE): | $(BUILD)/obj/required
$(BUILD)/obj/required:
	@mkdir -p $(@D)
	@{ pkg-config --version && $(CC) $(CPPFLAGS) $(CFLAGS) -M -include numaif.h -include xxhash.h \
		-x c /dev/null; } > $@ || \
		{ echo "Skua needs $(REQUIRED). On Debian, make packages installs them." >&2; exit 1; }
