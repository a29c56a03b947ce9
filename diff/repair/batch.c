/*
 * Writes a batch of findings in rounds, each of which is one transaction: lock the rows, delete,
 * update and insert, read the rows back, commit.
 *
 * The first round uses a few large statements where the table allows that. If anything in it goes
 * wrong, it is rolled back and the next round writes row by row. A row that fails there is left out
 * of the round after. So only a round in which nothing has failed is committed.
 *
 * A table without transactions gets one round, row by row, with its doubtful values tested before.
 */
#include "diff/repair/batch.h"

#include "common/mem.h"
#include "diff/repair/values.h"
#include "diff/sql/query.h"

#include <inttypes.h>
#include <mysqld_error.h>

#define ROUNDS_MAX 8
#define STATEMENT_BYTES (512 * KIB)
#define ER_MYSQL_CHECK_VIOLATED 3819
#define ER_MYSQL_INVALID_JSON 3140

struct repair_batch {
    struct target_table *table;
    struct server *writer;
    struct value_loader loader;

    struct chunk keys;
    struct batch_row *rows; /* one for each key */
    size_t capacity, bytes;

    struct batch_plan plan;
    step_fn *done;
    void *arg;
    bool has_lost_hold;

    unsigned rounds;
    bool is_bulk, has_failed; /* this round */
    enum side expected;       /* whose rows the read that is under way should show */
    size_t first, next;       /* the statement that is under way has rows from `first` to `next` */
    step_fn *after_statement;
};

static void begin_round(void *arg);
static void next_delete(void *arg);
static void next_write(void *arg);

/* The rows. */

static struct slice keep_slice(struct buf *bytes, struct slice slice)
{
    struct slice kept = {slice.bytes ? bytes->data + bytes->len : NULL, slice.size};
    if (slice.bytes)
        buf_put(bytes, slice.bytes, slice.size);
    return kept;
}

void batch_add(void *arg, const struct finding *finding)
{
    struct repair_batch *batch = arg;
    size_t number = batch->keys.count;
    chunk_add(&batch->keys, finding->key, batch->table->shape->key_count);
    batch->rows = array_grow(batch->rows, &batch->capacity, number + 1, sizeof *batch->rows);
    struct batch_row *row = &batch->rows[number];
    *row = (struct batch_row){
        .change = change_of(batch->table, finding),
        .obstacle = finding->verdict == VERDICT_UNVERIFIED ? OBSTACLE_UNDECIDED : OBSTACLE_NONE,
    };
    buf_reserve(&row->bytes, finding->key.size + finding->source.size + finding->target.size);
    row->change.finding.key = keep_slice(&row->bytes, finding->key);
    row->change.finding.source = keep_slice(&row->bytes, finding->source);
    row->change.finding.target = keep_slice(&row->bytes, finding->target);
    row->change.finding.rows = MAX(finding->rows, 1);
    batch->bytes += row->bytes.len;
}

void batch_clear(struct repair_batch *batch)
{
    for (size_t i = 0; i < batch->keys.count; i++)
        buf_free(&batch->rows[i].bytes);
    chunk_clear(&batch->keys);
    batch->bytes = 0;
}

/* Moves *number to the next row without an obstacle, from itself on. NULL if there is none. */
static struct batch_row *find_open(struct repair_batch *batch, size_t *number)
{
    while (*number < batch->keys.count && batch->rows[*number].obstacle)
        ++*number;
    return *number < batch->keys.count ? &batch->rows[*number] : NULL;
}

static bool has_open_rows(struct repair_batch *batch)
{
    return find_open(batch, &(size_t){0}) != NULL;
}

static void leave_open_rows(struct repair_batch *batch, enum obstacle obstacle)
{
    for (size_t i = 0; find_open(batch, &i); i++)
        batch->rows[i].obstacle = obstacle;
}

/* The end of a round. */

static void release_hold(struct repair_batch *batch)
{
    if (batch->plan.hold.hold)
        batch->table->link->host->release(batch->plan.hold.hold);
    batch->plan.hold.hold = NULL;
}

static void finish(void *arg)
{
    struct repair_batch *batch = arg;
    release_hold(batch);
    batch->done(batch->arg);
}

static void roll_back(struct repair_batch *batch)
{
    server_run(batch->writer, "ROLLBACK", begin_round, batch);
}

/* If the hold has ended, this gives up the round and returns false. */
static bool is_still_held(struct repair_batch *batch)
{
    if (batch->table->link->host->is_intact(batch->plan.hold.hold))
        return true;
    batch->has_lost_hold = true;
    leave_open_rows(batch, OBSTACLE_UNDECIDED);
    roll_back(batch);
    return false;
}

/* If the hold ends during the COMMIT, the row locks keep the replica waiting until it is over. */
static void end_round(struct repair_batch *batch)
{
    if (batch->has_failed && batch->table->has_transactions) {
        batch->is_bulk = false;
        roll_back(batch);
    } else if (is_still_held(batch)) {
        server_run(batch->writer, "COMMIT", finish, batch);
    }
}

/* Reading the rows, to compare them with what one side showed when they were decided. */

static struct slice expected_row(const struct repair_batch *batch, const struct batch_row *row)
{
    const struct finding *finding = &row->change.finding;
    return batch->expected == SIDE_SOURCE ? finding->source : finding->target;
}

static void on_row(void *arg, const struct sql_row *read)
{
    struct repair_batch *batch = arg;
    const struct shape *shape = batch->table->shape;
    struct chunk_row *key = chunk_find(&batch->keys, row_key(row_of(read), shape->key_count));
    if (!key)
        return;
    struct batch_row *row = &batch->rows[key - batch->keys.rows];
    row->is_as_expected = slice_equal(row_key(row_of(read), shape->compared_count),
                                      row_key(expected_row(batch, row), shape->compared_count));
}

static void read_rows(struct repair_batch *batch, struct server *server, enum side expected,
                      step_fn *done)
{
    struct slice *keys = xcalloc(batch->keys.count, sizeof *keys);
    size_t count = 0;
    batch->expected = expected;
    for (size_t i = 0; find_open(batch, &i); i++) {
        batch->rows[i].is_as_expected = !expected_row(batch, &batch->rows[i]).bytes;
        keys[count++] = batch->rows[i].change.finding.key;
    }
    bool is_target = server == batch->writer;
    char *query =
        query_keys(batch->table->shape, is_target ? SIDE_TARGET : SIDE_SOURCE, keys, count);
    server_stream(server, xasprintf("%s%s", query, is_target ? " FOR UPDATE" : ""), on_row, done,
                  batch);
    free(query);
    free(keys);
}

static void leave_changed_rows(struct repair_batch *batch)
{
    for (size_t i = 0; find_open(batch, &i); i++) {
        if (!batch->rows[i].is_as_expected)
            batch->rows[i].obstacle = OBSTACLE_UNDECIDED;
    }
}

/* A bulk round blames no row, since it has also written values that did not differ. */
static void note_failure(struct repair_batch *batch, struct batch_row *row, enum obstacle obstacle)
{
    batch->has_failed = true;
    if (!batch->is_bulk)
        row->obstacle = obstacle;
}

static void on_checked(void *arg)
{
    struct repair_batch *batch = arg;
    for (size_t i = 0; find_open(batch, &i); i++) {
        if (!batch->rows[i].is_as_expected)
            note_failure(batch, &batch->rows[i], OBSTACLE_DOES_NOT_FIT);
    }
    end_round(batch);
}

/* Running a statement. */

/* None for an error that is not about the row. */
static enum obstacle obstacle_of(const struct error *failure)
{
    switch (failure->code) {
    case ER_DUP_KEY:
    case ER_DUP_ENTRY:
    case ER_DUP_ENTRY_WITH_KEY_NAME:
    case ER_DUP_UNIQUE:
        return OBSTACLE_CONFLICT;
    case ER_BAD_NULL_ERROR:
    case ER_CONSTRAINT_FAILED:
    case ER_MYSQL_CHECK_VIOLATED:
    case ER_MYSQL_INVALID_JSON:
    case ER_SIGNAL_EXCEPTION:
    case ER_NO_PARTITION_FOR_GIVEN_VALUE:
    case ER_CANT_CREATE_GEOMETRY_OBJECT:
    case ER_TRUNCATED_WRONG_VALUE:
    case ER_TRUNCATED_WRONG_VALUE_FOR_FIELD:
    case ER_INVALID_CHARACTER_STRING:
    case ER_DATA_TOO_LONG:
    case ER_DATA_OUT_OF_RANGE:
    case ER_WARN_DATA_OUT_OF_RANGE:
        return OBSTACLE_DOES_NOT_FIT;
    default:
        return OBSTACLE_NONE;
    }
}

static void on_answer(void *arg, const struct sql_result *result UNUSED,
                      const struct error *failure)
{
    struct repair_batch *batch = arg;
    if (failure && !obstacle_of(failure)) {
        server_fail(batch->writer, failure);
        return;
    }
    if (failure)
        note_failure(batch, &batch->rows[batch->first], obstacle_of(failure));
    if (failure && batch->is_bulk)
        end_round(batch);
    else
        batch->after_statement(batch);
}

static void run_statement(struct repair_batch *batch, struct buf *sql, step_fn *done)
{
    batch->after_statement = done;
    char *statement = buf_take_text(sql);
    if (is_still_held(batch))
        server_try(batch->writer, statement, on_answer, batch);
    else
        free(statement);
}

/* Updates and inserts. */

static bool is_written(const struct batch_row *row)
{
    return row->change.finding.verdict != VERDICT_EXTRA_TARGET || row->is_replaced;
}

static uint64_t copies_to_insert(const struct batch_row *row)
{
    const struct finding *finding = &row->change.finding;
    return row->is_replaced ? row_copies(row->change.table->shape, finding->source) : finding->rows;
}

static struct batch_row *find_written(struct repair_batch *batch)
{
    struct batch_row *row;
    while ((row = find_open(batch, &batch->next)) && !is_written(row))
        batch->next++;
    return row;
}

static bool can_join_insert(const struct repair_batch *batch, const struct batch_row *row,
                            const struct buf *sql)
{
    size_t most = MIN(STATEMENT_BYTES, batch->table->max_packet / 2);
    return batch->is_bulk && row->change.is_whole && copies_to_insert(row) == 1 &&
           !value_loader_is_needed(&batch->loader, &row->change) &&
           sql->len + 2 * row->change.finding.source.size < most;
}

static void put_insert(struct buf *sql, struct repair_batch *batch, const struct batch_row *row)
{
    buf_put_text(sql, "INSERT INTO ");
    put_insert_target(sql, batch->table->shape);
    if (copies_to_insert(row) > 1) {
        put_select_copies(sql, &row->change, copies_to_insert(row), "TRUE");
        return;
    }
    for (const char *opening = " VALUES (";; opening = ", (") {
        buf_put_text(sql, opening);
        put_new_values(sql, &row->change);
        buf_put_text(sql, ")");
        row = find_written(batch);
        if (!row || !can_join_insert(batch, row, sql))
            return;
        batch->next++;
    }
}

static void on_values_loaded(void *arg, enum obstacle obstacle)
{
    struct repair_batch *batch = arg;
    struct batch_row *row = &batch->rows[batch->first];
    struct buf sql = {0};
    if (obstacle) {
        batch->has_failed = true;
        row->obstacle = obstacle == OBSTACLE_CHANGED ? OBSTACLE_UNDECIDED : obstacle;
        next_write(batch);
        return;
    }
    if (row->change.is_whole) {
        put_insert(&sql, batch, row);
    } else {
        buf_put_text(&sql, "UPDATE ");
        put_guarded_update(&sql, &row->change);
    }
    run_statement(batch, &sql, next_write);
}

static void pass_value_on(void *arg, char *statement)
{
    struct repair_batch *batch = arg;
    server_stream(batch->writer, statement, NULL, value_loader_resume, &batch->loader);
}

static void next_write(void *arg)
{
    struct repair_batch *batch = arg;
    struct batch_row *row = find_written(batch);
    batch->first = batch->next++;
    if (row && value_loader_is_needed(&batch->loader, &row->change))
        value_loader_start(&batch->loader, &row->change);
    else if (row)
        on_values_loaded(batch, OBSTACLE_NONE);
    else if (has_open_rows(batch))
        read_rows(batch, batch->writer, SIDE_SOURCE, on_checked);
    else
        end_round(batch);
}

/* Deletes. They come first, to make room in unique indexes. */

static struct batch_row *find_deleted(struct repair_batch *batch)
{
    struct batch_row *row;
    while ((row = find_open(batch, &batch->next)) && !row->is_replaced && is_written(row))
        batch->next++;
    return row;
}

/* In a table without a key, some copies of the row may have to stay. */
static bool deletes_all_copies(const struct batch_row *row)
{
    return row->is_replaced || !row->change.finding.source.bytes;
}

static void next_delete(void *arg)
{
    struct repair_batch *batch = arg;
    struct batch_row *first = find_deleted(batch);
    if (!first) {
        batch->next = 0;
        next_write(batch);
        return;
    }
    batch->first = batch->next++;
    struct slice *keys = xcalloc(batch->keys.count, sizeof *keys);
    size_t count = 0;
    keys[count++] = first->change.finding.key;
    /* Only a trigger can refuse a DELETE, and then it must be known for which row. */
    bool joins = deletes_all_copies(first) && !batch->table->triggers;
    for (struct batch_row *row; joins && (row = find_deleted(batch)) && deletes_all_copies(row);
         batch->next++)
        keys[count++] = row->change.finding.key;

    struct buf sql = {0};
    buf_printf(&sql, "DELETE FROM %s WHERE ", batch->table->shape->table);
    put_keys_condition(&sql, batch->table->shape, (struct key_list){keys, count});
    if (!deletes_all_copies(first))
        buf_printf(&sql, " LIMIT %" PRIu64, first->change.finding.rows);
    free(keys);
    run_statement(batch, &sql, next_delete);
}

/* Choosing how each row is written. */

static bool should_replace(const struct repair_batch *batch, const struct row_change *change)
{
    const struct target_table *table = batch->table;
    struct row_change whole = {table, change->finding, .is_whole = true};
    if (change->is_whole || !change->finding.source.bytes || !target_table_can_replace(table) ||
        change_obstacle(&whole))
        return false;
    if (batch->is_bulk && !value_loader_is_needed(&batch->loader, &whole))
        return true;
    return batch->plan.moves_together && change->finding.verdict == VERDICT_MISMATCHED &&
           change_moves_unique(change) && !target_table_forbids(table, WRITE_DELETE | WRITE_INSERT);
}

static void judge_row(const struct repair_batch *batch, struct batch_row *row)
{
    static const unsigned writes[VERDICT_COUNT] = {[VERDICT_MISMATCHED] = WRITE_UPDATE,
                                                   [VERDICT_EXTRA_SOURCE] = WRITE_INSERT,
                                                   [VERDICT_EXTRA_TARGET] = WRITE_DELETE};
    enum verdict verdict = row->change.finding.verdict;
    row->change = change_of(batch->table, &row->change.finding);
    if (target_table_forbids(batch->table, writes[verdict]))
        row->obstacle = OBSTACLE_TRIGGER;
    else if (verdict != VERDICT_EXTRA_TARGET)
        row->obstacle = change_obstacle(&row->change);
    row->is_replaced = !row->obstacle && should_replace(batch, &row->change);
    row->change.is_whole |= row->is_replaced;
}

/* Where a changed row shows as an extra one and a missing one, it must not lose its only copy. */
static void protect_extra_rows(struct repair_batch *batch)
{
    bool keeps = batch->plan.keeps_extra_rows;
    for (size_t i = 0; i < batch->keys.count && batch->table->pairs_rows; i++)
        keeps |= batch_row_stays_missing(&batch->rows[i]);
    for (size_t i = 0; keeps && find_open(batch, &i); i++) {
        if (batch->rows[i].change.finding.verdict == VERDICT_EXTRA_TARGET)
            batch->rows[i].obstacle = OBSTACLE_PAIRED;
    }
}

static void on_triggers(void *arg, const struct sql_result *result)
{
    struct repair_batch *batch = arg;
    if (!sql_parse_uint(sql_value(result, 0, 0), &batch->table->triggers))
        batch->table->triggers = 0;
    batch->is_bulk &= !batch->table->triggers;
    for (size_t i = 0; find_open(batch, &i); i++)
        judge_row(batch, &batch->rows[i]);
    protect_extra_rows(batch);
    batch->next = 0;
    next_delete(batch);
}

/* The beginning of a round. */

/* The transaction now keeps anyone from adding a trigger. */
static void on_locked(void *arg)
{
    struct repair_batch *batch = arg;
    leave_changed_rows(batch);
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT ");
    put_triggers(&sql, batch->table->record);
    server_fetch(batch->writer, buf_take_text(&sql), on_triggers, batch);
}

static void lock_rows(void *arg)
{
    struct repair_batch *batch = arg;
    read_rows(batch, batch->writer, SIDE_TARGET, on_locked);
}

static void begin_round(void *arg)
{
    struct repair_batch *batch = arg;
    if (batch->rounds++ == ROUNDS_MAX)
        leave_open_rows(batch, OBSTACLE_CONFLICT);
    batch->has_failed = false;
    if (has_open_rows(batch)) {
        server_close_if_idle(batch->writer);
        server_run(batch->writer, "START TRANSACTION", lock_rows, batch);
    } else {
        finish(batch);
    }
}

static void on_source_read(void *arg)
{
    leave_changed_rows(arg);
    begin_round(arg);
}

static void on_definition_confirmed(void *arg)
{
    struct repair_batch *batch = arg;
    if (batch->plan.hold.source_read_may_be_older)
        read_rows(batch, &batch->table->link->source, SIDE_SOURCE, on_source_read);
    else
        begin_round(batch);
}

void batch_write(struct repair_batch *batch, struct batch_plan plan, step_fn *done, void *arg)
{
    batch->plan = plan;
    batch->done = done;
    batch->arg = arg;
    batch->rounds = 0;
    batch->has_lost_hold = false;
    batch->is_bulk = batch->table->has_transactions && batch->table->sees_triggers;
    protect_extra_rows(batch);
    if (has_open_rows(batch))
        target_table_confirm(batch->table, on_definition_confirmed, batch);
    else
        finish(batch);
}

const struct batch_row *batch_row(const struct repair_batch *batch, size_t number)
{
    return number < batch->keys.count ? &batch->rows[number] : NULL;
}

bool batch_row_stays_missing(const struct batch_row *row)
{
    return row->change.finding.verdict == VERDICT_EXTRA_SOURCE && row->obstacle &&
           row->obstacle != OBSTACLE_CONFLICT;
}

size_t batch_bytes(const struct repair_batch *batch)
{
    return batch->bytes;
}

bool batch_lost_hold(const struct repair_batch *batch)
{
    return batch->has_lost_hold;
}

struct repair_batch *batch_new(struct target_table *table)
{
    struct repair_batch *batch = xmalloc(sizeof *batch);
    /* A missing row's obstacle must be known before the extra row that it may pair with goes. */
    bool tests_doubts = !table->has_transactions || table->pairs_rows;
    *batch = (struct repair_batch){
        .table = table,
        .writer = &table->link->writer,
        .loader = {pass_value_on, on_values_loaded, batch, tests_doubts, UINT64_MAX},
    };
    return batch;
}

void batch_free(struct repair_batch *batch)
{
    if (!batch)
        return;
    release_hold(batch);
    batch_clear(batch);
    chunk_free(&batch->keys);
    value_loader_free(&batch->loader);
    free(batch->rows);
    free(batch);
}
