# make bench-cost; see docs/performance.md.
COST := $(BUILD)/bench/cost

$(COST): $(call objects,bench/cost/cost.c) $(LIBSKUA) | $(BUILD)/bin/mpspawn
	$(link-program)

.PHONY: bench-cost
bench-cost:
	@scripts/install-packages $(PACKAGES) libcmocka-dev
	+@$(MAKE) --no-print-directory --silent -j$$(nproc) $(COST) $(BUILD)/test/ips/protocol
	@BUILD=$(BUILD) bench/cost/run
