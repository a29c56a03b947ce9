/* Keeps the index's newest records in memory, saves them to LMDB in batches, and searches both. */
#include "index/sparse/sparse_records.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "common/search.h"

#include <event2/event.h>
#include <inttypes.h>

/* A batch ends the pack of each level, so smaller batches would make a larger index. */
#define BATCH_RECORDS 512
#define BATCH_BYTES MIB
#define MEMORY_RECORDS_MAX 16384
#define MEMORY_BYTES_MAX (4 * MIB)
#define RETRY_MS 2000

struct record {
    struct node_key key;
    enum flavour flavour;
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
    struct buf forgotten; /* the key prefixes of files, for the next batch */
    bool must_save;       /* however little has gathered */

    struct lmdb *db;            /* NULL until it could be opened */
    bool needs_reset;           /* the records in `db` must not be used */
    struct records_usage usage; /* of `db` */

    /* One job at a time. While it runs, the worker owns these fields. */
    struct {
        struct lmdb *db;
        struct saved_batch batch;
        struct saved_settings settings; /* as they are in `db` */
        uint64_t bytes;
        bool succeeded;
        struct error failure;
    } job;
    size_t forgotten_in_job; /* how many bytes of `forgotten` */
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
                              .flavour = file->header.flavour,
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
    records->job.succeeded = saved_commit(records->job.db, &records->job.batch,
                                          &records->job.settings, &records->job.failure);
    records->job.bytes = lmdb_usage(records->job.db).bytes;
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
    saved_batch_free(&records->job.batch);
    if (records->job.succeeded) {
        if (records->is_failing)
            log_info("the index is being saved again");
        records->is_failing = false;
        records->usage = (struct records_usage){.count = records->job.settings.node_count,
                                                .bytes = records->job.bytes};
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
        buf_consume(&records->forgotten, records->forgotten_in_job);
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
    records->job.settings = (struct saved_settings){.span_size = records->span_size};
    records->job.db = records->db;
    records->db = NULL;
    records->needs_reset = false;
    jobs_add(&records->jobs, lane_submit(records->lane, run_reset, finish_reset, records));
}

static void start_commit(struct records *records)
{
    struct saved_batch *batch = &records->job.batch;
    struct log_position durable = store_durable(records->store);
    records->forgotten_in_job = records->forgotten.len;
    buf_put(&batch->forgotten, records->forgotten.data, records->forgotten_in_job);
    for (size_t i = 0; i < records->count; i++) {
        struct record *record = records->memory[i];
        record->is_in_batch = log_position_compare(record->end, durable) <= 0;
        if (record->is_in_batch)
            saved_batch_add(batch, record->flavour, &record->key,
                            reader_over(record->value, record->size));
    }
    records->must_save = false;
    if (batch->forgotten.len == 0 && batch->nodes.len == 0)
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
    if (!records->needs_reset && records->count == 0 && records->forgotten.len == 0)
        records->is_failing = false;
    records_save(records, true);
}

/* Forgetting */

void records_reset(struct records *records, uint64_t span_size)
{
    drop_if(records, is_any, NULL);
    buf_free(&records->forgotten);
    records->forgotten_in_job = 0;
    records->span_size = span_size;
    records->needs_reset = true;
    evtimer_del(records->retry);
    records_save(records, false);
}

void records_forget_file(struct records *records, const struct binlog_file *file)
{
    drop_if(records, is_of_file, file);
    /* Past this bound the next start finds what was left behind. */
    if (records->forgotten.len < MEMORY_BYTES_MAX)
        buf_put(&records->forgotten, node_key(file, 0, 0).bytes, NODE_PREFIX_SIZE);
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
static bool check_saved(struct records *records, struct error *err)
{
    if (!saved_read_settings(records->db, &records->job.settings, err))
        return false;
    if (records->job.settings.span_size != records->span_size)
        return fail(err, "it was built with another span");
    struct buf files = {0};
    bool ok = saved_list_files(records->db, &files, err);
    for (size_t at = 0; at < files.len; at += NODE_PREFIX_SIZE)
        if (!is_stored(records->store, files.data + at))
            buf_put(&records->forgotten, files.data + at, NODE_PREFIX_SIZE);
    buf_free(&files);
    return ok;
}

static bool open_saved(struct records *records)
{
    if (!lmdb_exists(records->folder))
        return false;
    struct error err;
    records->db = lmdb_open(records->folder, LMDB_CACHE, &err);
    bool is_usable = records->db && check_saved(records, &err);
    if (is_usable)
        records->usage = (struct records_usage){.count = records->job.settings.node_count,
                                                .bytes = lmdb_usage(records->db).bytes};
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
    buf_free(&records->forgotten);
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
    struct records_usage saved =
        searchable_db(records) ? records->usage : (struct records_usage){0};
    return (struct records_usage){
        .count = records->count + saved.count,
        .bytes = saved.bytes + records->bytes + records->count * NODE_KEY_SIZE,
        .trouble = records->is_failing ? records->trouble.message : NULL,
    };
}

/* Searching */

struct records_search records_search_in(struct records *records, const struct binlog_file *file)
{
    return (struct records_search){records, saved_search_in(searchable_db(records), file)};
}

void records_search_end(struct records_search *search)
{
    saved_search_end(&search->saved);
}

/* The file's first record in memory at or after the node, or NULL. */
static const struct record *seek_in_memory(const struct records *records, struct node_key key)
{
    size_t at = first_at_or_after(records, &key);
    const struct record *record = at < records->count ? records->memory[at] : NULL;
    return record && memcmp(&record->key, &key, NODE_PREFIX_SIZE) == 0 ? record : NULL;
}

/* A parent is saved no sooner than its children, so LMDB has nothing wider than memory has. */
static enum find_status find_anywhere(struct records_search *search, uint64_t start, unsigned level,
                                      struct node *node, struct error *err)
{
    struct saved_search *saved = &search->saved;
    const struct record *record =
        seek_in_memory(search->records, node_key(saved->file, start, level));
    if (!record)
        return saved_find(saved, start, level, node, err);
    uint64_t next_in_memory = node_key_start(record->key.bytes);
    if (next_in_memory == start) {
        saved->decoded_bytes += record->size;
        struct reader value = reader_over(record->value, record->size);
        return node_decode(record->key.bytes, value, saved->gtids, node, err) ? FIND_HERE
                                                                              : FIND_FAILED;
    }
    enum find_status status = saved_find(saved, start, level, node, err);
    if (status != FIND_NONE && (status != FIND_LATER || node->span.start < next_in_memory))
        return status;
    node->span.start = next_in_memory;
    return FIND_LATER;
}

enum find_status records_find(struct records_search *search, uint64_t start, unsigned level,
                              struct node *node, struct error *err)
{
    enum find_status status = find_anywhere(search, start, level, node, err);
    if (status != FIND_HERE || node->span.end <= search->saved.file->size)
        return status;
    error_set(err, 0, "a record ends at offset %" PRIu64 ", past the end of the file",
              node->span.end);
    return FIND_FAILED;
}
