/* Writes the index's nodes to LMDB, keeps count of them, and finds them again. */
#include "index/sparse/sparse_saved.h"

#include "store/state/lmdb_guard.h"

#include <inttypes.h>

enum { FORMAT_OF_SINGLES = 1, FORMAT_OF_PACKS = 2 };

#define SETTINGS_KEY "\0"
#define SETTINGS_KEY_SIZE 1
#define FULL_SOURCE_BYTES 8 /* about what gtid_set_encode takes for a source */

static struct reader value_of(const struct lmdb_view *view)
{
    return reader_over(view->value.data, view->value.len);
}

/* Settings and files */

bool saved_read_settings(struct lmdb *db, struct saved_settings *settings, struct error *err)
{
    uint64_t entries = lmdb_usage(db).entries;
    struct lmdb_view view = {.db = db};
    enum lmdb_status status = lmdb_seek(&view, SETTINGS_KEY, SETTINGS_KEY_SIZE, err);
    struct reader value = value_of(&view);
    uint8_t format = read_u8(&value);
    settings->span_size = read_u64(&value);
    settings->node_count = format == FORMAT_OF_SINGLES ? entries - 1 : read_u64(&value);
    bool is_known = view.key.len == SETTINGS_KEY_SIZE && !value.failed &&
                    (format == FORMAT_OF_SINGLES || format == FORMAT_OF_PACKS);
    lmdb_view_end(&view);
    return status != LMDB_FAILED && (is_known || fail(err, "it was built by another version"));
}

static void put_settings(struct lmdb_batch *steps, const struct saved_settings *settings)
{
    struct buf value = {0};
    buf_put_u8(&value, FORMAT_OF_PACKS);
    buf_put_u64(&value, settings->span_size);
    buf_put_u64(&value, settings->node_count);
    lmdb_put(steps, SETTINGS_KEY, SETTINGS_KEY_SIZE, value.data, value.len);
    buf_free(&value);
}

/* Finds the first node or pack at or after the key. */
static enum lmdb_status seek(struct lmdb_view *view, const void *key, size_t size,
                             struct error *err)
{
    enum lmdb_status status = view->db ? lmdb_seek(view, key, size, err) : LMDB_END;
    if (status != LMDB_FOUND ||
        ((view->key.len == NODE_KEY_SIZE || view->key.len == PACK_KEY_SIZE) &&
         memcmp(view->key.data, key, MIN(size, view->key.len)) >= 0))
        return status;
    error_set(err, 0, "it holds a key that is not its own, or is out of order");
    return LMDB_FAILED;
}

bool saved_list_files(struct lmdb *db, struct buf *prefixes, struct error *err)
{
    struct lmdb_view view = {.db = db};
    uint8_t past_file[PACK_KEY_SIZE + 1] = {0};
    enum lmdb_status status;
    while ((status = seek(&view, past_file, sizeof past_file, err)) == LMDB_FOUND) {
        if (memcmp(view.key.data, past_file, view.key.len) == 0) {
            error_set(err, 0, "its keys are out of order");
            break;
        }
        buf_put(prefixes, view.key.data, NODE_PREFIX_SIZE);
        memset(past_file, 0xff, sizeof past_file);
        memcpy(past_file, view.key.data, NODE_PREFIX_SIZE);
    }
    lmdb_view_end(&view);
    return status == LMDB_END;
}

/* Writing */

void saved_batch_add(struct saved_batch *batch, enum flavour flavour, const struct node_key *key,
                     struct reader value)
{
    buf_put_u8(&batch->nodes, flavour);
    buf_put(&batch->nodes, key, sizeof *key);
    buf_put_lenenc_bytes(&batch->nodes, value.at, value.left);
}

void saved_batch_free(struct saved_batch *batch)
{
    buf_free(&batch->forgotten);
    buf_free(&batch->nodes);
}

struct batched_node {
    enum flavour flavour;
    const uint8_t *key;
    struct reader value;
};

static struct batched_node read_batched(struct reader *nodes)
{
    struct batched_node node = {.flavour = read_u8(nodes)};
    node.key = read_bytes(nodes, NODE_KEY_SIZE);
    node.value.at = read_lenenc_bytes(nodes, &node.value.left);
    return node;
}

/* One commit in the making. */
struct saved_change {
    struct lmdb_view before;
    struct lmdb_batch steps;
    struct saved_settings settings;
};

static bool delete_prefix(struct saved_change *change, const void *prefix, size_t size,
                          struct error *err)
{
    struct lmdb_view *view = &change->before;
    uint64_t count = 0;
    enum lmdb_status status = lmdb_seek(view, prefix, size, err);
    for (; status == LMDB_FOUND && lmdb_key_starts_with(view, prefix, size);
         status = lmdb_next(view, err))
        count += view->key.len == PACK_KEY_SIZE ? pack_node_count(value_of(view)) : 1;
    if (count)
        lmdb_delete_prefix(&change->steps, prefix, size);
    change->settings.node_count -= MIN(count, change->settings.node_count);
    return status != LMDB_FAILED;
}

static int compare_prefixes(const void *a, const void *b)
{
    return memcmp(a, b, NODE_PREFIX_SIZE);
}

/* A file is named twice if it is archived and then purged, and must not count twice. */
static bool forget_files(struct saved_change *change, struct saved_batch *batch, struct error *err)
{
    uint8_t *first = batch->forgotten.data;
    size_t size = batch->forgotten.len;
    qsort(first, size / NODE_PREFIX_SIZE, NODE_PREFIX_SIZE, compare_prefixes);
    for (const uint8_t *at = first; at < first + size; at += NODE_PREFIX_SIZE) {
        bool is_repeated = at > first && compare_prefixes(at - NODE_PREFIX_SIZE, at) == 0;
        if (!is_repeated && !delete_prefix(change, at, NODE_PREFIX_SIZE, err))
            return false;
    }
    return true;
}

static void put_pack(struct saved_change *change, const uint8_t *prefix, struct pack_writer *pack)
{
    if (pack->value.len == 0)
        return;
    struct pack_key key = pack_key(prefix, pack->last.level, pack->last.span.start);
    lmdb_put(&change->steps, &key, sizeof key, pack->value.data, pack->value.len);
    pack->value.len = 0;
}

/* A pack that begins where a partial node did replaces it. */
static bool add_node(struct saved_change *change, const uint8_t *prefix, struct pack_writer *pack,
                     const struct node *node, struct error *err)
{
    change->settings.node_count++;
    if (pack->value.len && pack_add(pack, node))
        return true;
    put_pack(change, prefix, pack);
    struct pack_key partial = pack_key(prefix, node->level, node->span.start);
    return pack_add(pack, node) && delete_prefix(change, &partial, sizeof partial, err);
}

/* Level by level, which is the order of the keys and so fills LMDB's pages. */
static bool add_file(struct saved_change *change, struct reader nodes, struct error *err)
{
    struct batched_node first = read_batched(&(struct reader){nodes.at, nodes.left, false});
    struct gtid_set *gtids = gtid_set_new(first.flavour);
    struct pack_writer pack = {.series = gtid_series_new(first.flavour)};
    bool ok = true;
    for (unsigned level = NODE_LEVELS; level-- > 0;) {
        for (struct reader rest = nodes; ok && rest.left;) {
            struct batched_node batched = read_batched(&rest);
            struct node node;
            ok = node_key_level(batched.key) != level ||
                 (node_decode(batched.key, batched.value, gtids, &node, err) &&
                  add_node(change, first.key, &pack, &node, err));
        }
    }
    put_pack(change, first.key, &pack);
    buf_free(&pack.value);
    gtid_series_free(pack.series);
    gtid_set_free(gtids);
    return ok;
}

/* Takes the nodes of one file from the front. */
static struct reader read_file_nodes(struct reader *nodes)
{
    struct reader ahead = *nodes;
    const uint8_t *prefix = read_batched(&ahead).key, *end = ahead.at;
    while (ahead.left && compare_prefixes(read_batched(&ahead).key, prefix) == 0)
        end = ahead.at;
    size_t size = (size_t)(end - nodes->at);
    return reader_over(read_bytes(nodes, size), size);
}

static bool add_nodes(struct saved_change *change, struct saved_batch *batch, struct error *err)
{
    for (struct reader nodes = reader_over(batch->nodes.data, batch->nodes.len); nodes.left;)
        if (!add_file(change, read_file_nodes(&nodes), err))
            return false;
    return true;
}

typedef bool change_fn(struct saved_change *change, struct saved_batch *batch, struct error *err);

static bool commit(struct lmdb *db, change_fn *prepare, struct saved_batch *batch,
                   struct saved_settings *settings, struct error *err)
{
    struct saved_change change = {.before = {.db = db}, .settings = *settings};
    bool ok = prepare(&change, batch, err);
    lmdb_view_end(&change.before);
    put_settings(&change.steps, &change.settings);
    ok = ok && lmdb_commit(db, &change.steps, err);
    lmdb_batch_free(&change.steps);
    if (ok)
        *settings = change.settings;
    return ok;
}

/* Two commits, since each counts what it deletes in the state before it. */
bool saved_commit(struct lmdb *db, struct saved_batch *batch, struct saved_settings *settings,
                  struct error *err)
{
    lmdb_guard_admit_thread();
    if (batch->forgotten.len == 0)
        return commit(db, add_nodes, batch, settings, err);
    return commit(db, forget_files, batch, settings, err) &&
           (batch->nodes.len == 0 || commit(db, add_nodes, batch, settings, err));
}

/* Searching */

struct saved_search saved_search_in(struct lmdb *db, const struct binlog_file *file)
{
    return (struct saved_search){.file = file,
                                 .prefix = node_key(file, 0, 0),
                                 .view = {.db = db},
                                 .singles_end = UINT64_MAX,
                                 .gtids = gtid_set_new(file->header.flavour)};
}

void saved_search_end(struct saved_search *search)
{
    for (unsigned level = 0; level < NODE_LEVELS; level++) {
        buf_free(&search->levels[level].value);
        gtid_series_free(search->levels[level].pack.series);
    }
    lmdb_view_end(&search->view);
    gtid_set_free(search->gtids);
}

static bool is_at_own(const struct saved_search *search, enum lmdb_status status, size_t key_size)
{
    return status == LMDB_FOUND && search->view.key.len == key_size &&
           lmdb_key_starts_with(&search->view, &search->prefix, NODE_PREFIX_SIZE);
}

static bool fail_pack(const struct level_cursor *cursor, struct error *err)
{
    return fail(err, "the records up to offset %" PRIu64 " are malformed", cursor->last_start);
}

/* A seek that lands on a lower level also shows that those in between are empty. */
static bool load_pack(struct saved_search *search, unsigned level, uint64_t start,
                      struct error *err)
{
    struct lmdb_view *view = &search->view;
    struct pack_key key = pack_key(search->prefix.bytes, level, start);
    enum lmdb_status status = seek(view, &key, sizeof key, err);
    if (status == LMDB_FAILED)
        return false;
    unsigned empty_from =
        is_at_own(search, status, PACK_KEY_SIZE) ? pack_key_level(view->key.data) + 1 : 0;
    for (unsigned empty = empty_from; empty <= level; empty++) {
        search->levels[empty].is_past_last = true;
        search->levels[empty].from = empty == level ? start : 0;
    }
    if (empty_from <= level)
        return true;

    struct level_cursor *cursor = &search->levels[level];
    if (!cursor->pack.series)
        cursor->pack.series = gtid_series_new(search->file->header.flavour);
    cursor->is_past_last = false;
    cursor->last_start = pack_key_last_start(view->key.data);
    cursor->value.len = 0;
    buf_put(&cursor->value, view->value.data, view->value.len);
    return pack_open(&cursor->pack, view->key.data,
                     reader_over(cursor->value.data, cursor->value.len)) ||
           fail_pack(cursor, err);
}

static bool move_cursor(struct saved_search *search, unsigned level, uint64_t start,
                        struct error *err)
{
    struct level_cursor *cursor = &search->levels[level];
    bool is_near = cursor->is_past_last || (cursor->pack.left && start <= cursor->last_start);
    if ((start < cursor->from || !is_near) && !load_pack(search, level, start, err))
        return false;
    if (cursor->is_past_last)
        return true;
    cursor->from = start;
    while (cursor->pack.next.span.start < start)
        if (!pack_advance(&cursor->pack, NULL) || !cursor->pack.left)
            return fail_pack(cursor, err);
    return true;
}

static bool take_node(struct saved_search *search, struct level_cursor *cursor, struct node *node,
                      struct error *err)
{
    *node = cursor->pack.next;
    node->span.gtids = search->gtids;
    cursor->from = node->span.start + 1;
    size_t left = cursor->pack.in.left;
    if (!pack_advance(&cursor->pack, search->gtids))
        return fail_pack(cursor, err);
    search->decoded_bytes += left - cursor->pack.in.left +
                             gtid_series_source_count(cursor->pack.series) * FULL_SOURCE_BYTES;
    return true;
}

/* As saved_find, in the packs of the levels from `lowest` on. */
static enum find_status find_packed(struct saved_search *search, uint64_t start, unsigned level,
                                    unsigned lowest, struct node *node, struct error *err)
{
    node->span.start = UINT64_MAX;
    for (unsigned above = level + 1; above > lowest; above--) {
        struct level_cursor *cursor = &search->levels[above - 1];
        if (!move_cursor(search, above - 1, start, err))
            return FIND_FAILED;
        if (cursor->is_past_last)
            continue;
        if (cursor->pack.next.span.start == start)
            return take_node(search, cursor, node, err) ? FIND_HERE : FIND_FAILED;
        node->span.start = MIN(node->span.start, cursor->pack.next.span.start);
    }
    return node->span.start == UINT64_MAX ? FIND_NONE : FIND_LATER;
}

/* The same in the entries of format 1. */
static enum find_status find_single(struct saved_search *search, uint64_t start, unsigned level,
                                    struct node *node, struct error *err)
{
    struct lmdb_view *view = &search->view;
    struct node_key key = node_key(search->file, start, level);
    if (start >= search->singles_end)
        return FIND_NONE;
    enum lmdb_status status = seek(view, &key, sizeof key, err);
    if (!is_at_own(search, status, NODE_KEY_SIZE)) {
        search->singles_end = start + (level < NODE_LEVELS - 1);
        return status == LMDB_FAILED ? FIND_FAILED : FIND_NONE;
    }
    node->span.start = node_key_start(view->key.data);
    if (node->span.start != start)
        return FIND_LATER;
    search->decoded_bytes += view->value.len;
    return node_decode(view->key.data, value_of(view), search->gtids, node, err) ? FIND_HERE
                                                                                 : FIND_FAILED;
}

/* Packs are the newer, so theirs is taken where both have a node of the same level. */
enum find_status saved_find(struct saved_search *search, uint64_t start, unsigned level,
                            struct node *node, struct error *err)
{
    struct node single = {0};
    enum find_status of_singles = find_single(search, start, level, &single, err);
    if (of_singles == FIND_FAILED)
        return FIND_FAILED;
    unsigned lowest = of_singles == FIND_HERE ? single.level : 0;
    enum find_status of_packs = find_packed(search, start, level, lowest, node, err);
    if (of_packs == FIND_HERE || of_packs == FIND_FAILED || of_singles == FIND_NONE ||
        node->span.start < single.span.start)
        return of_packs;
    *node = single;
    return of_singles;
}
