TESTS += test/cost/memory
TEST_PARTS += $(COST)
