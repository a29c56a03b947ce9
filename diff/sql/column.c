/* Chooses, by a column's type, the SQL that reads its values exactly. */
#include "diff/sql/column.h"

#include "common/mem.h"

#include <ctype.h>

#define LISTED_LABELS_MAX 256
#define SET_MEMBERS_MAX 64
/* The time in which MySQL lists the values of a document grows faster than its size. */
#define TYPED_JSON_MAX MIB

static bool is_among(const char *word, const char *words)
{
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++) {
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    }
    return false;
}

static enum column_kind kind_of(const struct defined_column *column)
{
    const char *type = column->data_type;
    if (is_among(type, "tinyint smallint mediumint int bigint decimal year bit"))
        return COLUMN_NUMBER;
    if (is_among(type, "float double"))
        return COLUMN_REAL;
    if (is_among(type, "enum set"))
        return COLUMN_LABEL;
    if (is_among(type, "date time datetime timestamp inet4 inet6 uuid"))
        return COLUMN_QUOTED;
    return *column->charset || strcmp(type, "json") == 0 ? COLUMN_TEXT : COLUMN_BYTES;
}

static bool is_large(const struct defined_column *column)
{
    return kind_of(column) >= COLUMN_TEXT &&
           !is_among(column->data_type, "char varchar binary varbinary tinytext tinyblob");
}

static unsigned count_labels(const struct defined_column *column)
{
    unsigned count = 1;
    for (const char *at = column->type; (at = strstr(at, "','")); at++)
        count++;
    return count;
}

/*
 * In MySQL's JSON a date has the text of a string, and a decimal that of a double. So the values of
 * such types are summed up by their place in the document. Of a huge document it is only asked
 * whether its text gives it back, which a decimal that equals a double passes.
 */
static char *json_types(const char *name)
{
    return xasprintf(
        "IFNULL(CAST(IF(LENGTH(%1$s) > %2$zu, IF(%1$s = CAST(CAST(%1$s AS CHAR) AS JSON), NULL, "
        "' /* typed " JSON_TYPES_END "'), (SELECT CONCAT(' /* typed ', "
        "SUM(CRC32(CRC32(CONCAT(x.place, JSON_TYPE(x.item))))), ' " JSON_TYPES_END "') "
        "FROM JSON_TABLE(JSON_EXTRACT(%1$s, '$', '$**.*', '$**[*]'), '$[*]' "
        "COLUMNS (place FOR ORDINALITY, item JSON PATH '$')) x WHERE JSON_TYPE(x.item) IN "
        "('DECIMAL', 'DATE', 'TIME', 'DATETIME', 'TIMESTAMP', 'BIT', 'BLOB', 'OPAQUE'))) "
        "AS BINARY), '')",
        name, (size_t)TYPED_JSON_MAX);
}

static char *exact_value(const struct defined_column *column, const char *name, bool is_converted)
{
    enum column_kind kind = kind_of(column);
    if (kind == COLUMN_REAL) /* as text a FLOAT has only six digits; a sum would turn -0 into 0 */
        return xasprintf("%s * 1e0", name);
    if (kind == COLUMN_LABEL)
        return xasprintf("CONCAT(CAST(%s AS UNSIGNED), ':', CAST(CONVERT(%s USING utf8mb4) AS "
                         "BINARY))",
                         name, name);
    if (strcmp(column->data_type, "bit") == 0)
        return xasprintf("%s + 0", name);
    if (is_converted)
        return xasprintf("CAST(CONVERT(%s USING utf8mb4) AS BINARY)", name);
    return is_large(column) ? xasprintf("CAST(%s AS BINARY)", name) : xstrdup(name);
}

/* The name goes into SQL unquoted. */
static bool is_word(const char *text)
{
    while (isalnum((unsigned char)*text))
        text++;
    return !*text;
}

struct shape_column shape_column_of(const struct defined_column *ours,
                                    const struct defined_column *theirs,
                                    const struct key_part *part)
{
    bool is_key = part != NULL;
    struct buf quoted = {0};
    sql_put_name(&quoted, ours->name);

    enum column_kind kind = kind_of(ours);
    bool sorts_as_bytes =
        is_key && kind == COLUMN_TEXT && strcmp(ours->collation, theirs->collation) != 0;
    bool is_converted = sorts_as_bytes || !is_word(ours->charset) ||
                        (kind == COLUMN_TEXT && strcmp(ours->charset, theirs->charset) != 0);
    unsigned labels = kind == COLUMN_LABEL ? count_labels(ours) : 0;
    bool is_set = strcmp(ours->data_type, "set") == 0;
    struct shape_column column = {
        .name = xstrdup(ours->name),
        .kind = kind,
        .charset = xstrdup(is_converted || !*ours->charset ? "utf8mb4" : ours->charset),
        .exact = exact_value(ours, buf_text(&quoted), is_converted),
        .json_types = strcmp(ours->data_type, "json") == 0 ? json_types(buf_text(&quoted)) : NULL,
        .labels = !is_set && labels <= LISTED_LABELS_MAX ? labels : 0,
        .is_integer = is_among(ours->data_type, "tinyint smallint mediumint int bigint"),
        .is_descending = part && part->is_descending,
        .is_wide_set = is_set && labels >= SET_MEMBERS_MAX,
        .is_unbounded = is_large(ours) || is_large(theirs),
        .is_large = !is_key && (is_large(ours) || is_large(theirs)),
        .is_nullable = ours->is_nullable || theirs->is_nullable,
        .is_generated = theirs->is_generated,
        .is_in_time_zone = strcmp(ours->data_type, "timestamp") == 0,
        .sorts_as_bytes = sorts_as_bytes,
        .has_fixed_scale =
            kind == COLUMN_REAL && (strchr(ours->type, ',') || strchr(theirs->type, ',')),
    };
    column.ordered =
        xstrdup(sorts_as_bytes || column.has_fixed_scale ? column.exact : buf_text(&quoted));
    buf_free(&quoted);
    return column;
}

static char *select_large(const struct shape_column *column, size_t whole_max)
{
    const char *exact = column->exact;
    /* Some servers make NULL of a CAST that is longer than max_allowed_packet. */
    const char *raw = strstr(exact, "CAST(`") == exact ? column->ordered : exact;
    char *value = xasprintf("IF(LENGTH(%s) > %zu, CONCAT(_binary'%c', SHA2(%s, 256)), "
                            "CONCAT(_binary'%c', %s))",
                            raw, whole_max, LARGE_DIGEST, raw, LARGE_WHOLE, exact);
    if (!column->json_types)
        return value;
    char *with_types = xasprintf("CONCAT(%s, %s)", value, column->json_types);
    free(value);
    return with_types;
}

void shape_column_select(struct shape_column *column, size_t whole_max)
{
    column->selected = column->is_large ? select_large(column, whole_max) : xstrdup(column->exact);
}

/*
 * MySQL 8 sends a double whole, but cuts it to 22 characters when it makes a text of it. In JSON it
 * keeps all digits, and only adds ".0" to a whole number.
 */
void shape_column_put_as_sent(struct buf *sql, const struct shape_column *column)
{
    if (column->kind == COLUMN_REAL)
        buf_printf(sql,
                   "SUBSTRING_INDEX(SUBSTRING(REPLACE(JSON_ARRAY(%s), '.0]', ']'), 2), ']', 1)",
                   column->selected);
    else
        buf_printf(sql, "CONCAT(%s)", column->selected);
}

void shape_column_put_hashed(struct buf *sql, const struct shape_column *column, enum row_hash hash)
{
    if (column->kind < COLUMN_TEXT && column->kind != COLUMN_LABEL)
        shape_column_put_as_sent(sql, column);
    else if (hash == ROW_HASH_CRC32)
        buf_printf(sql, "CRC32(%s)", column->selected);
    else if (column->is_unbounded)
        buf_printf(sql, "SHA2(%s, 256)", column->selected);
    else
        buf_printf(sql, "HEX(%s)", column->selected);
}

void shape_column_free(struct shape_column *column)
{
    free(column->name);
    free(column->charset);
    free(column->exact);
    free(column->selected);
    free(column->ordered);
    free(column->json_types);
}
