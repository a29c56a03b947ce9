/* Decides from a table's two definitions by which key and which columns it is compared. */
#include "diff/sql/shape.h"

#include "common/mem.h"

/* Longer values are compared by their SHA-256, so a row's size is bounded. */
#define WHOLE_VALUE_MAX (64 * KIB)
#define WHOLE_VALUES_MAX MIB

static const char *const side_names[SIDE_COUNT] = {"source", "target"};

struct shape_builder {
    const struct diff_table *table;
    const struct definition *source, *target;
    const struct diff_options *options;
    struct shape *shape;
};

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

/* The columns. */

/* `part` is NULL unless the column is in the key. */
static void add_column(const struct shape_builder *builder, const char *name,
                       const struct key_part *part)
{
    struct unique_index all_unique = {builder->target->parts, builder->target->part_count};
    struct shape_column *column = &builder->shape->columns[builder->shape->column_count++];
    *column = shape_column_of(definition_find(builder->source, name),
                              definition_find(builder->target, name), part);
    column->is_generated |= builder->shape->is_sequence;
    column->is_unique = index_has(all_unique, name);
}

static void choose_selected(struct shape *shape)
{
    size_t large_count = 0;
    for (size_t i = 0; i < shape->column_count; i++)
        large_count += shape->columns[i].is_large;
    size_t whole_max = MIN(WHOLE_VALUE_MAX, WHOLE_VALUES_MAX / MAX(large_count, 1));

    for (size_t i = 0; i < shape->column_count; i++)
        shape_column_select(&shape->columns[i], whole_max);
}

void shape_put_row_text(struct buf *sql, const struct shape *shape, enum row_hash hash)
{
    buf_put_text(sql, "CONCAT_WS(',', _binary''");
    for (size_t i = shape_first_real_column(shape); i < shape->column_count; i++) {
        const struct shape_column *column = &shape->columns[i];
        buf_put_text(sql, column->is_nullable ? ", IFNULL(" : ", ");
        shape_column_put_hashed(sql, column, hash);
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
    for (size_t i = 0; i < shape->column_count; i++)
        shape_column_free(&shape->columns[i]);
    free(shape->columns);
    free(shape->table);
    free(shape->index[SIDE_SOURCE]);
    free(shape->index[SIDE_TARGET]);
    free(shape->kept_on_update);
    free(shape);
}
