/* Puts and gets: copies where the target is mapped, and otherwise the engine's. */
#include "adapters/ompi/osc/access.h"

struct move {
    enum direction direction;
    char *bytes;
};

static int move_run(struct access *access, const struct run *run, void *context)
{
    const struct move *move = context;
    skua_rma rma = {
        .at.offset = run->offset,
        .local = move->bytes + run->position,
        .length = run->length,
        .blocks = run->blocks,
        .local_stride = (ptrdiff_t)run->length,
        .remote_stride = run->stride,
    };
    return move->direction == PUT ? access_put(access, &rma) : access_get(access, &rma);
}

static int move_by_engine(const struct place *place, enum direction direction, struct layout local,
                          size_t size, ompi_request_t **request)
{
    struct access access;
    struct move move = { .direction = direction };
    int error = access_begin(&access, place, request);
    if (!error)
        error = (direction == PUT ? access_source : access_sink)(&access, local, size, &move.bytes);
    if (!error)
        error = access_each_run(&access, size, move_run, &move);
    return access_end(&access, error, request);
}

int transfer(const struct place *place, enum direction direction, struct layout local,
             ompi_request_t **request)
{
    struct layout remote = place_mapped(place);
    const struct layout *from = direction == PUT ? &local : &remote;
    const struct layout *to = direction == PUT ? &remote : &local;
    size_t size = layout_size(from);
    if (size > layout_size(to))
        return refuse(MPI_ERR_TRUNCATE, "%zu bytes do not fit into %zu", size, layout_size(to));
    if (size && !place->target->data)
        return move_by_engine(place, direction, local, size, request);
    if (request)
        *request = &pml.sent;
    return layout_copy(to, from);
}

static OUTLINE int move_in_general(enum direction direction, void *origin, int origin_count,
                                   ompi_datatype_t *origin_type, int rank, ptrdiff_t disp,
                                   int count, ompi_datatype_t *type, ompi_win_t *win,
                                   ompi_request_t **request)
{
    struct place place;
    struct layout local = { origin, (size_t)origin_count, origin_type };
    int error = place_find(&place, win, rank, disp, count, type);
    return error ? error : transfer(&place, direction, local, request);
}

static OUTLINE FLATTEN int move_untracked(enum direction direction, struct window *window,
                                          struct target *target, void *origin, size_t offset,
                                          size_t size)
{
    struct access access = { .place = { .window = window, .target = target } };
    return move_run(&access, &(struct run){ offset, .length = size, .blocks = 1 },
                    &(struct move){ direction, origin });
}

/* Takes short cuts for arrays of one plain type. */
INLINE int move(enum direction direction, void *origin, int origin_count,
                ompi_datatype_t *origin_type, int rank, ptrdiff_t disp, int count,
                ompi_datatype_t *type, ompi_win_t *win, ompi_request_t **request)
{
    struct window *window = window_of(win);
    struct target *target = &window->targets[rank];
    size_t size = (size_t)count * type->super.size, offset;
    if (likely(origin_type == type && origin_count == count && is_plain(type) &&
               place_is_clear(window, target, disp, size, &offset))) {
        char *data = target->data;
        if (likely(data)) {
            if (request)
                *request = &pml.sent;
            move_bytes(direction == PUT ? data + offset : origin,
                       direction == PUT ? origin : data + offset, size);
            return MPI_SUCCESS;
        }
        if (size && !needs_tracker(window, request))
            return move_untracked(direction, window, target, origin, offset, size);
    }
    return move_in_general(direction, origin, origin_count, origin_type, rank, disp, count, type,
                           win, request);
}

int window_put(const void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
               ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win)
{
    return move(PUT, (void *)origin, origin_count, origin_type, rank, disp, count, type, win,
                nullptr);
}

int window_get(void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
               ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win)
{
    return move(GET, origin, origin_count, origin_type, rank, disp, count, type, win, nullptr);
}

int window_rput(const void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
                ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win,
                ompi_request_t **request)
{
    return move(PUT, (void *)origin, origin_count, origin_type, rank, disp, count, type, win,
                request);
}

int window_rget(void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
                ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_win_t *win,
                ompi_request_t **request)
{
    return move(GET, origin, origin_count, origin_type, rank, disp, count, type, win, request);
}
