TEST_PACKAGES += spin libxxhash-dev
TESTS += test/model/run

MODEL := $(BUILD)/test/model/checker
ifneq ($(shell command -v spin),)
TEST_PARTS += $(MODEL)
endif

# The product's own files, and what runs among them as threads of the model.
MODEL_WATCHED := $(patsubst %.c,$(BUILD)/obj/model/%.o,$(wildcard */lock.c) psm/sleep.c \
	$(addprefix ptl_am/,send.c receive.c direct.c) $(addprefix test/model/,lanes.c locks.c system.c))
MODEL_ITSELF := $(patsubst %,$(BUILD)/obj/model/test/model/%.o,search memory hooks)
MODEL_WRAPPED := syscall sched_yield clock_gettime aligned_alloc lock_acquire_slowly \
	lock_release_slowly process_vm_readv process_vm_writev \
	$(addprefix pthread_mutex_,lock trylock timedlock unlock)

$(MODEL_ITSELF): MODEL_FLAGS := -O2
$(MODEL_WATCHED): MODEL_FLAGS := -O1 -fsanitize=thread --param tsan-instrument-func-entry-exit=0 \
	-Wno-tsan -ffunction-sections -include test/model/thread_pointer.h

$(BUILD)/obj/model/%.o: %.c
	@mkdir -p $(@D)
	gcc $(LANGUAGE) $(WARNINGS) $(MODEL_FLAGS) -g -fno-strict-aliasing -MMD -MP -c -o $@ $<

$(BUILD)/obj/model/pan.o: test/model/search.pml test/model/search.h
	@mkdir -p $(@D)
	cd $(@D) && spin -a $(abspath $<)
	gcc -I. -w -DSAFETY -DNOREDUCE -DNOFAIR -c -o $@ $(@D)/pan.c

# The threads' stacks are too small for lazy binding.
$(MODEL): $(MODEL_WATCHED) $(MODEL_ITSELF) $(BUILD)/obj/model/pan.o
	@mkdir -p $(@D)
	gcc -no-pie -Wl,--gc-sections,-z,now $(MODEL_WRAPPED:%=-Wl,--wrap=%) -o $@ $^
