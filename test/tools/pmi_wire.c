#include "job/pmi_wire.h"
#include "test/tools/unit.h"
#include <sys/socket.h>
#include <unistd.h>

static void lines_are_whole_however_they_are_cut(void **state UNUSED)
{
    static const char text[] = "cmd=put  keyx=1 key=a=b value=c\\ d\ncmd=next end=\\\n";
    for (size_t cut = 0; cut < sizeof text - 1; cut++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        struct pmi_stream stream = { .fd = ends[0] };
        struct pmi_line line;
        assert_int_equal(write(ends[1], text, cut), cut);
        skua_err early = pmi_receive(&stream, &line);
        assert_int_equal(early, memchr(text, '\n', cut) ? SKUA_OK : SKUA_AGAIN);
        assert_int_equal(write(ends[1], text + cut, strlen(text + cut)), strlen(text + cut));
        close(ends[1]);
        if (early)
            assert_ok(pmi_receive(&stream, &line));

        assert_string_equal(pmi_field(&line, "cmd"), "put");
        assert_string_equal(pmi_field(&line, "key"), "a=b");
        assert_string_equal(pmi_field(&line, "value"), "c\\ d");
        assert_string_equal(pmi_field(&line, "d"), "");
        assert_ok(pmi_receive(&stream, &line));
        assert_string_equal(pmi_field(&line, "end"), "\\");
        assert_string_equal(pmi_field(&line, "key"), "");
        assert_int_equal(pmi_receive(&stream, &line), SKUA_ERR_CLOSED);
        assert_int_equal(pmi_send(&stream, "cmd=late"), SKUA_ERR_CLOSED);
        close(ends[0]);
    }
}

static void one_host_is_told_from_many(void **state UNUSED)
{
    static const char *const one[] = { "(vector,(0,1,1))", "(vector,(0,1,128),(0,1,3))",
                                       "(vector,0,0)", "(vector,[0,(0,1,2)]x12)" };
    static const char *const others[] = { "",
                                          "unavailable",
                                          "(vector,(0,2,1))",
                                          "(vector,(0,10,1))",
                                          "(vector,(0,1,4),(1,1,4))",
                                          "(vector,0,10)",
                                          "(vector,[0,1]x2)" };
    for (size_t i = 0; i < COUNT_OF(one); i++)
        assert_true(pmi_maps_one_host(one[i]));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(pmi_maps_one_host(others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_whole_however_they_are_cut),
        cmocka_unit_test(one_host_is_told_from_many),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
