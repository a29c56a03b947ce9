/* Keeps the index's newest records in memory, saves them to LMDB in batches, and searches both. */
#include "index/sparse/sparse_records.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "common/search.h"

#include <event2/event.h>
#include <inttypes.h>

/*
 * A batch goes into LMDB in key order, which fills its pages. Each batch also splits a few older
 * pages to add their summaries, so smaller batches would make a larger index.
 */
#define BATCH_RECORDS 512
#define BATCH_BYTES (512 * KIB)
#define MEMORY_RECORDS_MAX 16384
#define MEMORY_BYTES_MAX (4 * MIB)
#define RETRY_MS 2000

struct record {
    struct node_key key;
    bool is_in_batch;
    struct log_position end;
    size_t size;
    uint8_t value[];
};

struct records {
    char *folder;
    const struct store *store;
    struct lane *lane;
    struct records_owner owner;
    uint64_t span_size;

    struct record **memory; /* in key order */
    size_t count, capacity, bytes;
    struct lmdb_batch deletions; /* for the next batch */
    bool must_save;              /* however little has gathered */

    struct lmdb *db;  /* NULL until it could be opened */
    bool needs_reset; /* the records in `db` must not be used */
    struct lmdb_usage usage;

    /* One job at a time. While it runs, the worker owns these fields. */
    struct {
        struct lmdb *db;
        struct lmdb_batch batch;
        struct lmdb_usage usage;
        bool succeeded;
        struct error failure;
    } job;
    size_t deletions_in_job; /* how many bytes of `deletions` */
    struct jobs jobs;
    bool is_closing, is_failing;
    struct error trouble;
    struct event *retry;
};

/* Memory */

static bool has_earlier_key(const void *item, const void *key)
{
    const struct record *const *record = item;
    return memcmp(&(*record)->key, key, sizeof(struct node_key)) < 0;
}

static size_t first_at_or_after(const struct records *records, const struct node_key *key)
{
    return lower_bound(records->memory, records->count, sizeof(struct record *), key,
                       has_earlier_key);
}

void records_add(struct records *records, const struct binlog_file *file, const struct node *node)
{
    struct buf value = {0};
    node_encode(node, &value);
    struct record *record = xmalloc(sizeof *record + value.len);
    *record = (struct record){.key = node_key(file, node->span.start, node->level),
                              .end = binlog_file_position(file, node->span.end),
                              .size = value.len};
    memcpy(record->value, value.data, value.len);
    buf_free(&value);

    size_t at = first_at_or_after(records, &record->key);
    records->memory =
        array_grow(records->memory, &records->capacity, records->count + 1, sizeof record);
    memmove(records->memory + at + 1, records->memory + at, (records->count - at) * sizeof record);
    records->memory[at] = record;
    records->count++;
    records->bytes += record->size;
}

bool records_are_full(const struct records *records)
{
    return records->count >= MEMORY_RECORDS_MAX || records->bytes >= MEMORY_BYTES_MAX;
}

typedef bool record_test_fn(const struct record *record, const struct binlog_file *file);

static void drop_if(struct records *records, record_test_fn *test, const struct binlog_file *file)
{
    size_t kept = 0;
    for (size_t i = 0; i < records->count; i++) {
        struct record *record = records->memory[i];
        if (test(record, file)) {
            records->bytes -= record->size;
            free(record);
        } else {
            records->memory[kept++] = record;
        }
    }
    records->count = kept;
}

static bool is_any(const struct record *record UNUSED, const struct binlog_file *file UNUSED)
{
    return true;
}

static bool is_in_batch(const struct record *record, const struct binlog_file *file UNUSED)
{
    return record->is_in_batch;
}

static bool is_of_file(const struct record *record, const struct binlog_file *file)
{
    return record->end.timeline == file->timeline->number && record->end.file == file->number;
}

static bool is_past_end(const struct record *record, const struct binlog_file *file)
{
    return is_of_file(record, file) && record->end.offset > file->size;
}

/* Jobs: a batch is a commit, and a reset is a commit of the settings to a new file. */

static void run_commit(void *arg)
{
    struct records *records = arg;
    records->job.succeeded =
        lmdb_commit(records->job.db, &records->job.batch, &records->job.failure);
    records->job.usage = lmdb_usage(records->job.db);
}

static void run_reset(void *arg)
{
    struct records *records = arg;
    lmdb_close(records->job.db);
    records->job.db = lmdb_open_empty(records->folder, LMDB_CACHE, &records->job.failure);
    records->job.succeeded = false;
    if (records->job.db)
        run_commit(records);
}

static void finish_job(struct records *records)
{
    lmdb_batch_free(&records->job.batch);
    if (records->job.succeeded) {
        if (records->is_failing)
            log_info("the index is being saved again");
        records->is_failing = false;
        records->usage = records->job.usage;
        records_save(records, false);
        if (!records->is_closing)
            records->owner.has_room(records->owner.arg);
        return;
    }
    if (!records->is_failing)
        log_warning("cannot save the index, so lookups may scan until that works again: %s",
                    records->job.failure.message);
    records->is_failing = records->must_save = true;
    records->trouble = records->job.failure;
    timer_start(records->retry, RETRY_MS);
}

static void finish_commit(void *arg)
{
    struct records *records = arg;
    if (records->job.succeeded) {
        drop_if(records, is_in_batch, NULL);
        buf_consume(&records->deletions.steps, records->deletions_in_job);
    } else if (records->job.failure.sys_errno == 0 && !records->is_closing) {
        if (!records->needs_reset)
            records->owner.is_damaged(records->owner.arg, &records->job.failure);
        records->job.succeeded = true; /* the reset follows at once */
    }
    finish_job(records);
}

static void finish_reset(void *arg)
{
    struct records *records = arg;
    records->db = records->job.db;
    records->needs_reset |= !records->job.succeeded;
    finish_job(records);
}

static void start_reset(struct records *records)
{
    struct buf value = {0};
    settings_encode(records->span_size, &value);
    lmdb_put(&records->job.batch, SETTINGS_KEY, SETTINGS_KEY_SIZE, value.data, value.len);
    buf_free(&value);
    records->job.db = records->db;
    records->db = NULL;
    records->needs_reset = false;
    jobs_add(&records->jobs, lane_submit(records->lane, run_reset, finish_reset, records));
}

static void start_commit(struct records *records)
{
    struct lmdb_batch *batch = &records->job.batch;
    struct log_position durable = store_durable(records->store);
    records->deletions_in_job = records->deletions.steps.len;
    buf_put(&batch->steps, records->deletions.steps.data, records->deletions_in_job);
    for (size_t i = 0; i < records->count; i++) {
        struct record *record = records->memory[i];
        record->is_in_batch = log_position_compare(record->end, durable) <= 0;
        if (record->is_in_batch)
            lmdb_put(batch, &record->key, NODE_KEY_SIZE, record->value, record->size);
    }
    records->must_save = false;
    if (batch->steps.len == 0)
        return;
    records->job.db = records->db;
    jobs_add(&records->jobs, lane_submit(records->lane, run_commit, finish_commit, records));
}

void records_save(struct records *records, bool all)
{
    records->must_save |= all;
    if (jobs_are_pending(&records->jobs) || evtimer_pending(records->retry, NULL))
        return;
    if (records->needs_reset)
        start_reset(records);
    else if (records->must_save || records->count >= BATCH_RECORDS || records->bytes >= BATCH_BYTES)
        start_commit(records);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct records *records = arg;
    /* With nothing left to save, no later commit would end the trouble. */
    if (!records->needs_reset && records->count == 0 && records->deletions.steps.len == 0)
        records->is_failing = false;
    records_save(records, true);
}

/* Forgetting */

void records_reset(struct records *records, uint64_t span_size)
{
    drop_if(records, is_any, NULL);
    lmdb_batch_free(&records->deletions);
    records->deletions_in_job = 0;
    records->span_size = span_size;
    records->needs_reset = true;
    evtimer_del(records->retry);
    records_save(records, false);
}

void records_forget_file(struct records *records, const struct binlog_file *file)
{
    drop_if(records, is_of_file, file);
    /* Past this bound the next start finds what was left behind. */
    if (records->deletions.steps.len < MEMORY_BYTES_MAX)
        lmdb_delete_prefix(&records->deletions, node_key(file, 0, 0).bytes, NODE_PREFIX_SIZE);
    records_save(records, true);
}

void records_trim_file(struct records *records, const struct binlog_file *file)
{
    drop_if(records, is_past_end, file);
}

/* Opening and closing */

static bool is_stored(const struct store *store, const uint8_t *key)
{
    uint32_t number = be32toh(htole32(load_u32(key + NODE_PREFIX_SIZE - sizeof number)));
    for (uint32_t i = store_timeline_count(store); i > 0; i--) {
        const struct binlog_file *file = timeline_find_number(store_timeline(store, i), number);
        if (file && !file->archived &&
            memcmp(node_key(file, 0, 0).bytes, key, NODE_PREFIX_SIZE) == 0)
            return true;
    }
    return false;
}

/* Checks the settings, and finds the records of files that a kill in mid-purge left behind. */
static bool check_saved(struct records *records, struct lmdb_view *view, struct error *err)
{
    enum lmdb_status status = lmdb_seek(view, SETTINGS_KEY, SETTINGS_KEY_SIZE, err);
    if (status == LMDB_FAILED)
        return false;
    if (status == LMDB_END || view->key.len != SETTINGS_KEY_SIZE ||
        settings_decode(reader_over(view->value.data, view->value.len)) != records->span_size)
        return fail(err, "it was built with another span or by another version");

    struct node_key last_of_file = {{0}};
    for (status = lmdb_next(view, err); status == LMDB_FOUND;
         status = lmdb_seek(view, &last_of_file, sizeof last_of_file, err)) {
        if (view->key.len != NODE_KEY_SIZE ||
            memcmp(view->key.data, &last_of_file, NODE_KEY_SIZE) <= 0)
            return fail(err, "it holds a key that is not its own");
        if (!is_stored(records->store, view->key.data))
            lmdb_delete_prefix(&records->deletions, view->key.data, NODE_PREFIX_SIZE);
        memset(&last_of_file, 0xff, sizeof last_of_file);
        memcpy(&last_of_file, view->key.data, NODE_PREFIX_SIZE);
    }
    return status == LMDB_END;
}

static bool open_saved(struct records *records)
{
    if (!lmdb_exists(records->folder))
        return false;
    struct error err;
    records->db = lmdb_open(records->folder, LMDB_CACHE, &err);
    struct lmdb_view view = {.db = records->db};
    bool is_usable = records->db && check_saved(records, &view, &err);
    lmdb_view_end(&view);
    if (is_usable)
        records->usage = lmdb_usage(records->db);
    else
        log_warning("rebuilding the index in the background: %s", err.message);
    return is_usable;
}

struct records *records_open(struct event_base *loop, const char *folder, const struct store *store,
                             struct lane *lane, uint64_t span_size, struct records_owner owner)
{
    struct records *records = xmalloc(sizeof *records);
    *records = (struct records){.folder = xstrdup(folder),
                                .store = store,
                                .lane = lane,
                                .owner = owner,
                                .span_size = span_size};
    records->retry = must_exist(evtimer_new(loop, on_retry, records));
    if (open_saved(records))
        records_save(records, true);
    else
        records_reset(records, span_size);
    return records;
}

void records_close(struct records *records)
{
    records->is_closing = true;
    records_save(records, true);
    lane_await(records->lane, &records->jobs);
    drop_if(records, is_any, NULL);
    lmdb_batch_free(&records->deletions);
    lmdb_close(records->db);
    event_free(records->retry);
    free(records->memory);
    free(records->folder);
    free(records);
}

static struct lmdb *searchable_db(const struct records *records)
{
    return records->needs_reset ? NULL : records->db;
}

struct records_usage records_usage(const struct records *records)
{
    struct lmdb_usage saved = searchable_db(records) ? records->usage : (struct lmdb_usage){0};
    return (struct records_usage){
        .count = records->count + (saved.entries ? saved.entries - 1 : 0), /* less the settings */
        .bytes = saved.bytes + records->bytes + records->count * NODE_KEY_SIZE,
        .trouble = records->is_failing ? records->trouble.message : NULL,
    };
}

/* Searching */

struct records_search records_search_in(struct records *records, const struct binlog_file *file)
{
    return (struct records_search){.records = records,
                                   .file = file,
                                   .view = {.db = searchable_db(records)},
                                   .gtids = gtid_set_new(file->header.flavour)};
}

void records_search_end(struct records_search *search)
{
    lmdb_view_end(&search->view);
    gtid_set_free(search->gtids);
}

struct candidate {
    const uint8_t *key; /* NULL if there is none */
    struct reader value;
};

static struct candidate seek_in_memory(const struct records *records, const struct node_key *key)
{
    size_t at = first_at_or_after(records, key);
    const struct record *record = at < records->count ? records->memory[at] : NULL;
    if (!record || memcmp(&record->key, key, NODE_PREFIX_SIZE) != 0)
        return (struct candidate){0};
    return (struct candidate){record->key.bytes, reader_over(record->value, record->size)};
}

/* Replaces `best` if LMDB has a record of the file that comes before it. */
static bool seek_in_lmdb(struct lmdb_view *view, const struct node_key *key, struct candidate *best,
                         struct error *err)
{
    enum lmdb_status status = view->db ? lmdb_seek(view, key, sizeof *key, err) : LMDB_END;
    if (status != LMDB_FOUND)
        return status == LMDB_END;
    if (view->key.len != NODE_KEY_SIZE || memcmp(view->key.data, key, NODE_KEY_SIZE) < 0)
        return fail(err, "its keys are out of order");
    if (lmdb_key_starts_with(view, key, NODE_PREFIX_SIZE) &&
        (!best->key || memcmp(view->key.data, best->key, NODE_KEY_SIZE) < 0))
        *best = (struct candidate){view->key.data, reader_over(view->value.data, view->value.len)};
    return true;
}

enum find_status records_find(struct records_search *search, uint64_t start, unsigned level,
                              struct node *node, struct error *err)
{
    struct node_key key = node_key(search->file, start, level);
    struct candidate best = seek_in_memory(search->records, &key);
    if (!seek_in_lmdb(&search->view, &key, &best, err))
        return FIND_FAILED;
    if (!best.key)
        return FIND_NONE;
    node->span.start = node_key_start(best.key);
    if (node->span.start != start)
        return FIND_LATER;
    search->decoded_bytes += best.value.left;
    if (!node_decode(best.key, best.value, search->gtids, node, err))
        return FIND_FAILED;
    if (node->span.end <= search->file->size)
        return FIND_HERE;
    error_set(err, 0, "a record ends at offset %" PRIu64 ", past the end of the file",
              node->span.end);
    return FIND_FAILED;
}
