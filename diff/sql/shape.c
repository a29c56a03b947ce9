/* Decides from a table's two definitions by which key and in which form it is compared. */
#include "diff/sql/shape.h"

#include "common/mem.h"

#include <ctype.h>

/* Longer values are compared by their SHA-256, so a row's size is bounded. */
#define WHOLE_VALUE_MAX (64 * KIB)
#define WHOLE_VALUES_MAX (MIB)
#define LISTED_LABELS_MAX 256
#define SET_MEMBERS_MAX 64
/* The time in which MySQL lists the values of a document grows faster than its size. */
#define TYPED_JSON_MAX MIB

static const char *const side_names[SIDE_COUNT] = {"source", "target"};

struct shape_builder {
    const struct diff_table *table;
    const struct definition *source, *target;
    const struct diff_options *options;
    struct shape *shape;
};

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

static bool is_ignored(const struct shape_builder *builder, const char *column)
{
    return diff_ignores_column(builder->options, builder->table->database, builder->table->name,
                               column);
}

/*
 * A current row's ROW END is the version's largest time. Its ROW START is a local transaction id or
 * a time that no repair can write.
 */
static bool is_period(const struct defined_column *column)
{
    return column && (column->is_row_start || column->is_row_end);
}

static bool check_columns(const struct shape_builder *builder, const struct definition *sides,
                          enum side side, struct error *err)
{
    for (size_t i = 0; i < sides[side].column_count; i++) {
        const struct defined_column *ours = &sides[side].columns[i];
        const struct defined_column *theirs = definition_find(&sides[!side], ours->name);
        if (is_ignored(builder, ours->name) || (is_period(ours) && (!theirs || is_period(theirs))))
            continue;
        if (!theirs)
            return fail(err, "column `%s` is missing on the %s", ours->name, side_names[!side]);
        if (is_period(ours))
            return fail(err, "column `%s` is a period column only on the %s", ours->name,
                        side_names[side]);
        /* A change of character set may turn TEXT into MEDIUMTEXT. */
        bool are_texts = strstr(ours->data_type, "text") && strstr(theirs->data_type, "text");
        if (!are_texts && strcmp(ours->type, theirs->type) != 0)
            return fail(err, "column `%s` is %.200s on the %s and %.200s on the %s", ours->name,
                        ours->type, side_names[side], theirs->type, side_names[!side]);
    }
    return true;
}

/* Choosing the key. */

struct unique_index {
    const struct key_part *parts;
    size_t count;
};

/* Start with a zeroed one. */
static bool next_index(const struct definition *definition, struct unique_index *index)
{
    size_t first = index->parts ? (size_t)(index->parts - definition->parts) + index->count : 0;
    size_t end = first;
    while (end < definition->part_count &&
           strcmp(definition->parts[end].index, definition->parts[first].index) == 0)
        end++;
    if (end > first)
        *index = (struct unique_index){definition->parts + first, end - first};
    return end > first;
}

static bool is_usable(const struct shape_builder *builder, const struct definition *definition,
                      struct unique_index index)
{
    for (size_t i = 0; i < index.count; i++) {
        const struct defined_column *column = definition_find(definition, index.parts[i].column);
        if (!column || column->is_nullable || is_period(column) ||
            is_ignored(builder, column->name))
            return false;
    }
    return true;
}

static bool have_same_columns(struct unique_index a, struct unique_index b)
{
    for (size_t i = 0; i < a.count && i < b.count; i++) {
        if (strcasecmp(a.parts[i].column, b.parts[i].column) != 0)
            return false;
    }
    return a.count == b.count;
}

static bool is_ordered(struct unique_index index)
{
    for (size_t i = 0; i < index.count; i++) {
        if (!index.parts[i].is_ordered)
            return false;
    }
    return true;
}

/* The first index that is unique on both sides; one that can be read in order if there is any. */
static void choose_key(const struct shape_builder *builder, struct unique_index key[SIDE_COUNT])
{
    for (struct unique_index ours = {0}; next_index(builder->source, &ours);) {
        for (struct unique_index theirs = {0}; next_index(builder->target, &theirs);) {
            if (!have_same_columns(ours, theirs) || !is_usable(builder, builder->source, ours) ||
                !is_usable(builder, builder->target, theirs))
                continue;
            bool is_best = is_ordered(ours) && is_ordered(theirs);
            if (is_best || !key[SIDE_SOURCE].count) {
                key[SIDE_SOURCE] = ours;
                key[SIDE_TARGET] = theirs;
            }
            if (is_best)
                return;
        }
    }
}

static bool index_has(struct unique_index index, const char *column)
{
    for (size_t i = 0; i < index.count; i++) {
        if (strcasecmp(index.parts[i].column, column) == 0)
            return true;
    }
    return false;
}

/* Reading each column. */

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

/* `part` is NULL unless the column is in the key. */
static void add_column(const struct shape_builder *builder, const char *name,
                       const struct key_part *part)
{
    bool is_key = part != NULL;
    const struct defined_column *ours = definition_find(builder->source, name);
    const struct defined_column *theirs = definition_find(builder->target, name);
    struct buf quoted = {0};
    sql_put_name(&quoted, ours->name);

    enum column_kind kind = kind_of(ours);
    bool sorts_as_bytes =
        is_key && kind == COLUMN_TEXT && strcmp(ours->collation, theirs->collation) != 0;
    bool is_converted = sorts_as_bytes || !is_word(ours->charset) ||
                        (kind == COLUMN_TEXT && strcmp(ours->charset, theirs->charset) != 0);
    unsigned labels = kind == COLUMN_LABEL ? count_labels(ours) : 0;
    bool is_set = strcmp(ours->data_type, "set") == 0;
    struct unique_index all_unique = {builder->target->parts, builder->target->part_count};
    struct shape_column *column = &builder->shape->columns[builder->shape->column_count++];
    *column = (struct shape_column){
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
        .is_generated = theirs->is_generated || builder->shape->is_sequence,
        .is_unique = index_has(all_unique, name),
        .is_in_time_zone = strcmp(ours->data_type, "timestamp") == 0,
        .sorts_as_bytes = sorts_as_bytes,
        .has_fixed_scale =
            kind == COLUMN_REAL && (strchr(ours->type, ',') || strchr(theirs->type, ',')),
    };
    column->ordered =
        xstrdup(sorts_as_bytes || column->has_fixed_scale ? column->exact : buf_text(&quoted));
    buf_free(&quoted);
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

static void choose_selected(struct shape *shape)
{
    size_t large_count = 0;
    for (size_t i = 0; i < shape->column_count; i++)
        large_count += shape->columns[i].is_large;
    size_t whole_max = MIN(WHOLE_VALUE_MAX, WHOLE_VALUES_MAX / MAX(large_count, 1));

    for (size_t i = 0; i < shape->column_count; i++) {
        struct shape_column *column = &shape->columns[i];
        column->selected =
            column->is_large ? select_large(column, whole_max) : xstrdup(column->exact);
    }
}

/*
 * MySQL 8 sends a double whole, but cuts it to 22 characters when it makes a text of it. In JSON it
 * keeps all digits, and only adds ".0" to a whole number.
 */
void shape_put_as_sent(struct buf *sql, const struct shape_column *column)
{
    if (column->kind == COLUMN_REAL)
        buf_printf(sql,
                   "SUBSTRING_INDEX(SUBSTRING(REPLACE(JSON_ARRAY(%s), '.0]', ']'), 2), ']', 1)",
                   column->selected);
    else
        buf_printf(sql, "CONCAT(%s)", column->selected);
}

/* It holds no comma, and is short: a text above max_allowed_packet would turn into NULL. */
static void put_hashed_value(struct buf *sql, const struct shape_column *column, enum row_hash hash)
{
    if (column->kind < COLUMN_TEXT && column->kind != COLUMN_LABEL)
        shape_put_as_sent(sql, column);
    else if (hash == ROW_HASH_CRC32)
        buf_printf(sql, "CRC32(%s)", column->selected);
    else if (column->is_unbounded)
        buf_printf(sql, "SHA2(%s, 256)", column->selected);
    else
        buf_printf(sql, "HEX(%s)", column->selected);
}

void shape_put_row_text(struct buf *sql, const struct shape *shape, enum row_hash hash)
{
    buf_put_text(sql, "CONCAT_WS(',', _binary''");
    for (size_t i = shape_first_real_column(shape); i < shape->column_count; i++) {
        const struct shape_column *column = &shape->columns[i];
        buf_put_text(sql, column->is_nullable ? ", IFNULL(" : ", ");
        put_hashed_value(sql, column, hash);
        buf_put_text(sql, column->is_nullable ? ", 'N')" : "");
    }
    buf_put_text(sql, ")");
}

static void make_up_column(struct shape_column *column, enum column_kind kind, const char *sql)
{
    *column = (struct shape_column){.name = xstrdup(""),
                                    .kind = kind,
                                    .charset = xstrdup(""),
                                    .exact = xstrdup(sql),
                                    .ordered = xstrdup(sql)};
}

static void add_columns(const struct shape_builder *builder, struct unique_index key)
{
    struct shape *shape = builder->shape;
    shape->columns =
        xcalloc(builder->source->column_count + MULTISET_COLUMNS, sizeof *shape->columns);
    if (shape->is_multiset) {
        make_up_column(&shape->columns[MULTISET_DIGEST], COLUMN_BYTES, "");
        make_up_column(&shape->columns[MULTISET_COUNT], COLUMN_NUMBER, "COUNT(*)");
        shape->column_count = MULTISET_COLUMNS;
    }
    for (size_t i = 0; i < key.count; i++)
        add_column(builder, key.parts[i].column, &key.parts[i]);
    for (size_t i = 0; i < builder->source->column_count; i++) {
        const char *name = builder->source->columns[i].name;
        if (!is_ignored(builder, name) && !index_has(key, name) &&
            !is_period(&builder->source->columns[i]))
            add_column(builder, name, NULL);
    }
    choose_selected(shape);
    shape->key_count = shape->is_multiset ? 1 : key.count;
    shape->compared_count = shape->is_multiset ? MULTISET_COLUMNS : shape->column_count;
}

void shape_put_digest(struct buf *sql, const struct shape *shape)
{
    buf_put_text(sql, "UNHEX(LEFT(SHA2(");
    shape_put_row_text(sql, shape, ROW_HASH_SHA256);
    buf_printf(sql, ", 256), %d))", 2 * ROW_DIGEST_SIZE);
}

static void define_digest(struct shape *shape)
{
    struct buf sql = {0};
    shape_put_digest(&sql, shape);
    struct shape_column *digest = &shape->columns[MULTISET_DIGEST];
    free(digest->selected);
    free(digest->ordered);
    digest->ordered = xstrdup(buf_text(&sql));
    digest->selected = buf_take_text(&sql);
}

static char *list_stamped_columns(const struct definition *target)
{
    struct buf sql = {0};
    for (size_t i = 0; i < target->column_count; i++) {
        if (!target->columns[i].is_stamped_on_update)
            continue;
        buf_put_text(&sql, ", ");
        sql_put_name(&sql, target->columns[i].name);
        buf_put_text(&sql, " = ");
        sql_put_name(&sql, target->columns[i].name);
    }
    return buf_take_text(&sql);
}

static uint64_t take_fingerprint(const struct shape_builder *builder)
{
    struct buf text = {0};
    buf_printf(&text, "%zu", builder->shape->key_count);
    for (size_t i = 0; i < builder->shape->column_count; i++) {
        const struct shape_column *column = &builder->shape->columns[i];
        const struct defined_column *defined = definition_find(builder->source, column->name);
        buf_printf(&text, ";%s %s %s", column->selected, defined ? defined->type : "",
                   defined ? defined->collation : "");
        buf_put_text(&text, column->is_descending ? " DESC" : "");
    }
    uint64_t fingerprint = slice_hash(slice_of(&text));
    buf_free(&text);
    return fingerprint;
}

static bool can_read_in_order(const struct shape *shape, const struct unique_index key[SIDE_COUNT])
{
    for (size_t i = 0; i < shape->key_count; i++) {
        const struct shape_column *column = &shape->columns[i];
        if (column->sorts_as_bytes || column->has_fixed_scale)
            return false;
        /* The servers find no range of labels in an index, so each chunk would cost a scan. */
        if (column->kind == COLUMN_LABEL && !column->labels)
            return false;
    }
    return key[SIDE_SOURCE].count && is_ordered(key[SIDE_SOURCE]) && is_ordered(key[SIDE_TARGET]);
}

struct shape *shape_new(const struct diff_table *table, const struct definition sides[SIDE_COUNT],
                        const struct diff_options *options, struct error *err)
{
    struct shape_builder builder = {table, &sides[SIDE_SOURCE], &sides[SIDE_TARGET], options, NULL};
    if (!builder.source->exists || !builder.target->exists) {
        error_set(err, 0, "the table is missing on the %s", side_names[builder.source->exists]);
        return NULL;
    }
    if (builder.source->is_sequence != builder.target->is_sequence) {
        error_set(err, 0, "it is a sequence only on the %s",
                  side_names[builder.target->is_sequence]);
        return NULL;
    }
    if (!check_columns(&builder, sides, SIDE_SOURCE, err) ||
        !check_columns(&builder, sides, SIDE_TARGET, err))
        return NULL;

    struct unique_index key[SIDE_COUNT] = {0};
    choose_key(&builder, key);
    struct buf name = {0};
    put_table_name(&name, table);
    struct shape *shape = builder.shape = xmalloc(sizeof *shape);
    *shape = (struct shape){
        .table = buf_take_text(&name),
        .kept_on_update = list_stamped_columns(builder.target),
        .is_multiset = key[SIDE_SOURCE].count == 0 && !builder.source->is_sequence,
        .is_sequence = builder.source->is_sequence,
        .has_snapshots = builder.source->has_snapshots && builder.target->has_snapshots,
        .has_parents = builder.source->has_parents || builder.target->has_parents,
    };
    add_columns(&builder, key[SIDE_SOURCE]);
    if (shape->is_multiset)
        define_digest(shape);
    for (size_t side = 0; side < SIDE_COUNT && can_read_in_order(shape, key); side++)
        shape->index[side] = xstrdup(key[side].parts->index);
    shape->fingerprint = take_fingerprint(&builder);
    return shape;
}

void shape_use_scans(struct shape *shape)
{
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        free(shape->index[side]);
        shape->index[side] = NULL;
    }
    shape->finds_by_bytes = !shape->is_multiset && !shape->is_sequence;
}

void shape_list_omissions(const struct diff_table *table, const struct definition sides[SIDE_COUNT],
                          const struct diff_options *options, struct omissions *omissions)
{
    const struct definition *source = &sides[SIDE_SOURCE], *target = &sides[SIDE_TARGET];
    if (!source->statement || !target->statement)
        omissions_add(omissions, OMITTED_UNSEEN_COLUMNS, "%s.%s", table->database, table->name);
    if (source->is_versioned || target->is_versioned)
        omissions_add(omissions, OMITTED_HISTORY, "%s.%s", table->database, table->name);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < sides[side].column_count; i++) {
            const char *name = sides[side].columns[i].name;
            if ((side == SIDE_SOURCE || !definition_find(source, name)) &&
                diff_ignores_column(options, table->database, table->name, name))
                omissions_add(omissions, OMITTED_IGNORED_COLUMN, "%s.%s.%s", table->database,
                              table->name, name);
        }
    }
}

void shape_free(struct shape *shape)
{
    if (!shape)
        return;
    for (size_t i = 0; i < shape->column_count; i++) {
        struct shape_column *column = &shape->columns[i];
        free(column->name);
        free(column->charset);
        free(column->exact);
        free(column->selected);
        free(column->ordered);
        free(column->json_types);
    }
    free(shape->columns);
    free(shape->table);
    free(shape->index[SIDE_SOURCE]);
    free(shape->index[SIDE_TARGET]);
    free(shape->kept_on_update);
    free(shape);
}
