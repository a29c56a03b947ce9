/*
 * Rows give keys. Where the log names no keys, it is made out which tables may have changed, and in
 * doubt that is all of them.
 *
 * Rows are read under the source's present definition of their table. If DDL has come between, a
 * key may be wrong. That misses nothing, since the DDL has the table compared whole.
 */
#include "diff/changed/harvest.h"

#include "common/mem.h"
#include "diff/changed/key_text.h"

#define PREPARED_MAX 4096
#define DESCRIBED_MAX 5000

void harvest_restart(struct harvest *harvest, struct log_position new_from)
{
    changed_set_restart(&harvest->set);
    harvest->new_from = new_from;
    harvest->cascaded.count = harvest->prepared_count = 0;
    harvest->is_survey_fresh = harvest->has_unsure_statement = false;
}

void harvest_free(struct harvest *harvest)
{
    changed_set_free(&harvest->set);
    side_effects_free(&harvest->effects);
    free(harvest->cascaded.items);
    free(harvest->prepared);
    decoded_row_free(&harvest->row);
    scratch_free(&harvest->room);
    buf_free(&harvest->text);
    buf_free(&harvest->key);
}

/* Cascades. */

/* Any of the table's rows may have changed, and so may those of all its descendants. */
static void widen_with_descendants(struct harvest *harvest, uint32_t hash)
{
    const struct side_effects *effects = &harvest->effects;
    struct summary_keys waiting = {0};
    summary_keys_add(&waiting, hash);
    while (waiting.count && !harvest->set.why_all_whole) {
        uint32_t table = waiting.items[--waiting.count];
        if (summary_keys_have(&harvest->cascaded, table))
            continue;
        summary_keys_add(&harvest->cascaded, table);
        changed_set_widen_by_hash(&harvest->set, table);
        for (const struct cascade *cascade = cascade_first(effects, table); cascade;
             cascade = cascade_next(effects, cascade))
            summary_keys_add(&waiting, cascade->child);
    }
    free(waiting.items);
}

static bool updates_column(struct harvest *harvest, const struct row_table *table,
                           struct rows_event event, const char *name)
{
    struct decoded_row *row = &harvest->row;
    struct error ignored;
    size_t column = 0;
    while (column < table->column_count && strcasecmp(table->columns[column].name, name) != 0)
        column++;
    while (event.rows.left) {
        if (column == table->column_count || !rows_next(&event, table, row, &ignored))
            return true;
        const struct cell *after = &row->cells[IMAGE_AFTER][column];
        if (after->state != CELL_ABSENT &&
            !cells_are_equal(&row->cells[IMAGE_BEFORE][column], after))
            return true;
    }
    return false;
}

/* `table` is NULL if it is not defined. A versioned table logs a delete as an update. */
static bool sets_off(struct harvest *harvest, const struct cascade *cascade,
                     const struct row_table *table, const struct rows_event *event)
{
    if (event->change != ROW_UPDATE)
        return event->change == ROW_DELETE && cascade->follows_delete;
    return !table || table->is_versioned ||
           (cascade->follows_update && updates_column(harvest, table, *event, cascade->column));
}

/* Rows. */

bool harvest_needs_definition(const struct harvest *harvest, const struct changed_table *table)
{
    return !table->is_described && harvest->set.described_count < DESCRIBED_MAX &&
           (table->is_wanted || cascade_first(&harvest->effects, table->hash));
}

/* NULL unless the definition fits the map. */
static const struct row_table *define(struct changed_table *table, struct mapped_table *mapped)
{
    struct error ignored;
    if (mapped->was_named || !table->is_described)
        return mapped->defined;
    mapped->was_named = true;
    mapped->defined = row_table_parse(mapped->logged->flavour, mapped->map, &ignored);
    if (!row_table_define(mapped->defined, &table->described->definition, &ignored)) {
        row_table_free(mapped->defined);
        mapped->defined = NULL;
        table->is_stale = true;
    } else if (!table->keys.column) {
        table->keys.column = key_list_column(mapped->defined);
    }
    return mapped->defined;
}

static bool add_key(struct harvest *harvest, struct changed_table *table,
                    const struct row_table *defined, enum image_side side)
{
    if (!harvest->row.cells[side])
        return true;
    harvest->text.len = harvest->key.len = 0;
    if (!key_put_text(&harvest->text, defined, &harvest->row, side, &harvest->room))
        return false;
    buf_put_lenenc_bytes(&harvest->key, harvest->text.data, harvest->text.len);
    changed_set_add_key(&harvest->set, table, slice_of(&harvest->key));
    return true;
}

/* It pauses only between events, so a huge one has a limit of its own. */
static void add_keys(struct harvest *harvest, struct changed_table *table,
                     const struct row_table *defined, struct rows_event event)
{
    struct changed_set *set = &harvest->set;
    size_t most = harvest->key_bytes_max * (harvest->pauses_when_full ? 2 : 1);
    struct error ignored;
    while (event.rows.left && !table->is_whole) {
        if (!defined || !rows_next(&event, defined, &harvest->row, &ignored) ||
            !add_key(harvest, table, defined, IMAGE_BEFORE) ||
            !add_key(harvest, table, defined, IMAGE_AFTER))
            changed_set_widen(set, table);
        else if (set->key_bytes > most)
            changed_set_widen_largest(set);
    }
    harvest->is_full = harvest->pauses_when_full && set->key_bytes > harvest->key_bytes_max;
}

static bool take_rows(struct harvest *harvest, struct changed_table *table,
                      struct change_reader *reader, struct error *err)
{
    const struct cascade *cascade = cascade_first(&harvest->effects, table->hash);
    bool wants_keys = table->is_wanted && !table->is_whole &&
                      !summary_keys_have(&harvest->set.whole, table->hash);
    struct rows_event event;
    if (!cascade && !wants_keys)
        return true;
    if (!event_stream_rows(&reader->stream, &event, err))
        return false;
    const struct row_table *defined = define(table, reader->table);
    for (; cascade; cascade = cascade_next(&harvest->effects, cascade)) {
        if (!summary_keys_have(&harvest->cascaded, cascade->child) &&
            sets_off(harvest, cascade, defined, &event))
            widen_with_descendants(harvest, cascade->child);
    }
    if (wants_keys)
        add_keys(harvest, table, defined, event);
    return true;
}

static enum visit_result visit_rows(struct harvest *harvest, struct change_reader *reader,
                                    struct error *err)
{
    struct mapped_table *mapped = reader->table;
    if (!mapped->note)
        mapped->note =
            changed_set_enter(&harvest->set, mapped->logged->database, mapped->logged->name);
    struct changed_table *table = mapped->note;
    if (!table)
        return VISIT_GO_ON;
    if (!table->is_classified || harvest_needs_definition(harvest, table)) {
        harvest->asks_about = table;
        return VISIT_PAUSE_AGAIN;
    }
    if (!take_rows(harvest, table, reader, err))
        return VISIT_FAILED;
    return harvest->is_full ? VISIT_PAUSE : VISIT_GO_ON;
}

/* XA. */

static uint64_t hash_xid(const struct change_reader *reader)
{
    struct reader xid = change_reader_xid(reader);
    return slice_hash((struct slice){xid.at, xid.left});
}

static void note_prepared(struct harvest *harvest, struct log_position start)
{
    if (harvest->prepared_count == PREPARED_MAX)
        return;
    harvest->prepared = array_grow(harvest->prepared, &harvest->prepared_capacity,
                                   harvest->prepared_count + 1, sizeof *harvest->prepared);
    harvest->prepared[harvest->prepared_count++] =
        (struct prepared_xa){harvest->ended_xid_hash, start};
}

static bool is_new(const struct harvest *harvest, struct log_position position)
{
    return log_position_compare(position, harvest->new_from) >= 0;
}

static void note_xa_outcome(struct harvest *harvest, const struct change_reader *reader)
{
    uint64_t xid_hash = hash_xid(reader);
    for (size_t i = 0; i < harvest->prepared_count; i++) {
        if (harvest->prepared[i].xid_hash == xid_hash) {
            harvest->prepared[i] = harvest->prepared[--harvest->prepared_count];
            return;
        }
    }
    if (reader->query_kind == QUERY_XA_COMMIT && is_new(harvest, reader->txn.start))
        changed_set_widen_all(&harvest->set,
                              "an XA transaction was prepared long before its commit");
}

struct log_position harvest_resume_at(const struct harvest *harvest, struct log_position end)
{
    for (size_t i = 0; i < harvest->prepared_count; i++) {
        struct log_position start = harvest->prepared[i].start;
        if (is_new(harvest, start) && log_position_compare(start, end) < 0)
            end = start;
    }
    return end;
}

/* Statements. */

struct statement_visit {
    struct harvest *harvest;
    bool names_any, changes_side_effects;
};

static void note_written(void *arg, const struct named_table *table)
{
    struct statement_visit *visit = arg;
    uint32_t hash = table_text_hash(table->database, table->name);
    visit->names_any = true;
    widen_with_descendants(visit->harvest, hash);
    if (summary_keys_have(&visit->harvest->effects.indirect, hash))
        changed_set_widen_all(&visit->harvest->set,
                              "a statement has written through a view or a trigger");
}

static void note_altered(void *arg, const struct named_table *table)
{
    const struct statement_visit *visit = arg;
    uint32_t hash = table_text_hash(table->database, table->name);
    changed_set_note_ddl(&visit->harvest->set, hash);
    if (table->may_change_rows && visit->changes_side_effects)
        widen_with_descendants(visit->harvest, hash);
    else if (table->may_change_rows)
        changed_set_widen_by_hash(&visit->harvest->set, hash);
}

/* A fresh survey shows the side effects after this DDL, which earlier writes may not have had. */
static void take_ddl(struct harvest *harvest, const struct logged_query *query)
{
    bool changes_side_effects = ddl_may_change_side_effects(query->text);
    query_each_table(query, note_altered,
                     &(struct statement_visit){harvest, false, changes_side_effects});
    if (changes_side_effects && harvest->has_unsure_statement)
        changed_set_widen_all(&harvest->set, "a statement may have written through a view or a "
                                             "trigger that has changed since");
    harvest->asks_survey = changes_side_effects && !harvest->is_survey_fresh;
}

static enum visit_result visit_query(struct harvest *harvest, const struct change_reader *reader)
{
    struct statement_visit visit = {.harvest = harvest};
    switch (reader->query_kind) {
    case QUERY_XA_END:
        harvest->ended_xid_hash = hash_xid(reader);
        break;
    case QUERY_XA_COMMIT:
    case QUERY_XA_ROLLBACK:
        note_xa_outcome(harvest, reader);
        break;
    case QUERY_DML:
        query_each_table(&reader->query, note_written, &visit);
        harvest->has_unsure_statement |= harvest->is_survey_fresh;
        if (!visit.names_any)
            changed_set_widen_all(&harvest->set, "a statement has written through a function");
        break;
    case QUERY_DDL:
        take_ddl(harvest, &reader->query);
        break;
    default:
        break;
    }
    return harvest->asks_survey ? VISIT_PAUSE : VISIT_GO_ON;
}

enum visit_result harvest_visit(struct harvest *harvest, struct change_reader *reader,
                                struct error *err)
{
    if (reader->item == ITEM_ROWS)
        return visit_rows(harvest, reader, err);
    if (reader->item == ITEM_QUERY)
        return visit_query(harvest, reader);
    if (reader->item == ITEM_XA_PREPARE)
        note_prepared(harvest, reader->txn.start);
    if (reader->item == ITEM_UNKNOWN)
        changed_set_widen_all(&harvest->set, "the log has an event that this release cannot read");
    return VISIT_GO_ON;
}
