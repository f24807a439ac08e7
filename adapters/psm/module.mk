# The drop-in PSM and PSM2 libraries. They and their headers go in directories of their own, so as
# not to shadow the system's.

LIBPSM1 := $(BUILD)/lib/skua/libpsm_infinipath.so.1
LIBPSM2 := $(BUILD)/lib/skua/libpsm2.so.2
PSM_INCLUDE := $(BUILD)/include/skua
PSM_HEADERS := $(foreach api,psm psm2,$(addprefix $(PSM_INCLUDE)/$(api),.h _mq.h _am.h))
PSM_SOURCES := $(wildcard adapters/psm/*.c)
PSM_SHARED := $(call objects,$(filter-out %/psm1.c %/psm2.c,$(PSM_SOURCES))) $(ENGINE)

# The calls on which the two agree in all but name.
PSM_ALIASES := am_get_parameters am_reply_short am_request_short ep_close ep_connect \
	ep_epid_lookup ep_epid_share_memory ep_num_devunits ep_open ep_open_opts_get_defaults \
	epaddr_getctxt epaddr_setctxt epaddr_setlabel epid_context epid_nid epid_port error_defer \
	error_get_string error_register_handler finalize getopt init map_nid_hostname mq_cancel \
	mq_finalize mq_get_stats mq_getopt mq_init mq_ipeek mq_iprobe mq_irecv mq_isend mq_send \
	mq_setopt mq_test mq_wait poll setopt uuid_generate

PRODUCTS += $(LIBPSM1) $(LIBPSM2) $(basename $(LIBPSM1) $(LIBPSM2)) $(PSM_HEADERS)
LINT_FLAGS += -I$(PSM_INCLUDE)
lint: $(PSM_HEADERS)

$(filter $(PSM_INCLUDE)/psm2%,$(PSM_HEADERS)): $(PSM_INCLUDE)/psm2%: adapters/psm/headers/psm%.in \
		adapters/psm/make-header
	@mkdir -p $(@D)
	adapters/psm/make-header 2 $< > $@

$(filter-out $(PSM_INCLUDE)/psm2%,$(PSM_HEADERS)): $(PSM_INCLUDE)/%: adapters/psm/headers/%.in \
		adapters/psm/make-header
	@mkdir -p $(@D)
	adapters/psm/make-header 1 $< > $@

$(call objects,$(PSM_SOURCES)): INCLUDES = -I$(PSM_INCLUDE)
$(call objects,$(PSM_SOURCES)): $(PSM_HEADERS)

$(LIBPSM1): private LIBS = $(foreach name,$(PSM_ALIASES),-Wl,--defsym=psm_$(name)=psm2_$(name))
$(LIBPSM1): $(call objects,adapters/psm/psm1.c) $(PSM_SHARED) adapters/psm/libpsm_infinipath.map
	$(link-library)

$(LIBPSM2): private LIBS =
$(LIBPSM2): $(call objects,adapters/psm/psm2.c) $(PSM_SHARED) adapters/psm/libpsm2.map
	$(link-library)

$(basename $(LIBPSM1)): $(LIBPSM1)
	ln -sf $(<F) $@

$(basename $(LIBPSM2)): $(LIBPSM2)
	ln -sf $(<F) $@
