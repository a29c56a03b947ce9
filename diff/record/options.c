/* Saves a diff's options, and matches their patterns with tables and columns. */
#include "diff/record/options.h"

#include "common/mem.h"
#include "common/pattern.h"

#include <string.h>

static void encode_texts(const struct texts *texts, struct buf *out)
{
    buf_put_lenenc(out, texts->count);
    for (size_t i = 0; i < texts->count; i++)
        buf_put(out, texts->items[i], strlen(texts->items[i]) + 1);
}

void diff_options_encode(const struct diff_options *options, struct buf *out)
{
    encode_texts(&options->tables, out);
    encode_texts(&options->given, out);
}

bool diff_options_decode(struct diff_options *options, struct reader *in, struct error *err)
{
    for (uint64_t left = read_lenenc(in); left > 0; left--) {
        if (!diff_options_add_table(options, read_cstring(in), err))
            return false;
    }
    for (uint64_t left = read_lenenc(in) / 2; left > 0; left--) {
        const char *name = read_cstring(in);
        if (!diff_options_set(options, name, read_cstring(in), err))
            return false;
    }
    return true;
}

static bool any_matches(const struct texts *patterns, const char *text)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (pattern_matches(patterns->items[i], text))
            return true;
    }
    return false;
}

bool diff_pattern_selects(const char *pattern, const char *database, const char *table)
{
    static const char *const system_schemas[] = {"mysql", "sys", "information_schema",
                                                 "performance_schema"};
    for (size_t i = 0; i < ARRAY_LEN(system_schemas); i++) {
        if (strcmp(database, system_schemas[i]) == 0 &&
            strncmp(pattern, database, strlen(database)) != 0)
            return false;
    }
    char *name = xasprintf("%s.%s", database, table);
    bool matches = pattern_matches(pattern, name);
    free(name);
    return matches;
}

bool diff_includes_table(const struct diff_options *options, const char *database,
                         const char *table)
{
    bool is_included = options->tables.count == 0 && diff_pattern_selects("*", database, table);
    for (size_t i = 0; i < options->tables.count && !is_included; i++)
        is_included = diff_pattern_selects(options->tables.items[i], database, table);

    char *name = xasprintf("%s.%s", database, table);
    is_included = is_included && !any_matches(&options->exclude, name);
    free(name);
    return is_included;
}

bool diff_ignores_column(const struct diff_options *options, const char *database,
                         const char *table, const char *column)
{
    char *name = xasprintf("%s.%s.%s", database, table, column);
    bool is_ignored = any_matches(&options->ignore_columns, column) ||
                      any_matches(&options->ignore_columns, name);
    free(name);
    return is_ignored;
}
