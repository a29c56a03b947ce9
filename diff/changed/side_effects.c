/*
 * Lists the source's foreign keys, views and triggers. A foreign key's rules are read from SHOW
 * CREATE TABLE, since MariaDB's catalogue hides them from an account that has only SELECT.
 */
#include "diff/changed/side_effects.h"

#include "common/mem.h"
#include "common/search.h"
#include "diff/servers/chunk.h"
#include "diff/servers/definition.h"

#define LIST_BYTES_MAX (16 * MIB)
#define INDIRECT_MAX 200000

#define LIST_FOREIGN_KEYS                                                                     \
    "SELECT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, "             \
    "REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE " \
    "WHERE REFERENCED_TABLE_NAME IS NOT NULL ORDER BY 1, 2"
#define LIST_INDIRECT                                                                           \
    "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE = 'VIEW' " \
    "UNION ALL SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE FROM information_schema.TRIGGERS"

enum { CHILD_SCHEMA, CHILD, CONSTRAINT, PARENT_SCHEMA, PARENT, PARENT_COLUMN, FIELD_COUNT };

struct effect_survey {
    struct link *link;
    struct side_effects *effects;
    step_fn *done;
    void *arg;
    struct chunk foreign_keys; /* the key of a row is its child table */
    size_t next;
    bool is_overfull;
};

void side_effects_free(struct side_effects *effects)
{
    for (size_t i = 0; i < effects->count; i++)
        free(effects->cascades[i].column);
    free(effects->cascades);
    free(effects->indirect.items);
    *effects = (struct side_effects){0};
}

static bool has_lower_parent(const void *cascade, const void *parent)
{
    return ((const struct cascade *)cascade)->parent < *(const uint32_t *)parent;
}

static int compare_parents(const void *a, const void *b)
{
    const struct cascade *one = a, *other = b;
    return (one->parent > other->parent) - (one->parent < other->parent);
}

const struct cascade *cascade_first(const struct side_effects *effects, uint32_t parent)
{
    size_t at = lower_bound(effects->cascades, effects->count, sizeof *effects->cascades, &parent,
                            has_lower_parent);
    return at < effects->count && effects->cascades[at].parent == parent ? &effects->cascades[at]
                                                                         : NULL;
}

const struct cascade *cascade_next(const struct side_effects *effects,
                                   const struct cascade *cascade)
{
    const struct cascade *next = cascade + 1;
    return next < effects->cascades + effects->count && next->parent == cascade->parent ? next
                                                                                        : NULL;
}

bool ddl_may_change_side_effects(struct reader statement)
{
    static const char *const words[] = {"REFERENCES", "FOREIGN", "RENAME", "TRIGGER", "VIEW"};
    for (size_t at = 0; at < statement.left; at++) {
        for (size_t i = 0; i < ARRAY_LEN(words); i++) {
            size_t length = strlen(words[i]);
            if ((statement.at[at] & ~0x20) == words[i][0] && length <= statement.left - at &&
                strncasecmp((const char *)statement.at + at, words[i], length) == 0)
                return true;
        }
    }
    return false;
}

static bool has_rule(const char *text, const char *event)
{
    char *cascades = xasprintf(" ON %s CASCADE", event), *sets = xasprintf(" ON %s SET ", event);
    bool has = !text || strstr(text, cascades) || strstr(text, sets);
    free(cascades);
    free(sets);
    return has;
}

void cascade_read_rules(struct cascade *cascade, const char *statement, const char *constraint)
{
    struct buf opening = {0};
    buf_put_text(&opening, "\n  CONSTRAINT ");
    sql_put_name(&opening, constraint);
    buf_put_text(&opening, " FOREIGN KEY ");
    const char *start = strstr(statement, buf_text(&opening));
    const char *end = start ? strstr(start + opening.len, ",\n  CONSTRAINT ") : NULL;
    char *text = start ? xstrndup(start, end ? (size_t)(end - start) : strlen(start)) : NULL;
    cascade->follows_update = has_rule(text, "UPDATE");
    cascade->follows_delete = has_rule(text, "DELETE");
    free(text);
    buf_free(&opening);
}

/* Asking. */

static void read_fields(struct slice row, char **fields, size_t count)
{
    struct reader in = reader_over(row.bytes, row.size);
    for (size_t i = 0; i < count; i++) {
        char *text = sql_read_text(&in);
        fields[i] = text ? text : xstrdup("");
    }
}

static void free_fields(char **fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(fields[i]);
}

static void add_cascade(struct side_effects *effects, struct slice row, const char *statement)
{
    char *fields[FIELD_COUNT];
    read_fields(row, fields, FIELD_COUNT);
    struct cascade cascade = {.parent = table_text_hash(fields[PARENT_SCHEMA], fields[PARENT]),
                              .child = table_text_hash(fields[CHILD_SCHEMA], fields[CHILD])};
    cascade_read_rules(&cascade, statement, fields[CONSTRAINT]);
    if (cascade.follows_update || cascade.follows_delete) {
        cascade.column = xstrdup(fields[PARENT_COLUMN]);
        effects->cascades =
            array_grow(effects->cascades, &effects->capacity, effects->count + 1, sizeof cascade);
        effects->cascades[effects->count++] = cascade;
    }
    free_fields(fields, FIELD_COUNT);
}

static void ask_next_child(void *arg);

static void on_statement(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct effect_survey *survey = arg;
    const struct chunk *list = &survey->foreign_keys;
    const char *statement = failure ? NULL : sql_value(result, 0, 1);
    struct slice child = chunk_key(list, &list->rows[survey->next]);
    do
        add_cascade(survey->effects, chunk_whole(list, &list->rows[survey->next]),
                    statement ? statement : "");
    while (++survey->next < list->count &&
           slice_equal(child, chunk_key(list, &list->rows[survey->next])));
    ask_next_child(survey);
}

static void ask_next_child(void *arg)
{
    struct effect_survey *survey = arg;
    struct side_effects *effects = survey->effects;
    const struct chunk *list = &survey->foreign_keys;
    if (survey->is_overfull) {
        link_fail(survey->link, FAULT_LASTING, "%s has too many foreign keys, views or triggers",
                  survey->link->source.name);
    } else if (survey->next < list->count) {
        char *names[CONSTRAINT];
        read_fields(chunk_whole(list, &list->rows[survey->next]), names, ARRAY_LEN(names));
        struct buf sql = {0};
        buf_put_text(&sql, "SHOW CREATE TABLE ");
        put_table_name(&sql,
                       &(struct diff_table){.database = names[CHILD_SCHEMA], .name = names[CHILD]});
        free_fields(names, ARRAY_LEN(names));
        server_try(&survey->link->source, buf_take_text(&sql), on_statement, survey);
    } else {
        if (effects->count)
            qsort(effects->cascades, effects->count, sizeof *effects->cascades, compare_parents);
        survey->done(survey->arg);
    }
}

static void on_foreign_key(void *arg, const struct sql_row *row)
{
    struct effect_survey *survey = arg;
    survey->is_overfull |= survey->foreign_keys.bytes.len > LIST_BYTES_MAX;
    if (!survey->is_overfull)
        chunk_add(&survey->foreign_keys, row_of(row), CONSTRAINT);
}

static void on_indirect(void *arg, const struct sql_row *row)
{
    struct effect_survey *survey = arg;
    char *names[2];
    read_fields(row_of(row), names, ARRAY_LEN(names));
    survey->is_overfull |= survey->effects->indirect.count == INDIRECT_MAX;
    if (!survey->is_overfull)
        summary_keys_add(&survey->effects->indirect, table_text_hash(names[0], names[1]));
    free_fields(names, ARRAY_LEN(names));
}

static void list_foreign_keys(void *arg)
{
    struct effect_survey *survey = arg;
    server_stream(&survey->link->source, xstrdup(LIST_FOREIGN_KEYS), on_foreign_key, ask_next_child,
                  survey);
}

struct effect_survey *survey_start(struct link *link, struct side_effects *effects, step_fn *done,
                                   void *arg)
{
    struct effect_survey *survey = xmalloc(sizeof *survey);
    *survey = (struct effect_survey){.link = link, .effects = effects, .done = done, .arg = arg};
    side_effects_free(effects);
    server_stream(&link->source, xstrdup(LIST_INDIRECT), on_indirect, list_foreign_keys, survey);
    return survey;
}

void survey_free(struct effect_survey *survey)
{
    if (!survey)
        return;
    chunk_free(&survey->foreign_keys);
    free(survey);
}
