/* Accumulates, each of which goes one of two ways:
 *
 * - as the engine's atomics, which need no round trip and exclude nobody;
 * - under the target's guard, with Open MPI's own reductions. That is for elements that the engine
 *   cannot change, and for windows that all ranks map, where it takes one locked instruction
 *   however many elements there are.
 *
 * The way depends only on the window and on an element's type and address. So all operations on one
 * element go the same way, and are atomic and ordered with each other. */
#include "adapters/ompi/osc/access.h"
#include <assert.h>

struct update {
    ompi_op_t *op;
    const void *compare;    /* Makes MPI_REPLACE a compare-and-swap. */
    ompi_datatype_t *basic; /* The type of every element, or nullptr if they differ. */
    struct layout origin;   /* Empty for MPI_NO_OP. */
    struct layout result;   /* Empty if nothing is fetched. */
    size_t size;            /* Of the elements that take part. */
};

static const struct layout NOTHING = { .type = MPI_BYTE };

/* Open MPI's index into an operation's functions, or -1. */
INLINE int kind_of(const ompi_datatype_t *basic)
{
    return basic && basic->id < OMPI_DATATYPE_MAX_PREDEFINED ? ompi_op_ddt_map[basic->id] : -1;
}

/* Open MPI 4.1.4's reductions have the signs of these two wrong. */
INLINE ompi_datatype_t *with_true_sign(ompi_datatype_t *basic)
{
    static_assert(sizeof(long) == sizeof(uint64_t) && sizeof(MPI_Offset) == sizeof(int64_t),
                  "each stands for a type of its own width");
    return basic == MPI_UNSIGNED_LONG ? MPI_UINT64_T : basic == MPI_OFFSET ? MPI_INT64_T : basic;
}

INLINE bool is_reduction(const ompi_op_t *op)
{
    return op != MPI_REPLACE && op != MPI_NO_OP;
}

INLINE bool is_defined(const ompi_op_t *op, const ompi_datatype_t *basic)
{
    return op &&
           (!is_reduction(op) || (op->o_flags & OMPI_OP_FLAGS_INTRINSIC && kind_of(basic) >= 0 &&
                                  op->o_func.intrinsic.fns[kind_of(basic)]));
}

/* ---- Under the guard ---- */

/* The commonest update of all, a counter's, needs no call. */
INLINE bool add_word(const void *operand, void *element, const ompi_datatype_t *basic)
{
    uint64_t sum, addend;
    if (basic->super.size != sizeof sum ||
        (basic->super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE) != OMPI_DATATYPE_FLAG_DATA_INT)
        return false;
    memcpy(&sum, element, sizeof sum);
    memcpy(&addend, operand, sizeof addend);
    sum += addend;
    memcpy(element, &sum, sizeof sum);
    return true;
}

INLINE void reduce(ompi_op_t *op, const void *operands, void *elements, size_t count,
                   ompi_datatype_t *basic)
{
    if (op == MPI_SUM && count == 1 && add_word(operands, elements, basic))
        return;
    if (op != MPI_SUM || basic->super.size > sizeof(short)) {
        ompi_op_reduce(op, (void *)operands, elements, count, with_true_sign(basic));
        return;
    }
    /* Open MPI 4.1's vector sums of 8 and 16 bits saturate, except in the form with 3 buffers. */
    for (size_t step, at = 0; count; count -= step, at += step * basic->super.size) {
        step = min_size(count, INT_MAX);
        ompi_3buff_op_reduce(op, (char *)operands + at, (char *)elements + at,
                             (char *)elements + at, (int)step, basic);
    }
}

/* On arrays of the basic type. */
INLINE void apply(const struct update *update, const void *operands, void *elements, size_t count)
{
    if (is_reduction(update->op))
        reduce(update->op, operands, elements, count, update->basic);
    else if (update->op == MPI_REPLACE &&
             (!update->compare || memcmp(elements, update->compare, update->size) == 0))
        move_bytes(elements, operands, update->size);
}

static int transfer_now(const struct place *place, enum direction direction, struct layout local)
{
    ompi_request_t *request;
    int error = transfer(place, direction, local, &request);
    return error ? error : request_finish(request, MPI_STATUS_IGNORE);
}

static bool is_array_of(const struct layout *layout, const ompi_datatype_t *basic)
{
    return layout->type == basic || (is_plain(basic) && layout_is_contiguous(layout));
}

static struct layout new_array(size_t size, ompi_datatype_t *basic)
{
    size_t count = size / basic->super.size;
    return (struct layout){ malloc(count * (size_t)(basic->super.ub - basic->super.lb)), count,
                            basic };
}

static int apply_to_place(const struct place *place, const struct update *update,
                          const void *operands)
{
    size_t count = update->size / update->basic->super.size;
    struct layout mapped = place_mapped(place);
    if (place->target->data && is_array_of(&mapped, update->basic)) {
        int error = layout_size(&update->result) ? layout_copy(&update->result, &mapped) : 0;
        if (!error)
            apply(update, operands, layout_start(&mapped), count);
        return error;
    }
    struct layout copy = new_array(layout_size(&place->layout), update->basic);
    int error = copy.buffer ? transfer_now(place, GET, copy) : MPI_ERR_NO_MEM;
    if (!error && layout_size(&update->result))
        error = layout_copy(&update->result, &copy);
    if (!error) {
        apply(update, operands, copy.buffer, count);
        copy.count = count;
        error = transfer_now(place, PUT, copy);
    }
    free(copy.buffer);
    return error;
}

static int compute(const struct place *place, const struct update *update)
{
    if (is_array_of(&update->origin, update->basic))
        return apply_to_place(place, update, layout_start(&update->origin));
    struct layout operands = new_array(update->size, update->basic);
    int error = operands.buffer ? layout_copy(&operands, &update->origin) : MPI_ERR_NO_MEM;
    if (!error)
        error = apply_to_place(place, update, operands.buffer);
    free(operands.buffer);
    return error;
}

static int exchange(const struct place *place, const struct update *update)
{
    int error = layout_size(&update->result) ? transfer_now(place, GET, update->result) : 0;
    return error ? error : transfer_now(place, PUT, update->origin);
}

static int update_guarded(const struct place *place, const struct update *update)
{
    int error = guard_take(place->window, place->target);
    if (error)
        return error;
    error = is_reduction(update->op) || update->compare ? compute(place, update)
                                                        : exchange(place, update);
    return first_error(error, guard_drop(place->target));
}

/* ---- As atomics ---- */

static bool type_for_engine(ompi_datatype_t *basic, skua_type *type)
{
    static const skua_type
        integers[] = { [1] = SKUA_INT8, [2] = SKUA_INT16, [4] = SKUA_INT32, [8] = SKUA_INT64 },
        naturals[] = { [1] = SKUA_UINT8, [2] = SKUA_UINT16, [4] = SKUA_UINT32, [8] = SKUA_UINT64 };
    if (!basic || basic->super.size > sizeof(uint64_t))
        return false;
    size_t size = basic->super.size;
    switch (kind_of(with_true_sign(basic))) {
    case OMPI_OP_BASE_TYPE_INT8_T:
    case OMPI_OP_BASE_TYPE_INT16_T:
    case OMPI_OP_BASE_TYPE_INT32_T:
    case OMPI_OP_BASE_TYPE_INT64_T:
    case OMPI_OP_BASE_TYPE_LONG:
    case OMPI_OP_BASE_TYPE_INTEGER:
        *type = integers[size];
        return true;
    case OMPI_OP_BASE_TYPE_UINT8_T:
    case OMPI_OP_BASE_TYPE_UINT16_T:
    case OMPI_OP_BASE_TYPE_UINT32_T:
    case OMPI_OP_BASE_TYPE_UINT64_T:
    case OMPI_OP_BASE_TYPE_BYTE:
    case OMPI_OP_BASE_TYPE_BOOL:
    case OMPI_OP_BASE_TYPE_LOGICAL:
        *type = naturals[size];
        return true;
    case OMPI_OP_BASE_TYPE_FLOAT:
    case OMPI_OP_BASE_TYPE_DOUBLE:
    case OMPI_OP_BASE_TYPE_REAL:
    case OMPI_OP_BASE_TYPE_DOUBLE_PRECISION:
        *type = size == sizeof(float) ? SKUA_FLOAT : SKUA_DOUBLE;
        return true;
    default:
        return false;
    }
}

/* MPI_MINLOC and MPI_MAXLOC take only types that the engine does not. */
static const skua_op ops_for_engine[OMPI_OP_BASE_FORTRAN_OP_MAX] = {
    [OMPI_OP_BASE_FORTRAN_MAX] = SKUA_OP_MAX,
    [OMPI_OP_BASE_FORTRAN_MIN] = SKUA_OP_MIN,
    [OMPI_OP_BASE_FORTRAN_SUM] = SKUA_OP_ADD,
    [OMPI_OP_BASE_FORTRAN_PROD] = SKUA_OP_MULTIPLY,
    [OMPI_OP_BASE_FORTRAN_LAND] = SKUA_OP_LOGICAL_AND,
    [OMPI_OP_BASE_FORTRAN_BAND] = SKUA_OP_AND,
    [OMPI_OP_BASE_FORTRAN_LOR] = SKUA_OP_LOGICAL_OR,
    [OMPI_OP_BASE_FORTRAN_BOR] = SKUA_OP_OR,
    [OMPI_OP_BASE_FORTRAN_LXOR] = SKUA_OP_LOGICAL_XOR,
    [OMPI_OP_BASE_FORTRAN_BXOR] = SKUA_OP_XOR,
    [OMPI_OP_BASE_FORTRAN_REPLACE] = SKUA_OP_SWAP,
    [OMPI_OP_BASE_FORTRAN_NO_OP] = SKUA_OP_READ,
};

struct atomics {
    const struct update *update;
    skua_type type;
    char *operands, *fetched; /* Packed, or nullptr. */
};

static int update_block(struct access *access, const struct atomics *atomics, uint64_t offset,
                        size_t position, size_t length)
{
    const struct update *update = atomics->update;
    size_t width = update->basic->super.size, count = length >> __builtin_ctzl(width);
    char *operands = atomics->operands ? atomics->operands + position : nullptr;
    char *fetched = atomics->fetched ? atomics->fetched + position : nullptr;
    if (unlikely((access->place.target->card.address + offset) & (width - 1))) {
        struct place place = access->place;
        struct update part = *update;
        place.layout = (struct layout){ (void *)offset, count, update->basic };
        part.origin = (struct layout){ operands, operands ? count : 0, update->basic };
        part.result = (struct layout){ fetched, fetched ? count : 0, update->basic };
        part.size = length;
        return update_guarded(&place, &part);
    }
    skua_atomic_op atomic = {
        .at.offset = offset,
        .type = atomics->type,
        .op = update->compare ? SKUA_OP_COMPARE_SWAP : ops_for_engine[update->op->o_f_to_c_index],
        .count = count,
        .operand = operands,
        .compare = update->compare,
        .fetched = fetched,
    };
    return access_atomic(access, &atomic, length);
}

static int update_run(struct access *access, const struct run *run, void *atomics)
{
    int error = MPI_SUCCESS;
    for (size_t i = 0; i < run->blocks && !error; i++)
        error = update_block(access, atomics, run->offset + i * (uint64_t)run->stride,
                             run->position + i * run->length, run->length);
    return error;
}

static int update_atomically(const struct place *place, const struct update *update, skua_type type,
                             ompi_request_t **request)
{
    struct access access;
    struct atomics atomics = { .update = update, .type = type };
    int error = access_begin(&access, place, request);
    if (!error && layout_size(&update->origin))
        error = access_source(&access, update->origin, update->size, &atomics.operands);
    if (!error && layout_size(&update->result))
        error = access_sink(&access, update->result, update->size, &atomics.fetched);
    if (!error)
        error = access_each_run(&access, update->size, update_run, &atomics);
    return access_end(&access, error, request);
}

/* ---- Choosing the way ---- */

static int check(const struct place *place, const struct update *update, bool fetches)
{
    size_t room = layout_size(&place->layout);
    if (!is_defined(update->op, update->basic))
        return refuse(MPI_ERR_OP, "the operation is not defined for this datatype");
    if (update->size > room || (fetches && room > layout_size(&update->result)))
        return refuse(MPI_ERR_TRUNCATE, "an accumulate's data do not fit where they are to go");
    if (fetches && update->size < room)
        return refuse(MPI_ERR_COUNT,
                      "an accumulate that fetches needs an operand for each element");
    if (update->compare && (update->basic != place->layout.type || !is_plain(update->basic)))
        return refuse(MPI_ERR_TYPE, "MPI_Compare_and_swap needs a basic datatype");
    return MPI_SUCCESS;
}

static OUTLINE int update_in_general(struct update update, bool fetches, int rank, ptrdiff_t disp,
                                     int count, ompi_datatype_t *type, ompi_win_t *win,
                                     ompi_request_t **request)
{
    struct place place;
    int error = place_find(&place, win, rank, disp, count, type);
    if (error)
        return error;
    update.basic = is_plain(type) ? type : ompi_datatype_get_single_predefined_type_from_args(type);
    if (update.op == MPI_NO_OP)
        update.origin = NOTHING;
    update.size = layout_size(update.op == MPI_NO_OP ? &place.layout : &update.origin);
    error = check(&place, &update, fetches);
    if (error)
        return error;
    skua_type engine_type;
    if (update.size && !place.window->all_near && type_for_engine(update.basic, &engine_type))
        return update_atomically(&place, &update, engine_type, request);
    if (request)
        *request = &pml.sent;
    return update.size ? update_guarded(&place, &update) : MPI_SUCCESS;
}

INLINE bool is_like(const struct layout *layout, int count, const ompi_datatype_t *type)
{
    return layout->type == type && layout->count == (size_t)count;
}

/* A copy, field by field, so that the original need not live in memory. */
INLINE struct update spill(const struct update *update)
{
    const struct layout *origin = &update->origin, *result = &update->result;
    return (struct update){ update->op, update->compare,
                            .origin = { origin->buffer, origin->count, origin->type },
                            .result = { result->buffer, result->count, result->type } };
}

/* Does it here for arrays of one plain type in a window that all ranks map. */
INLINE int accumulate(struct update update, bool fetches, int rank, ptrdiff_t disp, int count,
                      ompi_datatype_t *type, ompi_win_t *win, ompi_request_t **request)
{
    struct window *window = window_of(win);
    struct target *target = &window->targets[rank];
    size_t offset;
    update.basic = type;
    update.size = (size_t)count * type->super.size;
    if (unlikely(!window->all_near || !target->data || !is_plain(type) || !count ||
                 (update.op != MPI_NO_OP && !is_like(&update.origin, count, type)) ||
                 (fetches && !is_like(&update.result, count, type)) ||
                 !is_defined(update.op, type) ||
                 !place_is_clear(window, target, disp, update.size, &offset)))
        return update_in_general(spill(&update), fetches, rank, disp, count, type, win, request);
    if (request)
        *request = &pml.sent;
    char *elements = target->data + offset;
    int error = guard_take(window, target);
    if (unlikely(error))
        return error;
    if (fetches)
        move_bytes(update.result.buffer, elements, update.size);
    apply(&update, update.origin.buffer, elements, (size_t)count);
    return guard_drop(target);
}

#define LAYOUT(name) { (void *)(name), (size_t)name##_count, name##_type }

int window_raccumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type, int rank,
                       ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_op_t *op,
                       ompi_win_t *win, ompi_request_t **request)
{
    struct update update = { op, .origin = LAYOUT(origin), .result = NOTHING };
    return accumulate(update, false, rank, disp, count, type, win, request);
}

FLATTEN int window_accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                              int rank, ptrdiff_t disp, int count, ompi_datatype_t *type,
                              ompi_op_t *op, ompi_win_t *win)
{
    return window_raccumulate(origin, origin_count, origin_type, rank, disp, count, type, op, win,
                              nullptr);
}

int window_rget_accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                           void *result, int result_count, ompi_datatype_t *result_type, int rank,
                           ptrdiff_t disp, int count, ompi_datatype_t *type, ompi_op_t *op,
                           ompi_win_t *win, ompi_request_t **request)
{
    struct update update = { op, .origin = LAYOUT(origin), .result = LAYOUT(result) };
    return accumulate(update, true, rank, disp, count, type, win, request);
}

FLATTEN int window_get_accumulate(const void *origin, int origin_count,
                                  ompi_datatype_t *origin_type, void *result, int result_count,
                                  ompi_datatype_t *result_type, int rank, ptrdiff_t disp, int count,
                                  ompi_datatype_t *type, ompi_op_t *op, ompi_win_t *win)
{
    return window_rget_accumulate(origin, origin_count, origin_type, result, result_count,
                                  result_type, rank, disp, count, type, op, win, nullptr);
}

FLATTEN int window_fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int rank,
                                ptrdiff_t disp, ompi_op_t *op, ompi_win_t *win)
{
    return window_get_accumulate(origin, 1, type, result, 1, type, rank, disp, 1, type, op, win);
}

FLATTEN int window_compare_and_swap(const void *origin, const void *compare, void *result,
                                    ompi_datatype_t *type, int rank, ptrdiff_t disp,
                                    ompi_win_t *win)
{
    /* MPI lets the result go into the buffer of the comparison, and it is fetched first. */
    char expected[sizeof(long double _Complex)];
    if (compare == result && type->super.size <= sizeof expected) {
        move_bytes(expected, compare, type->super.size);
        compare = expected;
    }
    struct update update = { MPI_REPLACE, compare, .origin = { (void *)origin, 1, type },
                             .result = { result, 1, type } };
    return accumulate(update, true, rank, disp, 1, type, win, nullptr);
}
