/* The log: its escaping, its limits on repeats, and a reader that stalls. */
#include "common/buf.h"
#include "common/log.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STAMP_SIZE (sizeof "2026-01-31T23:59:59.999Z " - 1)

static int real_stderr, pipe_ends[2];
static struct buf output;

static void capture(enum log_format format)
{
    log_configure(LOG_LEVEL_INFO, format);
    output.len = 0;
    assert_int_equal(pipe(pipe_ends), 0);
    fcntl(pipe_ends[0], F_SETFL, O_NONBLOCK);
    real_stderr = dup(STDERR_FILENO);
    dup2(pipe_ends[1], STDERR_FILENO);
}

static void take_output(void)
{
    for (ssize_t got; (got = read(pipe_ends[0], buf_reserve(&output, MIB), MIB)) > 0; log_tick())
        output.len += (size_t)got;
}

static const char *captured(void)
{
    take_output();
    log_flush();
    take_output();
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    return buf_text(&output);
}

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0, length = strlen(part);
    for (; *text; text++)
        count += *text == *part && strncmp(text, part, length) == 0;
    return count;
}

static void text_cannot_forge_a_line(UNUSED void **state)
{
    capture(LOG_FORMAT_TEXT);
    log_debug("below the level");
    log_warning("%s", "a\nb\r\033[2J \xff\xc0\x80\xed\xa0\x80 \xc2\x85\u2028 \u00e4\U0001F600\xe2");
    assert_string_equal(captured() + STAMP_SIZE,
                        "warning a\\nb\\u000d\\u001b[2J \\xff\\xc0\\x80\\xed\\xa0\\x80 "
                        "\\u0085\\u2028 \u00e4\U0001F600\\xe2\n");
}

static void every_json_line_parses(UNUSED void **state)
{
    char noise[3 * PIPE_BUF] = "";
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        size_t length = (size_t)rand_r(&seed) % sizeof noise;
        for (size_t i = 0; i < length; i++)
            noise[i] = (char)(1 + rand_r(&seed) % 255);
        noise[length] = '\0';
        capture(LOG_FORMAT_JSON);
        log_error("\"\\\n%s", noise);
        json_t *line = json_loads(captured(), 0, NULL);
        assert_non_null(line);
        assert_in_range(output.len, 1, PIPE_BUF);
        assert_string_equal(json_string_value(json_object_get(line, "level")), "error");
        assert_memory_equal(json_string_value(json_object_get(line, "message")), "\"\\\n", 3);
        json_decref(line);
    }
}

static void repeats_are_counted_and_distinct_lines_kept(UNUSED void **state)
{
    capture(LOG_FORMAT_TEXT);
    for (int i = 0; i < 100; i++)
        log_info("the same");
    for (int i = 0; i < 2000; i++)
        log_info("replica %d", i);
    const char *text = captured();
    assert_int_equal(occurrences(text, "info the same\n"), 20);
    assert_int_equal(occurrences(text, "info left out 80 more like this: the same\n"), 1);
    assert_int_equal(occurrences(text, "info replica "), 2000);
}

static void a_flood_of_one_kind_hides_no_other(UNUSED void **state)
{
    capture(LOG_FORMAT_TEXT);
    for (int i = 0; i < 6000; i++)
        log_info("port %d", i);
    log_error("the disk is full");
    const char *text = captured();
    assert_int_equal(occurrences(text, "left out 1000 more like this: port 5000\n"), 1);
    assert_int_equal(occurrences(text, "error the disk is full\n"), 1);
}

static void *write_wide_lines(void *name)
{
    for (int i = 0; i < 500; i++)
        log_info("<%s %1000d>", (const char *)name, i);
    return NULL;
}

static void a_stalled_reader_blocks_nobody(UNUSED void **state)
{
    uint64_t before = log_lines_left_out();
    capture(LOG_FORMAT_TEXT);
    pthread_t other;
    pthread_create(&other, NULL, write_wide_lines, "other");
    write_wide_lines("main");
    pthread_join(other, NULL);
    take_output();
    log_info("back again");
    const char *text = captured();

    uint64_t dropped = log_lines_left_out() - before;
    assert_in_range(dropped, 1, 999);
    assert_int_equal(occurrences(text, ">\n"), 1000 - dropped);
    const char *notice = strstr(text, "warning left out ");
    assert_non_null(notice);
    assert_int_equal(strtoul(notice + strlen("warning left out "), NULL, 10), dropped);
    assert_non_null(strstr(notice, "info back again\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_cannot_forge_a_line),
        cmocka_unit_test(every_json_line_parses),
        cmocka_unit_test(repeats_are_counted_and_distinct_lines_kept),
        cmocka_unit_test(a_flood_of_one_kind_hides_no_other),
        cmocka_unit_test(a_stalled_reader_blocks_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
