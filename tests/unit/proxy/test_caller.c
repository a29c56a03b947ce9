/* Statements that run for a caller without a socket: their answers, and when they yield. */
#include "proxy/admin/tables.h"

#include "common/mem.h"
#include "tests/unit/support/temp_store.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>

#define LISTED_ROWS 100

/* A caller, and the store that its statements show. */
struct fixture {
    struct temp_store data;
    struct config config;
    const struct config *config_in_force;
    struct admin_host host;
    struct language language;
    struct sql_session *sql;

    struct buf answer; /* a line for the columns and for each row, or the error */
    size_t column_count, cells, yields;
    bool has_yielded, is_congested;
};

static void take_ok(void *arg)
{
    buf_put_text(&((struct fixture *)arg)->answer, "OK");
}

static void take_error(void *arg, const struct error *failure)
{
    buf_printf(&((struct fixture *)arg)->answer, "ERROR %d: %s", failure->code, failure->message);
}

static void take_cell(void *arg, const char *text)
{
    struct fixture *fixture = arg;
    buf_put_text(&fixture->answer, text ? text : "NULL");
    buf_put_u8(&fixture->answer, ++fixture->cells % fixture->column_count ? '|' : '\n');
}

static void take_columns(void *arg, const struct heading *columns, size_t count)
{
    ((struct fixture *)arg)->column_count = count;
    for (size_t i = 0; i < count; i++)
        take_cell(arg, columns[i].name);
}

static void take_end(UNUSED void *arg)
{
}

static bool is_congested(void *arg)
{
    return ((struct fixture *)arg)->is_congested;
}

static void note_yield(void *arg)
{
    struct fixture *fixture = arg;
    fixture->has_yielded = true;
    fixture->yields++;
}

static const struct result_sink sink = {take_ok,  take_error,   take_columns, take_cell,
                                        take_end, is_congested, note_yield};

/* A listing that does nothing to help: it adds all its rows in one call. */
static bool list_numbers(struct statement *statement, struct error *err)
{
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, &(struct heading){"n", VALUE_UINT}, 1);
    for (uint64_t n = 0; n < LISTED_ROWS; n++)
        result_uint(statement, n);
    return true;
}

static size_t counted_calls;

static bool count_call(struct call *call, UNUSED struct error *err)
{
    counted_calls++;
    call->result = value_of_int(1);
    return true;
}

static int set_up(void **state)
{
    static const struct command test_commands[] = {
        {"SHOW NUMBERS", NULL, ACCESS_READ, false, "", list_numbers}, {0}};
    static const struct command *const commands[] = {test_commands,
                                                     binlog_commands,
                                                     event_commands,
                                                     server_commands,
                                                     select_commands,
                                                     set_commands,
                                                     NULL};
    static const struct function test_functions[] = {{"COUNTED", 1, 1, VALUE_INT, 0, count_call, 0},
                                                     {0}};
    static const struct function *const functions[] = {test_functions, gtid_functions,
                                                       server_functions, wait_functions, NULL};

    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    temp_store_create(&fixture->data);
    struct binlog_maker maker = maker_new(FLAVOUR_MARIADB);
    maker_begin_file(&maker);
    maker_add_txn(&maker, maker_gtid(FLAVOUR_MARIADB, 0, 1, 1), 10);
    temp_store_begin(&fixture->data, &maker, "bin.000001", NULL);
    temp_store_catch_up(&fixture->data, &maker);
    maker_free(&maker);

    fixture->config.version_suffix = "";
    fixture->config_in_force = &fixture->config;
    fixture->host = (struct admin_host){.loop = fixture->data.loop,
                                        .read_lane = fixture->data.lanes.read,
                                        .compute_lane = fixture->data.lanes.background,
                                        .config = &fixture->config_in_force,
                                        .store = fixture->data.store};
    fixture->language = admin_language(&fixture->host);
    fixture->language.commands = commands;
    fixture->language.functions = functions;
    struct caller caller = {ROLE_MONITOR, &sink, fixture, "a test", "web", "here", "", NULL};
    fixture->sql = sql_session_new(&fixture->language, &caller);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    sql_session_free(fixture->sql);
    event_base_loop(fixture->data.loop, EVLOOP_NONBLOCK);
    temp_store_destroy(&fixture->data);
    buf_free(&fixture->answer);
    free(fixture);
    return 0;
}

static void start(struct fixture *fixture, const char *text)
{
    fixture->answer.len = fixture->cells = fixture->yields = 0;
    fixture->has_yielded = false;
    sql_execute(fixture->sql, text, strlen(text));
}

static const char *run(struct fixture *fixture, const char *text)
{
    for (start(fixture, text); fixture->sql->running;) {
        if (fixture->has_yielded) {
            fixture->has_yielded = false;
            sql_resume(fixture->sql);
        } else {
            event_base_loop(fixture->data.loop, EVLOOP_ONCE);
        }
    }
    return buf_text(&fixture->answer);
}

/* Runs `head`, then `part` so many times, then `tail`. */
static const char *run_repeated(struct fixture *fixture, const char *head, const char *part,
                                size_t times, const char *tail)
{
    struct buf text = {0};
    buf_put_text(&text, head);
    while (times--)
        buf_put_text(&text, part);
    buf_put_text(&text, tail);
    const char *answer = run(fixture, buf_text(&text));
    buf_free(&text);
    return answer;
}

static void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%.300s' lacks '%s'", text, part);
}

static void a_caller_needs_only_a_role_and_a_sink(void **state)
{
    struct fixture *fixture = *state;
    assert_has(run(fixture, "SHOW BINARY LOGS"), "Log_name|File_size\nbin.000001|");
    assert_string_equal(run(fixture, "SELECT USER() u, CONNECTION_ID() c, @@gtid_binlog_pos p"),
                        "u|c|p\nweb@here|0|0-1-1\n");
    assert_has(run(fixture, "USE x"), "needs a connection");
    assert_has(run(fixture, "SHOW BINLOG EVENTS"), "'web' has the monitor role");
    sql_set_role(fixture->sql, ROLE_REPLICA);
    assert_has(run(fixture, "SHOW BINLOG EVENTS WHERE Event_type = 'Gtid'"), "GTID 0-1-1");
}

static void an_abandoned_statement_says_no_more(void **state)
{
    struct fixture *fixture = *state;
    sql_set_role(fixture->sql, ROLE_ADMIN);
    static const char *const waiting[] = {"SHOW BINLOG EVENTS", "SELECT SLEEP(100)",
                                          "DO 1, SLEEP(100)", "SELECT MASTER_GTID_WAIT('0-1-2')"};
    for (size_t i = 0; i < ARRAY_LEN(waiting); i++) {
        start(fixture, waiting[i]);
        while (fixture->has_yielded) {
            fixture->has_yielded = false;
            sql_resume(fixture->sql);
        }
        assert_true(fixture->sql->running);
        sql_abandon(fixture->sql);
        lane_drain(fixture->data.lanes.read);
        event_base_loop(fixture->data.loop, EVLOOP_NONBLOCK);
        assert_false(fixture->sql->running || fixture->has_yielded || fixture->answer.len);
    }
}

static void any_listing_yields_between_costly_rows(void **state)
{
    struct fixture *fixture = *state;
    assert_string_equal(run_repeated(fixture, "SET @a = '", "x", MIB, "'"), "OK");
    assert_string_equal(run(fixture, "SHOW NUMBERS WHERE @a >= n - n AND n % 40 = 7"),
                        "n\n7\n47\n87\n");
    assert_in_range(fixture->yields, LISTED_ROWS - 1, SIZE_MAX);
    assert_string_equal(run(fixture, "SHOW NUMBERS WHERE @a >= n - n LIMIT 2, 2"), "n\n2\n3\n");
    assert_string_equal(run(fixture, "SHOW NUMBERS WHERE n > 97 AND GTID_SUBSET('', '')"),
                        "n\n98\n99\n");
    assert_has(run(fixture, "SHOW NUMBERS WHERE SLEEP(1)"), "only in SELECT, SET and DO");
}

static void what_is_the_same_for_every_row_is_computed_once(void **state)
{
    counted_calls = 0;
    run(*state, "SHOW NUMBERS WHERE COUNTED(@@gtid_binlog_pos)");
    assert_int_equal(counted_calls, 1);
    run(*state, "SHOW NUMBERS WHERE COUNTED(n + 1)");
    assert_int_equal(counted_calls, 1 + LISTED_ROWS);
}

static void each_slow_operation_is_charged_for_its_worst_input(void **state)
{
    static const struct {
        const char *fits, *too_much;
    } examples[] = {
        {"@a LIKE '%b'", "@a LIKE '%aaaaaaaaaaaaaaab'"},
        {"REPLACE(@a, 'aaaa', '')", "REPLACE(@a, 'a', '')"},
        {"SUBSTRING_INDEX(@a, 'b', 1)", "SUBSTRING_INDEX(@a, 'a', 1)"},
        {"UPPER(@a)", "UPPER(LOWER(UPPER(LOWER(UPPER(LOWER(@a))))))"},
        {"CONCAT(@a, @a)", "CONCAT(@a, @a, @a, @a, @a, @a, @a, @a, @a)"},
        {"1 IN (@a, @a)", "1 IN (@a, @a, @a, @a, @a, @a, @a, @a, @a, @a, @a, @a, @a, @a, @a, @a)"},
        {"GTID_SUBSET(IF(n, '', ''), '')", "GTID_SUBSET(IF(n, @a, @a), '')"},
    };
    struct fixture *fixture = *state;
    assert_string_equal(run_repeated(fixture, "SET @a = '", "a", 2 * MIB, "'"), "OK");
    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        const char *head = "SHOW NUMBERS WHERE (", *tail = ") IS NOT NULL LIMIT 1";
        assert_string_equal(run_repeated(fixture, head, examples[i].fits, 1, tail), "n\n0\n");
        assert_has(run_repeated(fixture, head, examples[i].too_much, 1, tail), "ERROR 1235");
    }
    assert_has(run_repeated(fixture, "SELECT @a", ", @a", 8, ""), "ERROR 1235");
    assert_has(run_repeated(fixture, "SELECT 1 IN (1", ",1", 4900, ") AS a"), "a\n1\n");
}

static void bytes_that_are_no_characters_do_not_hide_the_cost_of_like(UNUSED void **state)
{
    char text[1000] = "aaaaaaaaaa";
    memset(text + 10, 0x80, sizeof text - 11);
    size_t steps = SIZE_MAX;
    assert_false(text_is_like(text, "%__________b", &steps));
    assert_in_range(steps, sizeof text - 11, 2 * sizeof text);
}

static void memory_follows_variables_and_the_running_statement(void **state)
{
    struct fixture *fixture = *state;
    run_repeated(fixture, "SET @short = 'kept', @a = '", "x", MIB, "'");
    assert_in_range(sql_memory(fixture->sql), MIB, MIB + KIB);

    start(fixture, "SHOW NUMBERS WHERE @a >= n - n");
    assert_in_range(sql_memory(fixture->sql), MIB + LISTED_ROWS * sizeof(char *), 2 * MIB);
    sql_abandon(fixture->sql);

    sql_drop_long_variables(fixture->sql);
    assert_int_equal(sql_memory(fixture->sql), strlen("kept"));
    assert_string_equal(sql_user_variable(fixture->sql, "short"), "kept");
}

static void a_congested_sink_gets_one_row_at_a_time(void **state)
{
    struct fixture *fixture = *state;
    sql_set_role(fixture->sql, ROLE_REPLICA);
    fixture->is_congested = true;
    run(fixture, "SHOW BINLOG EVENTS");
    size_t rows = fixture->cells / fixture->column_count - 1;
    assert_in_range(rows, 4, fixture->yields);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_caller_needs_only_a_role_and_a_sink),
        TEST(an_abandoned_statement_says_no_more),
        TEST(any_listing_yields_between_costly_rows),
        TEST(what_is_the_same_for_every_row_is_computed_once),
        TEST(each_slow_operation_is_charged_for_its_worst_input),
        cmocka_unit_test(bytes_that_are_no_characters_do_not_hide_the_cost_of_like),
        TEST(memory_follows_variables_and_the_running_statement),
        TEST(a_congested_sink_gets_one_row_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
