/* The parts of diffs and of SQL quoting that need no server. */
#include "common/client/sql_text.h"
#include "common/pattern.h"
#include "diff/record/options.h"
#include "diff/schedule.h"
#include "diff/servers/chunk.h"
#include "diff/servers/dialect.h"
#include "tests/unit/support/unit.h"

#include <stdio.h>

#define HOUR_MS INT64_C(3600000)

static void quoting_needs_no_escapes(void **state UNUSED)
{
    struct buf sql = {0};
    sql_put_name(&sql, "a`b\\");
    sql_put_string(&sql, "it's");
    sql_put_string(&sql, "\\'");
    sql_put_string(&sql, "");
    sql_put_string(&sql, "\xc3\xa9");
    assert_string_equal(buf_text(&sql),
                        "`a``b\\`'it''s'_utf8mb4 X'5C27'_utf8mb4 X''_utf8mb4 X'C3A9'");
    buf_free(&sql);

    uint64_t number;
    assert_true(sql_parse_uint("18446744073709551615", &number) && number == UINT64_MAX);
    static const char *const wrong[] = {NULL, "", "-1", " 1", "1.0", "18446744073709551616"};
    for (size_t i = 0; i < ARRAY_LEN(wrong); i++)
        assert_false(sql_parse_uint(wrong[i], &number));
}

static void patterns_know_only_the_star(void **state UNUSED)
{
    static const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {
        {"a.*", "a.t", true},      {"a.*", "ab.t", false}, {"*.t*x", "a.txyx", true},
        {"a._%?", "a.xyz", false}, {"a.\\*", "a.*", true}, {"a.\\*", "a.t", false},
        {"a\\", "a\\", true},      {"**", "", true},       {"a.t", "a.t2", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_int_equal(pattern_matches(cases[i].pattern, cases[i].text), cases[i].matches);

    assert_false(diff_pattern_selects("*.*", "mysql", "user"));
    assert_true(diff_pattern_selects("mysql.*", "mysql", "user"));
    assert_true(diff_pattern_selects("*.*", "mysql2", "user"));
}

static void options_survive_being_saved(void **state UNUSED)
{
    struct error err;
    struct diff_options given = diff_options_default(), loaded = diff_options_default();
    assert_true(diff_options_add_table(&given, "app.*", &err));
    assert_true(diff_options_set(&given, "EXCLUDE", "app.a\\,b , app.c ", &err));
    assert_true(diff_options_set(&given, "max_lag", "90s", &err));
    struct buf saved = {0};
    diff_options_encode(&given, &saved);

    struct reader in = reader_over(saved.data, saved.len);
    assert_true(diff_options_decode(&loaded, &in, &err));
    assert_int_equal(loaded.max_lag_ms, 90000);
    assert_true(diff_includes_table(&loaded, "app", "a"));
    assert_false(diff_includes_table(&loaded, "app", "a,b"));
    assert_false(diff_includes_table(&loaded, "app", "c"));
    assert_false(diff_includes_table(&loaded, "other", "a"));
    buf_free(&saved);
    diff_options_free(&given);
    diff_options_free(&loaded);
}

static struct slice encode_pair(struct buf *out, const char *first, const char *second)
{
    out->len = 0;
    buf_put_lenenc_bytes(out, first, strlen(first));
    if (second)
        buf_put_lenenc_bytes(out, second, strlen(second));
    else
        buf_put_u8(out, SQL_NULL_FIELD);
    return slice_of(out);
}

static void a_chunk_finds_rows_in_any_order_while_it_grows(void **state UNUSED)
{
    struct chunk chunk = {0};
    struct buf scratch = {0};
    char text[24];
    for (size_t i = 0; i < 1000; i++) {
        snprintf(text, sizeof text, "%zu", i);
        struct slice key = encode_pair(&scratch, text, "");
        assert_null(chunk_find(&chunk, key));
        chunk_add(&chunk, key, 2);
        snprintf(text, sizeof text, "%zu", i * 7919 % (i + 1) / 2);
        assert_ptr_equal(chunk_find(&chunk, encode_pair(&scratch, text, "")),
                         &chunk.rows[i * 7919 % (i + 1) / 2]);
    }
    assert_null(chunk_find(&chunk, encode_pair(&scratch, "12", NULL)));
    assert_null(chunk_find(&chunk, encode_pair(&scratch, "1", "2")));
    chunk_clear(&chunk);
    assert_null(chunk_find(&chunk, encode_pair(&scratch, "12", "")));
    chunk_free(&chunk);
    buf_free(&scratch);
}

static bool stands_at(enum flavour flavour, const char *applied, const char *gate,
                      const char *known)
{
    struct error err;
    struct gtid_set *sets[] = {gtid_set_parse(flavour, applied, &err),
                               gtid_set_parse_state(flavour, gate, &err),
                               gtid_set_parse_state(flavour, known, &err)};
    bool stands = dialect_of(flavour)->stands_at(sets[0], sets[1], sets[2]);
    for (size_t i = 0; i < ARRAY_LEN(sets); i++)
        gtid_set_free(sets[i]);
    return stands;
}

#define OURS "11111111-1111-1111-1111-111111111111"
#define ERRANT "22222222-2222-2222-2222-222222222222"

static void a_replica_beyond_the_gate_is_noticed(void **state UNUSED)
{
    assert_true(stands_at(FLAVOUR_MARIADB, "0-2-9,7-7-7", "0-1-5,0-2-9", "0-2-12"));
    assert_false(stands_at(FLAVOUR_MARIADB, "0-2-10", "0-2-9", "0-2-12"));
    assert_false(stands_at(FLAVOUR_MARIADB, "0-1-101", "0-1-50", "0-1-50"));
    assert_true(stands_at(FLAVOUR_MYSQL, OURS ":1-9," ERRANT ":1", OURS ":1-9", OURS ":1-12"));
    assert_false(stands_at(FLAVOUR_MYSQL, OURS ":1-9:11", OURS ":1-9", OURS ":1-12"));
}

static void a_schedule_is_due_once_at_each_of_its_times(void **state UNUSED)
{
    const struct schedule daily = {.at_ms = 2 * HOUR_MS}, often = {.every_ms = 6 * HOUR_MS};
    const int64_t midnight = 20000 * 24 * HOUR_MS;
    for (int64_t hour = 1; hour <= 72; hour++) {
        int64_t now = midnight + hour * HOUR_MS;
        assert_int_equal(schedule_is_due(&daily, now - HOUR_MS, now), hour % 24 == 2);
        assert_int_equal(schedule_is_due(&often, now - HOUR_MS, now), hour % 6 == 0);
        assert_false(schedule_is_due(&often, now, now - HOUR_MS));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quoting_needs_no_escapes),
        cmocka_unit_test(patterns_know_only_the_star),
        cmocka_unit_test(options_survive_being_saved),
        cmocka_unit_test(a_chunk_finds_rows_in_any_order_while_it_grows),
        cmocka_unit_test(a_replica_beyond_the_gate_is_noticed),
        cmocka_unit_test(a_schedule_is_due_once_at_each_of_its_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
