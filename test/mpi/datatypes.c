/* Derived datatypes. MPI_Pack and MPI_Unpack say what should arrive. */
#include "test/mpi/suite.h"

enum shape { PLAIN, SHIFTED, STRIDED, BACKWARDS, PADDED, SCATTERED, SHAPES };

/* Every shape holds this many shorts, which is no multiple of anything that a transport likes. */
enum { SHORTS = 21, ELEMENT = SHORTS * sizeof(short), MAX_EXTENT = 160 };

static MPI_Datatype make_type(enum shape shape)
{
    MPI_Datatype type, inner;
    switch (shape) {
    case SHIFTED:
        MPI_Type_indexed(1, (int[]){ SHORTS }, (int[]){ 5 }, MPI_SHORT, &type);
        break;
    case STRIDED:
        MPI_Type_vector(SHORTS, 1, 3, MPI_SHORT, &type);
        break;
    case BACKWARDS:
        MPI_Type_indexed(3, (int[]){ 7, 7, 7 }, (int[]){ 14, 7, 0 }, MPI_SHORT, &type);
        break;
    case PADDED:
        MPI_Type_contiguous(SHORTS, MPI_SHORT, &inner);
        MPI_Type_create_resized(inner, 0, ELEMENT + 6, &type);
        MPI_Type_free(&inner);
        break;
    case SCATTERED:
        MPI_Type_indexed(4, (int[]){ 1, 13, 0, 7 }, (int[]){ 40, 2, 20, 23 }, MPI_SHORT, &type);
        break;
    default:
        MPI_Type_contiguous(SHORTS, MPI_SHORT, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

struct typed {
    MPI_Datatype type;
    int count;
    size_t span;
    void *bytes;
};

/* The first filled elements hold the stamp's bytes, and all else is zero. */
static struct typed typed_make(enum shape shape, int count, int filled, int stamp)
{
    struct typed typed = { make_type(shape), count, (size_t)(count + 1) * MAX_EXTENT, nullptr };
    typed.bytes = blank(typed.span);
    void *packed = stamped((size_t)filled * ELEMENT, stamp);
    MPI_Unpack(packed, filled * ELEMENT, &(int){}, typed.bytes, filled, typed.type, comm);
    free(packed);
    return typed;
}

static void typed_free(struct typed *typed)
{
    if (typed->type != MPI_DATATYPE_NULL)
        MPI_Type_free(&typed->type);
    free(typed->bytes);
}

static void typed_consume(struct typed *in, enum shape shape, int filled)
{
    struct typed expected = typed_make(shape, in->count, filled, previous);
    assert_int_equal(memcmp(in->bytes, expected.bytes, in->span), 0);
    typed_free(&expected);
    typed_free(in);
}

/* The types are freed while the requests are active, which MPI allows. */
static void pass_typed(enum shape from, int count, enum shape to, int room)
{
    struct typed out = typed_make(from, count, count, rank), in = typed_make(to, room, 0, 0);
    MPI_Request send, recv;
    MPI_Status status;
    MPI_Isend(out.bytes, count, out.type, next, 0, comm, &send);
    if ((from + to) % 2)
        MPI_Probe(previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Irecv(in.bytes, room, in.type, previous, 0, comm, &recv);
    MPI_Type_free(&out.type);
    MPI_Type_free(&in.type);
    assert_class(MPI_Wait(&recv, &status), room < count ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    if (room >= count)
        assert_status(&status, previous, 0, count * ELEMENT);
    assert_int_equal(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    typed_consume(&in, to, room < count ? room : count);
    typed_free(&out);
}

static const int counts[] = { 0, 1, 3, 101, 2003, 20011 };

TEST(datatypes, every_shape_arrives_in_every_other)
{
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        for (enum shape from = 0; from < SHAPES; from++)
            for (enum shape to = 0; to < SHAPES; to++)
                pass_typed(from, counts[i], to, counts[i] + (int)(to % 2));
}

TEST(datatypes, large_shapes_arrive)
{
    pass_typed(STRIDED, 200003, SCATTERED, 200003);
    pass_typed(PLAIN, 200003, BACKWARDS, 200003);
    pass_typed(PADDED, 200003, PLAIN, 200003);
}

TEST(datatypes, truncation_fills_the_buffer_and_no_more)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (size_t i = 1; i < COUNT_OF(counts); i++)
        for (enum shape shape = 1; shape < SHAPES; shape++)
            pass_typed((shape + i) % SHAPES, counts[i], shape, counts[i] / 2);
}

TEST(datatypes, persistent_buffered_and_matched_calls_take_shapes)
{
    int room = 2 * (counts[COUNT_OF(counts) - 1] * ELEMENT + MPI_BSEND_OVERHEAD);
    void *buffer = blank((size_t)room);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int count = counts[i];
        struct typed out = typed_make(SCATTERED, count, count, rank);
        struct typed in = typed_make(STRIDED, count, 0, 0);
        MPI_Request requests[2];
        MPI_Send_init(out.bytes, count, out.type, next, 0, comm, &requests[0]);
        MPI_Recv_init(in.bytes, count, in.type, previous, 0, comm, &requests[1]);
        for (int round = 0; round < 2; round++) {
            memset(in.bytes, 0, in.span);
            MPI_Startall(2, requests);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        typed_consume(&in, STRIDED, count);

        MPI_Message message;
        in = typed_make(BACKWARDS, count, 0, 0);
        MPI_Buffer_attach(buffer, room);
        MPI_Bsend(out.bytes, count, out.type, next, 1, comm);
        typed_free(&out);
        MPI_Mprobe(previous, 1, comm, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in.bytes, count, in.type, &message, MPI_STATUS_IGNORE);
        MPI_Buffer_detach(&buffer, &room);
        typed_consume(&in, BACKWARDS, count);
    }
    free(buffer);
}

/* Column 1 of a matrix with 3 columns, which goes from its last row up and arrives in column 2. */
TEST(datatypes, columns_of_every_width_arrive)
{
    enum { ROWS = 20011 };
    for (size_t width = 1; width <= 17; width++) {
        size_t row = 3 * width;
        char *out = stamped(ROWS * row, rank), *sent = stamped(ROWS * row, previous);
        char *in = blank(ROWS * row), *expected = blank(ROWS * row);
        for (size_t i = 0; i < ROWS; i++)
            memcpy(expected + i * row + 2 * width, sent + (ROWS - 1 - i) * row + width, width);
        MPI_Datatype upwards, cell, spaced;
        MPI_Type_vector(ROWS, (int)width, -(int)row, MPI_BYTE, &upwards);
        MPI_Type_indexed(1, &(int){ (int)width }, &(int){ 2 * (int)width }, MPI_BYTE, &cell);
        MPI_Type_create_resized(cell, 0, (MPI_Aint)row, &spaced);
        MPI_Type_commit(&upwards);
        MPI_Type_commit(&spaced);
        MPI_Sendrecv(out + (ROWS - 1) * row + width, 1, upwards, next, 0, in, ROWS, spaced,
                     previous, 0, comm, MPI_STATUS_IGNORE);
        assert_int_equal(memcmp(in, expected, ROWS * row), 0);
        MPI_Type_free(&upwards);
        MPI_Type_free(&cell);
        MPI_Type_free(&spaced);
        free(out), free(sent), free(in), free(expected);
    }
}

struct record {
    char letter;
    double weight;
    int number;
};

/* Fields of several widths at absolute addresses, so that pieces end inside a field. */
TEST(datatypes, records_travel_from_the_bottom_of_memory)
{
    enum { COUNT = 30011 };
    static struct record records[COUNT];
    MPI_Aint places[3];
    MPI_Get_address(&records[0].letter, &places[0]);
    MPI_Get_address(&records[0].weight, &places[1]);
    MPI_Get_address(&records[0].number, &places[2]);
    MPI_Datatype type, fields[] = { MPI_CHAR, MPI_DOUBLE, MPI_INT };
    MPI_Type_create_struct(3, (int[]){ 1, 1, 1 }, places, fields, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < COUNT; i++)
        records[i] = (struct record){ (char)(i % 100), i / 3.0 + rank, i * rank };
    MPI_Sendrecv_replace(MPI_BOTTOM, COUNT, type, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(records[i].letter, i % 100);
        assert_true(records[i].weight == i / 3.0 + previous);
        assert_int_equal(records[i].number, i * previous);
    }
    MPI_Type_free(&type);
}

TEST(datatypes, predefined_pairs_have_gaps)
{
    enum { COUNT = 5000 };
    static struct {
        short value;
        int index;
    } out[COUNT], in[COUNT];
    for (int count = 1; count <= COUNT; count *= 8) {
        for (int i = 0; i < count; i++)
            out[i].value = (short)(i + count), out[i].index = rank - i;
        MPI_Sendrecv(out, count, MPI_SHORT_INT, next, 0, in, count, MPI_SHORT_INT, previous, 0,
                     comm, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            assert_true(in[i].value == i + count && in[i].index == previous - i);
    }
}

TEST(datatypes, message_may_end_inside_an_element)
{
    short out[SHORTS + 2] = { [SHORTS + 1] = 77 };
    struct typed in = typed_make(STRIDED, 2, 0, 0);
    MPI_Status status;
    int count, elements;
    MPI_Sendrecv(out, SHORTS + 2, MPI_SHORT, next, 0, in.bytes, 2, in.type, previous, 0, comm,
                 &status);
    MPI_Get_count(&status, in.type, &count);
    MPI_Get_elements(&status, in.type, &elements);
    assert_int_equal(count, MPI_UNDEFINED);
    assert_int_equal(elements, SHORTS + 2);
    assert_int_equal(((short *)in.bytes)[3 * SHORTS - 2 + 3], 77);
    typed_free(&in);
}
