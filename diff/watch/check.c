/*
 * One check of one table, in up to two walks. The first saves nothing, and as a rule it finds
 * nothing new. If it does, the second decides its findings and the earlier ones once more, as a
 * diff with samples and a repair script, which then replaces what was shown.
 */
#include "diff/watch/watch.h"

#include "common/mem.h"

#define FINDINGS_MAX 10000 /* of one table */
#define FOUND_BYTES_MAX (4 * MIB)
#define DEFINITIONS_KEPT_MAX 2000 /* tables */

static void ignore_advance(void *arg UNUSED)
{
}

static void end_walk(struct table_check *check)
{
    walk_free(check->walk);
    script_free(check->script);
    check->walk = NULL;
    check->script = NULL;
}

static void forget_record(struct table_check *check)
{
    end_walk(check);
    diff_table_free(&check->record);
    check->record = (struct diff_table){0};
}

void check_abandon(struct watch *watch)
{
    struct table_check *check = &watch->check;
    end_walk(check);
    findings_discard(watch, &check->record);
    forget_record(check);
    chunk_free(&check->found.keys);
    pass_place_free(&check->reached);
    *check = (struct table_check){0};
}

static void finish(void *arg)
{
    struct watch *watch = arg;
    struct table_check *check = &watch->check;
    struct table_watch *table = check->table;
    const struct diff_table *shown = findings_of(watch, table);
    step_fn *done = check->done;
    if (check->has_overflowed && shown)
        table->overflowed_at = diff_rows_listed(&shown->counts);
    if (check->place) {
        pass_place_free(check->place);
        *check->place = check->reached;
        check->reached = (struct pass_place){0};
    }
    table->faults = 0;
    diff_set_error(&table->error, NULL);
    check_abandon(watch);
    done(watch);
}

/* Keys. */

/* Whether it is new. */
static bool add_key(struct table_check *check, struct slice key)
{
    struct chunk *keys = &check->found.keys;
    struct buf row = {0};
    buf_put_lenenc_bytes(&row, key.size ? (const void *)key.bytes : "", key.size);
    bool is_new = !chunk_find(keys, slice_of(&row));
    bool has_room = keys->count < FINDINGS_MAX && keys->bytes.len < FOUND_BYTES_MAX;
    if (is_new && has_room)
        chunk_add(keys, slice_of(&row), 1);
    check->has_overflowed |= is_new && !has_room;
    buf_free(&row);
    return is_new && has_room;
}

static void add_shown_keys(struct watch *watch, const struct diff_table *shown)
{
    struct table_check *check = &watch->check;
    struct finding_reader reader = {watch->host->state,
                                    {findings_job(watch)->id, shown->number, DETAIL_KEYS, 0},
                                    .block_count = shown->counts.details[DETAIL_KEYS]};
    for (struct finding finding; finding_next(&reader, &finding);)
        add_key(check, finding.key);
    check->has_lost_keys |= reader.has_lost;
    check->found.finds_by_bytes |= shown->finds_by_bytes;
    buf_free(&reader.block);
}

/* The earlier keys go first, so that a full list stays the same. Returns whether any is new. */
static bool join_shown_keys(struct watch *watch, const struct diff_table *shown)
{
    struct table_check *check = &watch->check;
    struct chunk newer = check->found.keys;
    bool has_new = false;
    check->found.keys = (struct chunk){0};
    if (shown && shown->fingerprint == check->found.fingerprint)
        add_shown_keys(watch, shown);
    else if (shown)
        check->has_lost_keys = true;
    for (size_t i = 0; i < newer.count; i++) {
        struct slice row = chunk_whole(&newer, &newer.rows[i]);
        has_new |= add_key(check, row_next_field(&row));
    }
    chunk_free(&newer);
    return has_new;
}

static void keep_key(void *arg, const struct finding *finding)
{
    add_key(&((struct watch *)arg)->check, finding->key);
}

static void add_to_digest(void *arg, const struct finding *finding)
{
    struct buf encoded = {0};
    finding_encode(&encoded, finding);
    ((struct watch *)arg)->check.digest += slice_hash(slice_of(&encoded));
    buf_free(&encoded);
}

/* Walking. */

static void begin_record(struct table_check *check)
{
    const struct diff_table *named = &check->table->named;
    forget_record(check);
    check->record = (struct diff_table){.database = xstrdup(named->database),
                                        .name = xstrdup(named->name),
                                        .estimate = named->estimate};
    check->digest = 0;
}

static void walk(struct watch *watch, struct walk_plan plan)
{
    struct table_check *check = &watch->check;
    plan.advanced = ignore_advance;
    plan.arg = watch;
    if (!check->place || watch->table_count <= DEFINITIONS_KEPT_MAX)
        plan.definitions = check->table->definitions;
    check->walk = walk_start(watch->link, watch->pace, &check->record, &plan);
}

/* After a walk over the found keys: whether the table may have findings that are not among them. */
static void settle_record(struct watch *watch)
{
    struct table_check *check = &watch->check;
    struct table_watch *table = check->table;
    struct diff_table *record = &check->record;
    const struct diff_table *shown = findings_of(watch, table);
    end_walk(check);
    if (record->error)
        check->digest = slice_hash((struct slice){(uint8_t *)record->error, strlen(record->error)});
    bool has_lost = check->has_lost_keys || check->has_overflowed ||
                    record->fingerprint != check->found.fingerprint;
    if (has_lost)
        table_note_unlisted(table);
    record->is_cut_short =
        record->fingerprint && (has_lost || (shown && shown->is_cut_short && !table->lists_all));
}

/* The second walk. */

static void show_record(void *arg)
{
    struct watch *watch = arg;
    struct table_check *check = &watch->check;
    end_walk(check);
    if (!findings_show(watch, &check->record))
        return;
    check->table->digest = check->digest;
    /* The next check reads these keys from the disk. */
    link_save(watch->link, state_batch_new(), finish, watch);
}

/* A row that is known to differ stays so, even if it cannot be decided at the moment. */
static bool is_worth_showing(const struct table_check *check, const struct diff_table *shown)
{
    const struct diff_counts *counts = &check->record.counts;
    if (!shown)
        return diff_table_has_findings(&check->record);
    return check->has_new_keys || !counts->rows[VERDICT_UNVERIFIED] ||
           diff_rows_differing(counts) >= diff_rows_differing(&shown->counts);
}

static void on_recorded(void *arg)
{
    struct watch *watch = arg;
    struct table_check *check = &watch->check;
    settle_record(watch);
    if (!is_worth_showing(check, findings_of(watch, check->table)))
        finish(watch);
    else if (script_is_due(&check->record))
        check->script = script_start(watch->link, watch->pace, &check->record, check->recorded_from,
                                     show_record, watch);
    else
        show_record(watch);
}

static void record_findings(struct watch *watch)
{
    struct table_check *check = &watch->check;
    begin_record(check);
    check->record.number = findings_begin(watch);
    check->recorded_from = store_written(watch->host->store);
    walk(watch,
         (struct walk_plan){.done = on_recorded, .found = &check->found, .tap = add_to_digest});
}

/* The first walk. */

static void take_place(struct table_check *check)
{
    struct diff_table *record = &check->record;
    if (diff_table_is_finished(record))
        return;
    check->reached = (struct pass_place){record->fingerprint, diff_rows_compared(&record->counts),
                                         record->last_key, record->borders};
    record->last_key = record->borders = (struct buf){0};
}

static void on_probed(void *arg)
{
    struct watch *watch = arg;
    struct table_check *check = &watch->check;
    const struct diff_table *record = &check->record, *shown = findings_of(watch, check->table);
    end_walk(check);
    take_place(check);
    check->found.fingerprint = record->fingerprint;
    check->found.finds_by_bytes = record->finds_by_bytes;
    check->has_new_keys = check->found.keys.count && join_shown_keys(watch, shown);
    if (check->has_overflowed)
        table_note_unlisted(check->table);
    if (check->has_new_keys || (check->has_overflowed && !(shown && shown->is_cut_short)) ||
        (record->differs_in_shape && !(shown && shown->differs_in_shape)))
        record_findings(watch);
    else
        finish(watch);
}

static void begin_check(struct watch *watch, struct table_watch *table, step_fn *done)
{
    watch->check = (struct table_check){.table = table, .done = done};
    begin_record(&watch->check);
}

void check_changed_rows(struct watch *watch, struct table_watch *table,
                        const struct logged_keys *keys, step_fn *done)
{
    begin_check(watch, table, done);
    walk(watch, (struct walk_plan){
                    .done = on_probed, .changed = keys, .tap = keep_key, .only_counts = true});
}

void check_slice(struct watch *watch, struct table_watch *table, struct pass_place *place,
                 uint64_t most_rows, uint64_t until_ms, step_fn *done)
{
    struct diff_table *record = &watch->check.record;
    begin_check(watch, table, done);
    watch->check.place = place;
    record->fingerprint = place->fingerprint;
    record->counts.rows[VERDICT_MATCHING] = place->rows;
    slice_copy(&record->last_key, slice_of(&place->last_key));
    slice_copy(&record->borders, slice_of(&place->borders));
    walk(watch, (struct walk_plan){.done = on_probed,
                                   .most_rows = most_rows,
                                   .until_ms = until_ms,
                                   .tap = keep_key,
                                   .only_counts = true});
}

static void on_reviewed(void *arg)
{
    struct watch *watch = arg;
    struct table_check *check = &watch->check;
    const struct diff_table *shown = findings_of(watch, check->table);
    settle_record(watch);
    if (shown &&
        (check->digest != check->table->digest || !diff_table_has_findings(&check->record) ||
         check->record.is_cut_short != shown->is_cut_short))
        record_findings(watch);
    else
        finish(watch);
}

void check_findings(struct watch *watch, struct table_watch *table, step_fn *done)
{
    struct table_check *check = &watch->check;
    const struct diff_table *shown = findings_of(watch, table);
    begin_check(watch, table, done);
    check->found.fingerprint = shown->fingerprint;
    add_shown_keys(watch, shown);
    walk(watch, (struct walk_plan){.done = on_reviewed,
                                   .found = &check->found,
                                   .tap = add_to_digest,
                                   .only_counts = true});
}
