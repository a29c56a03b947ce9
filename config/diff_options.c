/* Reads and checks the options of a diff, for CREATE DIFF and for the schedule alike. */
#include "config/diff_options.h"

#include "binlog/gtid/gtid.h"
#include "common/client/sql_text.h"
#include "common/clock.h"
#include "common/mem.h"

#include <inttypes.h>
#include <string.h>

#define LIST_MAX 1000
#define VALUE_MAX (4 * KIB)
#define SECOND UINT64_C(1000)
#define YEAR (SECOND * 365 * 24 * 3600)

struct diff_option {
    const char *name;
    bool (*set)(const struct diff_option *option, void *field, const char *value,
                struct error *err);
    size_t offset;
    uint64_t min, max;
};

static bool set_number(const struct diff_option *option, void *field, const char *value,
                       struct error *err)
{
    uint64_t *number = field;
    return (sql_parse_uint(value, number) && *number >= option->min && *number <= option->max) ||
           fail(err, "expected a number from %" PRIu64 " to %" PRIu64, option->min, option->max);
}

static bool set_duration(const struct diff_option *option, void *field, const char *value,
                         struct error *err)
{
    uint64_t *ms = field;
    if (!duration_parse(value, ms, err))
        return false;
    return (*ms >= option->min && *ms <= option->max) ||
           fail(err, "expected a duration from %s to %s", duration_format(option->min).text,
                duration_format(option->max).text);
}

static bool set_size(const struct diff_option *option UNUSED, void *field, const char *value,
                     struct error *err)
{
    return sql_parse_uint(value, field) || size_parse(value, field, err);
}

static bool set_flag(const struct diff_option *option UNUSED, void *field, const char *value,
                     struct error *err)
{
    return boolean_parse(value, field) || fail(err, "expected true or false");
}

static bool set_method(const struct diff_option *option UNUSED, void *field, const char *value,
                       struct error *err)
{
    bool *by_checksum = field;
    *by_checksum = strcasecmp(value, "checksum") == 0;
    return *by_checksum || strcasecmp(value, "stream") == 0 ||
           fail(err, "expected stream or checksum");
}

static bool set_server(const struct diff_option *option UNUSED, void *field, const char *value,
                       struct error *err)
{
    return address_parse(value, SERVER_PORT, field, err);
}

static bool add_patterns(const struct diff_option *option UNUSED, void *field, const char *value,
                         struct error *err)
{
    for (const char *start = value;; start++) {
        start += strspn(start, " ");
        size_t length = 0;
        while (start[length] && start[length] != ',')
            length += start[length] == '\\' && start[length + 1] ? 2 : 1;
        if (length == 0)
            return fail(err, "expected patterns with commas between them");
        size_t kept = length;
        while (start[kept - 1] == ' ') /* with which no name can end */
            kept--;
        texts_add(field, xstrndup(start, kept));
        start += length;
        if (!*start)
            return true;
    }
}

static bool is_position(const char *text)
{
    struct error ignored;
    bool is_valid = false;
    for (enum flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        struct gtid_set *position = gtid_set_parse(flavour, text, &ignored);
        is_valid |= position && !gtid_set_is_empty(position);
        gtid_set_free(position);
    }
    return is_valid;
}

static bool set_point(const struct diff_option *option UNUSED, void *field, const char *value,
                      struct error *err)
{
    char **point = field;
    int64_t time;
    uint64_t ago_ms;
    if (!utc_parse(value, &time) && !duration_parse(value, &ago_ms, err) && !is_position(value))
        return fail(err, "expected a time in UTC such as '2026-01-31 23:59:59', a duration such "
                         "as '30m', or a GTID position");
    free(*point);
    *point = xstrdup(value);
    return true;
}

#define FIELD(member) offsetof(struct diff_options, member)

static const struct diff_option known_options[] = {
    {"source", set_server, FIELD(source), 0, 0},
    {"exclude", add_patterns, FIELD(exclude), 0, 0},
    {"ignore_columns", add_patterns, FIELD(ignore_columns), 0, 0},
    {"method", set_method, FIELD(by_checksum), 0, 0},
    {"row_limit", set_number, FIELD(row_limit), 0, INT64_MAX},
    {"max_duration", set_duration, FIELD(max_duration_ms), 0, YEAR},
    {"samples", set_number, FIELD(samples), 0, 1000},
    {"only_keys", set_flag, FIELD(only_keys), 0, 0},
    {"rows_per_second", set_number, FIELD(rows_per_second), 0, INT32_MAX},
    {"max_lag", set_duration, FIELD(max_lag_ms), 0, YEAR},
    {"max_threads_running", set_number, FIELD(max_threads_running), 0, INT32_MAX},
    {"chunk_rows", set_number, FIELD(chunk_rows), 1, 200000},
    {"chunk_time", set_duration, FIELD(chunk_time_ms), 1, 60 * SECOND},
    {"max_hold", set_duration, FIELD(max_hold_ms), 1, 60 * SECOND},
    {"retry_for", set_duration, FIELD(retry_for_ms), 0, YEAR},
    {"max_script", set_size, FIELD(max_script), 0, 0},
    {"fire_triggers", set_flag, FIELD(fire_triggers), 0, 0},
    {"changed_since", set_point, FIELD(changed_since), 0, 0},
};

struct diff_options diff_options_default(void)
{
    return (struct diff_options){
        .samples = 10,
        .max_lag_ms = 10 * SECOND,
        .max_threads_running = 50,
        .chunk_rows = 200000,
        .chunk_time_ms = 200,
        .max_hold_ms = 2 * SECOND,
        .retry_for_ms = 1800 * SECOND,
        .max_script = 256 * MIB,
    };
}

void diff_options_free(struct diff_options *options)
{
    texts_free(&options->tables);
    texts_free(&options->exclude);
    texts_free(&options->ignore_columns);
    texts_free(&options->given);
    free(options->changed_since);
    *options = (struct diff_options){0};
}

static bool fail_unknown(const char *name, struct error *err)
{
    struct buf names = {0};
    for (size_t i = 0; i < ARRAY_LEN(known_options); i++)
        buf_printf(&names, "%s%s", i ? ", " : "", known_options[i].name);
    error_set(err, 0, "a diff has no option '%.64s'; it has %s", name, buf_text(&names));
    buf_free(&names);
    return false;
}

bool diff_options_set(struct diff_options *options, const char *name, const char *value,
                      struct error *err)
{
    if (strlen(value) > VALUE_MAX || options->given.count >= LIST_MAX)
        return fail(err, "the options are too long");
    for (size_t i = 0; i < ARRAY_LEN(known_options); i++) {
        const struct diff_option *option = &known_options[i];
        if (strcasecmp(option->name, name) != 0)
            continue;
        if (!option->set(option, (char *)options + option->offset, value, err))
            return fail_wrap(err, "cannot set %s to '%.64s'", option->name, value);
        texts_add(&options->given, xstrdup(option->name));
        texts_add(&options->given, xstrdup(value));
        return true;
    }
    return fail_unknown(name, err);
}

bool diff_options_apply(struct diff_options *options, const char *setting, struct error *err)
{
    size_t length = strcspn(setting, "=");
    if (!setting[length])
        return fail(err, "write each option as 'name: value'");
    char *name = xstrndup(setting, length);
    bool is_set = diff_options_set(options, name, setting + length + 1, err);
    free(name);
    return is_set;
}

bool diff_options_add_table(struct diff_options *options, const char *pattern, struct error *err)
{
    if (strlen(pattern) > VALUE_MAX || options->tables.count >= LIST_MAX)
        return fail(err, "the list of tables is too long; use patterns such as 'db.*'");
    if (!strpbrk(pattern, ".*"))
        return fail(err, "'%.64s' names no table; write 'db.table' or 'db.*'", pattern);
    texts_add(&options->tables, xstrdup(pattern));
    return true;
}

bool diff_options_fill(struct diff_options *options, const struct texts *tables,
                       const struct texts *with, struct error *err)
{
    for (size_t i = 0; i < tables->count; i++) {
        if (!diff_options_add_table(options, tables->items[i], err))
            return false;
    }
    for (size_t i = 0; i < with->count; i++) {
        if (!diff_options_apply(options, with->items[i], err))
            return false;
    }
    return true;
}

bool diff_options_equal(const struct diff_options *a, const struct diff_options *b)
{
    return texts_equal(&a->tables, &b->tables) && texts_equal(&a->given, &b->given);
}

struct diff_options diff_options_copy(const struct diff_options *options)
{
    struct diff_options copy = diff_options_default();
    struct error ignored; /* each was valid once */
    for (size_t i = 0; i < options->tables.count; i++)
        texts_add(&copy.tables, xstrdup(options->tables.items[i]));
    for (size_t i = 0; i < options->given.count; i += 2) {
        if (!diff_options_set(&copy, options->given.items[i], options->given.items[i + 1],
                              &ignored))
            break;
    }
    return copy;
}
