/* The comparisons of the relay's history with a server's. */
#include "common/mem.h"
#include "proxy/upstream/server/history.h"
#include "tests/unit/support/unit.h"

#define A "aaaaaaaa-0000-0000-0000-000000000001"

struct example {
    enum flavour flavour;
    const char *ours, *theirs, *expected;
};

static struct gtid_set *parse(enum flavour flavour, const char *text)
{
    struct error err;
    return must_exist(gtid_set_parse_state(flavour, text, &err));
}

static void check(struct gtid_set *(*compare)(const struct gtid_set *, const struct gtid_set *),
                  const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        struct gtid_set *ours = parse(example->flavour, example->ours);
        struct gtid_set *theirs = parse(example->flavour, example->theirs);
        struct gtid_set *result = compare(ours, theirs);
        char *text = gtid_set_format_state(result);
        assert_string_equal(text, example->expected);
        free(text);
        gtid_set_free(result);
        gtid_set_free(theirs);
        gtid_set_free(ours);
    }
}

static void lacking(void **state UNUSED)
{
    static const struct example examples[] = {
        {FLAVOUR_MYSQL, A ":1-10", A ":1-4:6-8:11", A ":5:9-10"},
        {FLAVOUR_MARIADB, "0-1-100", "0-1-100,0-2-150", ""},
        /* A higher number from another server is no proof. */
        {FLAVOUR_MARIADB, "0-1-100", "0-1-90,0-2-150", "0-1-100"},
        {FLAVOUR_MARIADB, "0-1-100,0-2-101", "0-1-150", "0-2-101"},
        {FLAVOUR_MARIADB, "0-1-100,1-1-5", "0-1-100", "1-1-5"},
        /* Restored after server 1 wrote last, which is fine; having only a part of it is not. */
        {FLAVOUR_MARIADB, "0-1-100,0-2-200", "0-2-200", ""},
        {FLAVOUR_MARIADB, "0-1-100,0-2-200", "0-1-90,0-2-200", "0-1-100"},
    };
    check(history_lacking, examples, ARRAY_LEN(examples));
}

static void shared(void **state UNUSED)
{
    static const struct example examples[] = {
        {FLAVOUR_MYSQL, A ":1-10", A ":1-4:6-8:11", A ":1-4:6-8"},
        {FLAVOUR_MARIADB, "0-1-100", "0-1-90,0-2-150", "0-1-90"},
        {FLAVOUR_MARIADB, "0-2-50,0-1-100,1-1-5", "0-2-70,0-1-100", "0-2-50,0-1-100"},
    };
    check(history_shared, examples, ARRAY_LEN(examples));
}

static void unseen(void **state UNUSED)
{
    static const struct example examples[] = {
        {FLAVOUR_MYSQL, A ":1-10", A ":1-15", A ":11-15"},
        {FLAVOUR_MARIADB, "0-2-100", "0-1-50,0-2-100", ""},
        {FLAVOUR_MARIADB, "0-1-100", "0-1-100,0-2-110,3-1-1", "0-2-110,3-1-1"},
    };
    check(history_unseen, examples, ARRAY_LEN(examples));
}

static struct gtid_set *outside_mariadb_files(const struct gtid_set *binlog_state,
                                              const struct gtid_set *slave_pos)
{
    struct facts facts = {.origin.flavour = FLAVOUR_MARIADB,
                          .executed = gtid_set_copy(binlog_state),
                          .slave_pos = gtid_set_copy(slave_pos)};
    struct gtid_set *outside = history_outside_files(&facts, binlog_state);
    gtid_set_free(facts.executed);
    gtid_set_free(facts.slave_pos);
    return outside;
}

static void only_a_restore_lies_outside_the_files(void **state UNUSED)
{
    static const struct example examples[] = {
        {FLAVOUR_MARIADB, "0-2-110", "0-1-100,5-1-7", "0-1-100,5-1-7"},
        {FLAVOUR_MARIADB, "0-1-100", "0-1-100", ""},
        {FLAVOUR_MARIADB, "0-1-98", "0-1-100", ""}, /* the last two were filtered out */
    };
    check(outside_mariadb_files, examples, ARRAY_LEN(examples));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lacking),
        cmocka_unit_test(shared),
        cmocka_unit_test(unseen),
        cmocka_unit_test(only_a_restore_lies_outside_the_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
