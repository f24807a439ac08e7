/* Open MPI's one-sided layer (OSC): a window, on the PML's endpoint. */
#ifndef ADAPTERS_OMPI_OSC_WINDOW_H
#define ADAPTERS_OMPI_OSC_WINDOW_H

#include "adapters/ompi/request.h"
#include "base/clock.h"
#include <ompi/op/op.h>
#include <ompi/win/win.h>

/* The words by which others lock one rank's part of a window. */
struct control {
    alignas(CACHE_LINE) _Atomic uint64_t asked; /* MPI's locks: see passive.c. */
    _Atomic uint64_t released;
    alignas(CACHE_LINE) _Atomic uint64_t guard; /* 1 during an accumulate that is not an atomic. */
};

/* What each rank tells the others about its part. */
struct card {
    uint64_t size, address, key;
    uint64_t start; /* Of the part, within the memory that the key opens. */
    uint64_t control_key;
    uint64_t serial; /* Tells the rank's windows apart in messages to it. */
    int slot;        /* Of its control. */
    int unit;
    int error;
    bool on_own_pages; /* In a shared window. */
    bool next_is_near; /* It can map the next rank's memory. */
};

enum hold { HOLD_NONE, HOLD_STARTED, HOLD_UNCHECKED, HOLD_SHARED, HOLD_EXCLUSIVE };

/* One rank's part, as this process sees it. */
struct target {
    char *_Atomic data; /* Both are nullptr unless mapped. */
    struct control *_Atomic control;
    skua_epaddr *_Atomic peer;
    enum hold hold;
    atomic_bool reached;        /* The pointers above are final. */
    atomic_bool uses_engine;    /* Or ever has. */
    atomic_bool has_borrowed;   /* Since the last flush, an operation has not been over at once. */
    _Atomic unsigned unflushed; /* Operations; threads may lose count. */
    struct card card;
};

/* The group of a start or a post. Its ranks are kept, because the next is likely the same. */
struct partners {
    ompi_group_t *group;
    int *ranks;
    int count;
    bool is_open;
};

struct window {
    ompi_osc_base_module_t module;
    ompi_win_t *win;
    int rank, ranks;
    bool all_near;    /* Every rank can map every part. All ranks agree on this. */
    bool open_to_all; /* After a fence, and always if shared. */
    bool all_locked;
    int32_t locks_held;
    atomic_bool uses_engine, has_borrowed;
    _Atomic unsigned calls;
    _Atomic unsigned losses_seen;
    _Atomic int error; /* Of an operation, for the next flush to return. */
    struct partners access, exposure;
    int completed; /* How many of the exposure's ranks have. */
    skua_mem *memory;
    void *pages; /* Of an allocated part that no other rank could map. */
    size_t pages_size;
    int slot;
    void *attached; /* A tsearch tree, which the endpoint's lock guards. */
    size_t attached_empty;
    struct target targets[];
};

extern ompi_osc_base_component_t mca_osc_skua_component;

INLINE struct window *window_of(const ompi_win_t *win)
{
    return container_of(win->w_osc_module, struct window, module);
}

INLINE bool window_is_dynamic(const struct window *window)
{
    return window->win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC;
}

/* Open MPI's own shared windows check no epochs, and programs have come to rely on that. */
INLINE bool window_is_shared(const struct window *window)
{
    return window->win->w_flavor == MPI_WIN_FLAVOR_SHARED;
}

INLINE bool window_is_open_to(const struct window *window, const struct target *target)
{
    return window->open_to_all || target->hold;
}

/* From now on flushes must wait for the engine. */
INLINE void window_use_engine(struct window *window, struct target *target)
{
    atomic_store_explicit(&window->uses_engine, true, memory_order_relaxed);
    atomic_store_explicit(&target->uses_engine, true, memory_order_relaxed);
}

/* Writes out the cause, which MPI's own message would lose. */
#define refuse(error, ...) (log_line(__VA_ARGS__), (error))

/* window.c */
bool window_is_near(ompi_communicator_t *comm, int rank);
int window_create(ompi_win_t *win, void **base, size_t size, int unit, ompi_communicator_t *comm,
                  opal_info_t *info, struct window **created);
int window_free(ompi_win_t *win);
int window_shared_query(ompi_win_t *win, int rank, size_t *size, int *unit, void *base);
void windows_init(void);
void windows_fini(void);
/* nullptr, with an explanation, if there is no way to the rank. */
skua_epaddr *window_peer(struct window *window, int rank);
COLD int window_map(struct window *window, int rank);

/* Connects to the rank and maps what can be mapped, the first time. */
INLINE int window_reach(struct window *window, int rank)
{
    return likely(window->targets[rank].reached) ? MPI_SUCCESS : window_map(window, rank);
}

/* attach.c */
int window_attach(ompi_win_t *win, void *base, size_t size);
int window_detach(ompi_win_t *win, const void *base);
bool window_covers(void *context, uint64_t address, uint64_t length);

/* flush.c */
int window_flush(int rank, ompi_win_t *win);
int window_flush_all(ompi_win_t *win);
int window_flush_local(int rank, ompi_win_t *win);
int window_flush_local_all(ompi_win_t *win);
int window_sync(ompi_win_t *win);
/* An error if the rank is known to be lost. */
int window_check_rank(struct window *window, int rank);

/* active.c */
int window_barrier(struct window *window);
int window_fence(int mode, ompi_win_t *win);
int window_start(ompi_group_t *group, int mode, ompi_win_t *win);
int window_complete(ompi_win_t *win);
int window_post(ompi_group_t *group, int mode, ompi_win_t *win);
int window_wait(ompi_win_t *win);
int window_test(ompi_win_t *win, int *done);
void partners_forget(struct partners *partners);

/* passive.c */
int window_lock(int kind, int rank, int mode, ompi_win_t *win);
int window_unlock(int rank, ompi_win_t *win);
int window_lock_all(int mode, ompi_win_t *win);
int window_unlock_all(ompi_win_t *win);
int guard_take(struct window *window, struct target *target);
int guard_drop(struct target *target);

/* putget.c */
int window_put(const void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
               ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win);
int window_get(void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
               ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win);
int window_rput(const void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
                ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win,
                ompi_request_t **request);
int window_rget(void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
                ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win,
                ompi_request_t **request);

/* accumulate.c */
int window_accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
                      ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_op_t *op,
                      ompi_win_t *win);
int window_raccumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
                       ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_op_t *op,
                       ompi_win_t *win, ompi_request_t **request);
int window_get_accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                          void *result, int result_count, ompi_datatype_t *result_type, int rank,
                          ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_op_t *op,
                          ompi_win_t *win);
int window_rget_accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                           void *result, int result_count, ompi_datatype_t *result_type, int rank,
                           ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_op_t *op,
                           ompi_win_t *win, ompi_request_t **request);
int window_fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int rank,
                        ptrdiff_t disp, ompi_op_t *op, ompi_win_t *win);
int window_compare_and_swap(const void *origin, const void *compare, void *result,
                            ompi_datatype_t *type, int rank, ptrdiff_t disp, ompi_win_t *win);

#endif
