#include "adapters/ompi/osc/access.h"

#include <opal/datatype/opal_convertor.h>
#include <stdckdint.h>

/* The engine queues whatever it is given, so a long epoch is flushed on the way. */
enum { MOST_UNFLUSHED = 4096, PIECES_AT_A_TIME = 64 };

/* ---- Places ---- */

static bool lies_within(const struct layout *layout, uint64_t size)
{
    const opal_datatype_t *type = &layout->type->super;
    __int128 start = (intptr_t)layout->buffer;
    __int128 last = (__int128)(type->ub - type->lb) * (ptrdiff_t)(layout->count - 1);
    return start + type->true_lb + (last < 0 ? last : 0) >= 0 &&
           start + type->true_ub + (last > 0 ? last : 0) <= size;
}

int place_find(struct place *place, ompi_win_t *win, int rank, ptrdiff_t disp, int count,
               ompi_datatype_t *type)
{
    struct window *window = window_of(win);
    struct target *target = &window->targets[rank];
    ptrdiff_t offset;
    bool overflows = ckd_mul(&offset, disp, target->card.unit);
    *place = (struct place){ window, target, { (void *)offset, (size_t)count, type } };
    if (!window_is_open_to(window, target))
        return refuse(MPI_ERR_RMA_SYNC, "no epoch is open for access to rank %d", rank);
    if (layout_size(&place->layout) &&
        (overflows || !lies_within(&place->layout, target->card.size)))
        return refuse(MPI_ERR_RMA_RANGE,
                      "%zu bytes at displacement %td lie outside rank %d's window of %zu bytes",
                      layout_size(&place->layout), disp, rank, (size_t)target->card.size);
    return window_reach(window, rank);
}

/* Takes in the next piece, if that keeps the run regular. */
static bool extend(struct run *run, uint64_t offset, size_t length)
{
    if (run->blocks == 1 && length == run->length)
        run->stride = (ptrdiff_t)(offset - run->offset);
    if (length != run->length || offset != run->offset + run->blocks * (uint64_t)run->stride)
        return false;
    run->blocks++;
    return true;
}

static int each_scattered_run(struct access *access, opal_convertor_t *convertor, size_t size,
                              run_visitor *visit, void *context)
{
    /* What lies between two blocks of a dynamic window need not be attached. */
    bool may_stride = !window_is_dynamic(access->place.window);
    struct run run = {};
    for (size_t position = 0; position < size;) {
        struct iovec pieces[PIECES_AT_A_TIME];
        uint32_t count = PIECES_AT_A_TIME;
        opal_convertor_raw(convertor, pieces, &count, &(size_t){});
        for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
            size_t length = min_size(piece->iov_len, size - position);
            uint64_t offset = (uintptr_t)piece->iov_base;
            if (length && !(may_stride && extend(&run, offset, length))) {
                int error = run.blocks ? visit(access, &run, context) : MPI_SUCCESS;
                if (error)
                    return error;
                run = (struct run){ offset, position, length, .blocks = 1 };
            }
            position += length;
        }
    }
    return visit(access, &run, context);
}

int access_each_run(struct access *access, size_t size, run_visitor *visit, void *context)
{
    const struct layout *layout = &access->place.layout;
    if (layout_is_contiguous(layout)) {
        struct run run = { (uintptr_t)layout_start(layout), .length = size, .blocks = 1 };
        return visit(access, &run, context);
    }
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &layout->type->super,
                                             layout->count, layout->buffer, 0, &convertor);
    int error = each_scattered_run(access, &convertor, size, visit, context);
    OBJ_DESTRUCT(&convertor);
    return error;
}

/* ---- Trackers: for an operation with a request, a packed copy, or an error of its own ---- */

struct tracker {
    ompi_request_t mpi;
    struct window *window;
    int pending; /* Engine operations, and 1 until access_end. The endpoint's lock guards it. */
    int error;
    bool is_request;
    char *source, *sink;
    struct packer *unpacker; /* Of the sink. */
    size_t sink_size;
};
typedef struct tracker tracker_t;
static OBJ_CLASS_INSTANCE(tracker_t, ompi_request_t, nullptr, nullptr);

struct piece {
    skua_req req;
    struct tracker *tracker;
};

static int free_request(ompi_request_t **request)
{
    OMPI_REQUEST_FINI(*request);
    OBJ_RELEASE(*request);
    *request = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

static int track(struct access *access)
{
    if (access->tracker)
        return MPI_SUCCESS;
    struct tracker *tracker = access->tracker = OBJ_NEW(tracker_t);
    if (!tracker)
        return MPI_ERR_NO_MEM;
    *tracker = (struct tracker){ tracker->mpi, access->place.window, .pending = 1 };
    return MPI_SUCCESS;
}

/* With the endpoint locked. */
static void tracker_step(struct tracker *tracker)
{
    if (--tracker->pending)
        return;
    if (tracker->unpacker) {
        if (!tracker->error)
            packer_unpack(tracker->unpacker, 0, tracker->sink, tracker->sink_size);
        packer_free(tracker->unpacker);
    }
    free(tracker->source);
    free(tracker->sink);
    if (tracker->is_request) {
        tracker->mpi.req_status.MPI_ERROR = tracker->error;
        ompi_request_complete(&tracker->mpi, true);
    }
    OBJ_RELEASE(tracker);
}

static void on_piece_done(skua_req *req)
{
    struct piece *piece = container_of(req, struct piece, req);
    struct tracker *tracker = piece->tracker;
    if (req->status.error && !tracker->error) {
        tracker->error = mpi_error(req->status.error);
        if (req->status.error == SKUA_ERR_ACCESS)
            log_line("an operation reached for memory that is not attached to its window");
        if (!tracker->is_request)
            tracker->window->error = tracker->error;
    }
    free(piece);
    tracker_step(tracker);
}

int access_begin(struct access *access, const struct place *place, ompi_request_t **request)
{
    *access = (struct access){ .place = *place };
    if (!needs_tracker(place->window, request))
        return MPI_SUCCESS;
    int error = track(access);
    if (!error)
        access->tracker->is_request = request;
    return error;
}

static ompi_request_t *hand_out(struct tracker *tracker)
{
    ompi_request_t *request = &tracker->mpi;
    OBJ_RETAIN(request);
    OMPI_REQUEST_INIT(request, false);
    request->req_type = OMPI_REQUEST_WIN;
    request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_status = ompi_status_empty;
    request->req_free = free_request;
    request->req_mpi_object.win = tracker->window->win;
    return request;
}

int access_end(struct access *access, int error, ompi_request_t **request)
{
    struct tracker *tracker = access->tracker;
    if (likely(!tracker))
        return error;
    skua_ep_lock(pml.ep);
    if (error) {
        tracker->error = error;
        tracker->is_request = false;
    } else if (request) {
        *request = hand_out(tracker);
    }
    tracker_step(tracker);
    skua_ep_unlock(pml.ep);
    return error;
}

int access_source(struct access *access, struct layout local, size_t size, char **bytes)
{
    *bytes = layout_start(&local);
    if (layout_is_contiguous(&local))
        return MPI_SUCCESS;
    if (track(access) || !(*bytes = access->tracker->source = malloc(size)))
        return MPI_ERR_NO_MEM;
    return layout_pack(&local, *bytes, size);
}

int access_sink(struct access *access, struct layout local, size_t size, char **bytes)
{
    *bytes = layout_start(&local);
    if (layout_is_contiguous(&local))
        return MPI_SUCCESS;
    if (track(access) || !(*bytes = access->tracker->sink = malloc(size)))
        return MPI_ERR_NO_MEM;
    access->tracker->sink_size = size;
    access->tracker->unpacker = packer_new(local, false);
    return access->tracker->unpacker ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

/* ---- Engine operations. Small ones that fetch nothing are unhurried: sent early, they would not
 * shorten the round trip of their flush. ---- */

/* Leaves *req nullptr for an access that is not tracked. */
INLINE skua_err prepare(struct access *access, bool borrows, skua_remote *at, skua_req **req)
{
    struct window *window = access->place.window;
    struct target *target = access->place.target;
    at->peer = target->peer;
    at->key = target->card.key;
    at->offset += target->card.start;
    window_use_engine(window, target);
    if (borrows || access->tracker) {
        atomic_store_explicit(&window->has_borrowed, true, memory_order_relaxed);
        atomic_store_explicit(&target->has_borrowed, true, memory_order_relaxed);
    }
    unsigned unflushed = atomic_load_explicit(&target->unflushed, memory_order_relaxed) + 1;
    atomic_store_explicit(&target->unflushed, unflushed % MOST_UNFLUSHED, memory_order_relaxed);
    skua_err err =
        unlikely(unflushed == MOST_UNFLUSHED) ? skua_rma_flush(pml.ep, at->peer, SKUA_FOREVER) : 0;
    if (err || likely(!access->tracker))
        return err;
    struct piece *piece = malloc(sizeof *piece);
    if (!piece)
        return fail(SKUA_ERR_MEMORY, "no memory for an operation on a window");
    piece->tracker = access->tracker;
    *req = &piece->req;
    skua_ep_lock(pml.ep);
    access->tracker->pending++;
    skua_ep_unlock(pml.ep);
    return SKUA_OK;
}

static COLD int abandon(skua_req *req, skua_err err)
{
    int error = pml_failure(err);
    if (req) {
        req->status.error = SKUA_OK;
        skua_ep_lock(pml.ep);
        on_piece_done(req);
        skua_ep_unlock(pml.ep);
    }
    return error;
}

INLINE int start_rma(struct access *access, skua_rma *rma, bool borrows,
                     skua_err (*start)(const skua_rma *, skua_req *))
{
    skua_req *req = nullptr;
    skua_err err = prepare(access, borrows, &rma->at, &req);
    rma->done = req ? on_piece_done : nullptr;
    rma->unhurried = !borrows && !req;
    if (!err)
        err = start(rma, req);
    return unlikely(err) ? abandon(req, err) : MPI_SUCCESS;
}

int access_put(struct access *access, skua_rma *put)
{
    return start_rma(access, put, put->length * put->blocks > SKUA_RMA_COPIED, skua_iput);
}

int access_get(struct access *access, skua_rma *get)
{
    return start_rma(access, get, true, skua_iget);
}

int access_atomic(struct access *access, skua_atomic_op *atomic, size_t size)
{
    skua_req *req = nullptr;
    bool borrows = atomic->fetched || size > SKUA_RMA_COPIED;
    skua_err err = prepare(access, borrows, &atomic->at, &req);
    atomic->done = req ? on_piece_done : nullptr;
    atomic->unhurried = !borrows && !req;
    if (!err)
        err = skua_iatomic(atomic, req);
    return unlikely(err) ? abandon(req, err) : MPI_SUCCESS;
}
