/* A table's definition makes the rows of a map readable only if the map's layout is known. */
#include "binlog/rows/definition.h"
#include "tests/unit/support/unit.h"

/* Whether the definition is taken for d.t, whose columns each have one byte of details. */
static bool is_defined(struct catalogued_table definition, const uint8_t *types,
                       const uint8_t *details, size_t count)
{
    static const uint8_t flags_and_names[] = {0, 0, 1, 'd', 0, 1, 't', 0};
    struct buf map = {0};
    buf_put(&map, flags_and_names, sizeof flags_and_names);
    buf_put_lenenc_bytes(&map, types, count);
    buf_put_lenenc_bytes(&map, details, count);
    buf_put_u8(&map, 0); /* which columns may be NULL */

    struct error err;
    struct row_table *table =
        row_table_parse(FLAVOUR_MARIADB, reader_over(map.data, map.len), &err);
    assert_non_null(table);
    bool ok = row_table_define(table, &definition, &err);
    row_table_free(table);
    buf_free(&map);
    return ok;
}

static struct catalogued_column column = {"c", "double", "double", .charset = ""};

static void a_double_of_another_width_stays_unreadable(void **state UNUSED)
{
    struct catalogued_table definition = {.columns = &column, .column_count = 1};
    const uint8_t types[] = {LOGGED_DOUBLE};
    assert_true(is_defined(definition, types, (uint8_t[]){8}, 1));
    assert_false(is_defined(definition, types, (uint8_t[]){1}, 1));
}

static void a_hidden_period_with_too_many_digits_stays_unreadable(void **state UNUSED)
{
    struct catalogued_table definition = {&column, 1, .is_versioned = true};
    const uint8_t types[] = {LOGGED_DOUBLE, LOGGED_TIMESTAMP, LOGGED_TIMESTAMP};
    assert_true(is_defined(definition, types, (uint8_t[]){8, 6, 6}, 3));
    assert_false(is_defined(definition, types, (uint8_t[]){8, 6, 9}, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_double_of_another_width_stays_unreadable),
        cmocka_unit_test(a_hidden_period_with_too_many_digits_stays_unreadable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
