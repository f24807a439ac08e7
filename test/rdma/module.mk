# test/verbs/cases/rdma.bash runs these tests on Soft-RoCE. Those that need no kernel also run on the
# stand-in for libibverbs, with the limits of a small device.
ifdef VERBS
RDMA_TESTS := $(addprefix $(BUILD)/test/rdma/,on-stand-in in-guest)
TESTS += test/rdma/small-devices
TEST_PARTS += $(RDMA_TESTS)

$(BUILD)/test/rdma/on-stand-in: $(call objects,test/rdma/stand_in.c)
$(BUILD)/test/rdma/in-guest: $(call objects,test/rdma/faults.c test/rdma/pinning.c)
$(RDMA_TESTS): LIBS = -lcmocka
$(RDMA_TESTS): $(ENGINE) $(call objects,$(addprefix test/rdma/,lab.c messages.c one_sided.c) \
		$(addprefix test/messaging/,main.c suite.c letter.c) test/support/unit.c)
	$(link-program)
endif
