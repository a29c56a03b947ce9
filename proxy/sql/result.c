/* Rows on their way from a handler to the client, through the statement's WHERE, list and LIMIT. */
#include "proxy/sql/expr.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "common/utf8.h"
#include "proxy/sql/group.h"

#include <stdarg.h>
#include <stdio.h>

#define PATTERN_MAX 1024

/* A row as the client gets it. */
struct output {
    struct heading *columns;
    char **cells;
    size_t count, column_capacity, cell_capacity;
};

bool expect_limit_and_end(struct statement *statement, struct error *err)
{
    struct result *result = &statement->result;
    if (!accept_words(statement, "LIMIT"))
        return expect_end(statement, err);
    if (!expect_uint(statement, "a number of rows", &result->to_send, err))
        return false;

    bool ok = true;
    if (accept_symbol(statement, ",")) {
        result->to_skip = result->to_send;
        ok = expect_uint(statement, "a number of rows", &result->to_send, err);
    } else if (accept_words(statement, "OFFSET")) {
        ok = expect_uint(statement, "a number of rows", &result->to_skip, err);
    }
    return ok && expect_end(statement, err);
}

bool parse_where(struct statement *statement, struct error *err)
{
    struct result *result = &statement->result;
    if (!accept_words(statement, "WHERE"))
        return true;
    result->where = expr_parse(statement, "a condition", err);
    return result->where;
}

bool expect_filter(struct statement *statement, struct error *err)
{
    struct result *result = &statement->result;
    if (accept_words(statement, "LIKE")) {
        if (!expect_string(statement, "a pattern in quotes", &result->like, err))
            return false;
        if (strlen(result->like) > PATTERN_MAX)
            return fail_code(err, ERROR_NOT_SUPPORTED, "The pattern is longer than %d bytes",
                             PATTERN_MAX);
    } else if (!parse_where(statement, err)) {
        return false;
    }
    statement->is_filter = true;
    expr_wait_then(statement, NULL);
    return expect_limit_and_end(statement, err);
}

void result_begin(struct statement *statement, const struct heading *columns, size_t count)
{
    struct result *result = &statement->result;
    result->columns = statement_own(statement, xcalloc(count + 1, sizeof *columns));
    result->row = statement_own(statement, xcalloc(count + 1, sizeof *result->row));
    result->column_count = count;
    for (size_t i = 0; i < count; i++) {
        result->columns[i].name = statement_own(statement, xstrdup(columns[i].name));
        result->columns[i].type = result->row[i].type = columns[i].type;
    }
}

static bool is_heard(const struct statement *statement)
{
    return statement->sql && !statement->has_failed && !statement->is_only_described;
}

static bool evaluate(struct statement *statement, struct expr *expr, struct value *value)
{
    if (!expr_evaluate(statement, expr, value, &statement->failure))
        statement->has_failed = true;
    return !statement->has_failed;
}

static bool first_cell_is_like(struct statement *statement)
{
    const char *text = statement->result.row[0].text;
    bool matches = false;
    if (text &&
        !budget_like(statement, text, statement->result.like, &matches, &statement->failure))
        statement->has_failed = true;
    return matches && !statement->has_failed;
}

static bool row_matches(struct statement *statement)
{
    const struct result *result = &statement->result;
    if (result->like)
        return first_cell_is_like(statement);
    if (!result->where)
        return true;
    struct value truth;
    bool matches = evaluate(statement, result->where, &truth) && value_is_true(&truth);
    value_clear(&truth);
    return matches;
}

/* Takes the value. Drivers give up on a whole result for one byte that is not UTF-8. */
static void output_add(struct output *output, const char *name, struct value value)
{
    size_t needed = output->count + 1;
    output->columns =
        array_grow(output->columns, &output->column_capacity, needed, sizeof *output->columns);
    output->cells = array_grow(output->cells, &output->cell_capacity, needed, sizeof(char *));
    output->columns[output->count] = (struct heading){name, value.type};
    output->cells[output->count++] = utf8_mend(value.text);
}

/* A value that a SELECT has asked for is checked and copied once more on its way out. */
static void output_selected(struct statement *statement, struct output *output, const char *name,
                            struct value value)
{
    if (value.text && !budget_charge(statement, strlen(value.text), &statement->failure))
        statement->has_failed = true;
    output_add(output, name, value);
}

static void shape_row(struct statement *statement, struct output *output)
{
    const struct result *result = &statement->result;
    for (size_t i = 0; !result->selected && i < result->column_count; i++)
        output_add(output, result->columns[i].name, value_copy(&result->row[i]));

    for (const struct selected *item = result->selected; item && !statement->has_failed;
         item = item->next) {
        struct value value;
        if (item->expr && evaluate(statement, item->expr, &value))
            output_selected(statement, output, item->name, value);
        for (size_t i = 0; !item->expr && i < result->column_count; i++)
            output_selected(statement, output, result->columns[i].name,
                            value_copy(&result->row[i]));
    }
}

/* The columns take their types from the first row, or from a row of NULLs if there is none. */
static void send_row(struct statement *statement, bool only_columns)
{
    const struct caller *caller = statement_caller(statement);
    struct output output = {0};
    shape_row(statement, &output);
    if (!statement->has_failed && !statement->result.columns_are_sent) {
        caller->sink->columns(caller->arg, output.columns, output.count);
        statement->result.columns_are_sent = true;
    }
    for (size_t i = 0; i < output.count; i++) {
        if (!statement->has_failed && !only_columns)
            caller->sink->cell(caller->arg, output.cells[i]);
        free(output.cells[i]);
    }
    free(output.cells);
    free(output.columns);
}

/* A wrong name is an error also when there is no row to try it on. */
static void try_on_nulls(struct statement *statement)
{
    const struct grouping *grouping = &statement->result.grouping;
    struct value ignored = {0};
    row_matches(statement);
    for (struct expr *key = grouping->keys; key && evaluate(statement, key, &ignored);
         key = key->next_arg)
        value_clear(&ignored);
    for (struct expr *sum = grouping->sums; sum && evaluate(statement, sum->first_arg, &ignored);
         sum = sum->next_sum)
        value_clear(&ignored);
    value_clear(&ignored);
}

static void send_within_limit(struct statement *statement)
{
    struct result *result = &statement->result;
    if (result->to_skip > 0) {
        result->to_skip--;
    } else if (result->to_send > 0) {
        result->to_send--;
        send_row(statement, false);
    }
}

static void clear_row(struct result *result)
{
    while (result->filled > 0)
        value_clear(&result->row[--result->filled]);
}

static size_t row_size(const struct result *result)
{
    size_t bytes = 0;
    for (size_t i = 0; i < result->column_count; i++)
        bytes += sizeof(char *) + (result->row[i].text ? strlen(result->row[i].text) : 0);
    return bytes;
}

static void pass_row(struct statement *statement)
{
    if (is_heard(statement) && row_matches(statement)) {
        statement->result.matched++;
        if (!statement->result.grouping.is_wanted)
            send_within_limit(statement);
        else if (!groups_add_row(statement, &statement->failure))
            statement->has_failed = true;
    }
    clear_row(&statement->result);
}

static void queue_row(struct statement *statement, size_t bytes)
{
    struct result *result = &statement->result;
    struct queued_row *row = xmalloc(sizeof *row + result->column_count * sizeof *row->cells);
    row->bytes = bytes;
    for (size_t i = 0; i < result->column_count; i++) {
        row->cells[i] = result->row[i].text;
        result->row[i].text = NULL;
    }
    result->filled = 0;
    STAILQ_INSERT_TAIL(&result->queue, row, link);
    statement->usage.queued_bytes += bytes;
}

/* Makes the oldest queued row the present one, and returns its size. */
static size_t unqueue_row(struct result *result)
{
    struct queued_row *row = STAILQ_FIRST(&result->queue);
    size_t bytes = row->bytes;
    STAILQ_REMOVE_HEAD(&result->queue, link);
    for (; result->filled < result->column_count; result->filled++)
        result->row[result->filled].text = row->cells[result->filled];
    free(row);
    return bytes;
}

void result_end_row(struct statement *statement)
{
    size_t bytes = row_size(&statement->result);
    /* A step that is still to come makes the slow calls in the WHERE. */
    bool must_wait = statement->next_step || !STAILQ_EMPTY(&statement->result.queue) ||
                     statement_should_yield(statement);
    statement->usage.turn_work += bytes;
    if (must_wait && is_heard(statement))
        queue_row(statement, bytes);
    else
        pass_row(statement);
}

void result_take(struct statement *statement, char *text)
{
    struct result *result = &statement->result;
    result->row[result->filled++].text = text;
    if (result->filled == result->column_count)
        result_end_row(statement);
}

void result_text(struct statement *statement, const char *text)
{
    result_take(statement, value_of_text(text).text);
}

void result_printf(struct statement *statement, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    result_take(statement, must_exist(vasprintf(&text, format, arguments) < 0 ? NULL : text));
    va_end(arguments);
}

void result_int(struct statement *statement, int64_t number)
{
    result_take(statement, value_of_int(number).text);
}

void result_uint(struct statement *statement, uint64_t number)
{
    result_take(statement, value_of_uint(number).text);
}

void result_real(struct statement *statement, double number, unsigned decimals)
{
    result_printf(statement, "%.*f", (int)decimals, number);
}

void result_time(struct statement *statement, int64_t seconds_since_1970)
{
    result_take(statement, value_of_time(seconds_since_1970).text);
}

void result_null(struct statement *statement)
{
    result_take(statement, NULL);
}

void result_uint_if(struct statement *statement, bool is_known, uint64_t number)
{
    result_take(statement, is_known ? value_of_uint(number).text : NULL);
}

void result_time_if(struct statement *statement, bool is_known, int64_t seconds_since_1970)
{
    result_take(statement, is_known ? value_of_time(seconds_since_1970).text : NULL);
}

void result_continue(struct statement *statement, result_more_fn *more, void (*release)(void *),
                     void *cursor)
{
    statement->result.more = more;
    statement->result.release = release;
    statement->result.cursor = cursor;
}

bool result_wants_more(const struct statement *statement)
{
    const struct result *result = &statement->result;
    return (result->more || !STAILQ_EMPTY(&result->queue) || groups_are_left(result)) &&
           result->to_send > 0;
}

void result_take_step(struct statement *statement)
{
    struct result *result = &statement->result;
    if (!STAILQ_EMPTY(&result->queue)) {
        size_t bytes = unqueue_row(result);
        statement->usage.queued_bytes -= bytes;
        statement->usage.turn_work += bytes;
        pass_row(statement);
    } else if (!result->more) {
        if (STAILQ_EMPTY(&result->grouping.groups))
            try_on_nulls(statement);
        groups_take_next(result);
        statement->usage.turn_work += row_size(result);
        send_within_limit(statement);
        clear_row(result);
    } else if (!result->more(statement, result->cursor)) {
        result->more = NULL;
    }
}

void result_finish(struct statement *statement)
{
    const struct caller *caller = statement_caller(statement);
    const struct result *result = &statement->result;
    if (!result->columns) {
        caller->sink->ok(caller->arg);
        return;
    }
    statement->usage.step_work = 0;
    if (!result->columns_are_sent) {
        try_on_nulls(statement);
        send_row(statement, true);
    }
    if (!statement->has_failed)
        caller->sink->end(caller->arg);
}

void result_describe(struct statement *statement, struct statement_shape *shape)
{
    struct output output = {0};
    try_on_nulls(statement);
    shape_row(statement, &output);
    for (size_t i = 0; i < output.count; i++) {
        free(output.cells[i]);
        if (!statement->has_failed)
            output.columns[i].name = xstrdup(output.columns[i].name);
    }
    free(output.cells);
    if (statement->has_failed) {
        free(output.columns);
        return;
    }
    shape->columns = output.columns;
    shape->column_count = output.count;
}

void result_free(struct result *result)
{
    clear_row(result);
    while (!STAILQ_EMPTY(&result->queue)) {
        unqueue_row(result);
        clear_row(result);
    }
    groups_free(result);
    if (result->release)
        result->release(result->cursor);
}
