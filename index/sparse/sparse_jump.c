/* Finds how far a reader may jump: it passes the widest node that it can, down to a leaf. */
#include "index/sparse/sparse_private.h"

#include "store/archived/outline.h"

#include <inttypes.h>

/* Keeps one turn of the loop short. Only sets with very many holes come near it. */
#define DECODE_BUDGET (512 * KIB)

struct jump_walk {
    const struct sparse *index;
    const struct coverage *coverage;
    struct records_search search;
    struct jump jump;
    uint32_t last_size, last_stamp; /* of the event that ends at jump.to */
};

static enum find_status find_node(struct jump_walk *walk, unsigned level, struct node *node,
                                  struct error *err)
{
    const struct tree *tree = walk->coverage->tree;
    const struct node *open = tree ? tree_find(tree, walk->jump.to, level) : NULL;
    if (!open)
        return records_find(&walk->search, walk->jump.to, level, node, err);
    *node = *open;
    return FIND_HERE;
}

static void pass(struct jump_walk *walk, const struct node *node)
{
    if (walk->jump.passed)
        gtid_set_merge(walk->jump.passed, node->span.gtids);
    else
        walk->jump.passed = gtid_set_copy(node->span.gtids);
    walk->jump.to = node->span.end;
    walk->last_size = node->last_size;
    walk->last_stamp = node->last_stamp;
}

/* Where the next leaf starts at the earliest, seen from behind the start of the last record. */
static uint64_t next_leaf_start(const struct jump_walk *walk)
{
    const struct tree *tree = walk->coverage->tree;
    uint64_t at = walk->jump.to, span_size = walk->index->span_size;
    if (!tree || at > tree_end(tree))
        return at + span_size;
    uint64_t open_leaf = tree_leaf_start(tree);
    return at < open_leaf ? open_leaf : open_leaf + span_size;
}

static bool walk_tree(struct jump_walk *walk, span_test_fn *can_pass, void *arg, struct error *err)
{
    struct jump *jump = &walk->jump;
    const struct binlog_file *file = walk->coverage->file;
    for (unsigned level = NODE_LEVELS - 1;;) {
        if (jump->passed && walk->search.saved.decoded_bytes > DECODE_BUDGET) {
            jump->ask_again_at = jump->to;
            return true;
        }
        struct node node;
        enum find_status status = jump->to < coverage_end(walk->coverage)
                                      ? find_node(walk, level, &node, err)
                                      : FIND_NONE;
        if (status == FIND_FAILED)
            return false;
        if (status != FIND_HERE) {
            jump->ask_again_at = status == FIND_LATER ? node.span.start : next_leaf_start(walk);
            bool is_node_start = jump->passed || jump->to == file->header.end;
            return !is_node_start || jump->to >= coverage_end(walk->coverage) ||
                   fail(err, "the record at offset %" PRIu64 " is missing", jump->to);
        }
        if (can_pass(arg, &node.span)) {
            pass(walk, &node);
            level = NODE_LEVELS - 1;
        } else if (node.level > 0) {
            level = node.level - 1;
        } else {
            uint64_t full_at = node.span.start + walk->index->span_size;
            jump->ask_again_at = node.is_partial ? MAX(node.span.end, full_at) : node.span.end;
            return true;
        }
    }
}

/* The same for an archived file, whose outline has only leaves. */
static void walk_outline(struct jump_walk *walk, struct reader outline, span_test_fn *can_pass,
                         void *arg)
{
    struct jump *jump = &walk->jump;
    const struct binlog_file *file = walk->coverage->file;
    struct stretch stretch = {.end = file->header.end};
    jump->ask_again_at = UINT64_MAX;
    while (outline_next(&outline, &stretch) && stretch.end <= file->size) {
        if (stretch.end <= jump->to)
            continue;
        if (walk->search.saved.decoded_bytes > DECODE_BUDGET) {
            jump->ask_again_at = jump->to;
            return;
        }
        struct node node = {.span = {stretch.start, stretch.end, walk->search.saved.gtids,
                                     stretch.latest_time, stretch.has_others},
                            .last_size = stretch.last_size,
                            .last_stamp = stretch.last_stamp};
        struct error ignored;
        walk->search.saved.decoded_bytes += stretch.gtids.left;
        if (stretch.start != jump->to ||
            !gtid_set_decode(walk->search.saved.gtids, &stretch.gtids, &ignored) ||
            !can_pass(arg, &node.span)) {
            jump->ask_again_at = stretch.end;
            return;
        }
        pass(walk, &node);
    }
}

/* An outline comes with the file's first read. If that fails, the reader's own will say why. */
static bool must_fetch_outline(struct binlog_handle *handle)
{
    const struct binlog_file *file = binlog_handle_file(handle);
    uint8_t first;
    size_t got;
    struct error ignored;
    return file->archived && file->size > file->header.end && !binlog_outline(handle).left &&
           binlog_read_cached(handle, 0, &first, 1, &got, &ignored) == READ_COLD;
}

static struct jump no_jump(const struct sparse *index, uint64_t from)
{
    return (struct jump){.to = from, .ask_again_at = from + index->span_size};
}

enum landing { LANDING_RIGHT, LANDING_COLD, LANDING_UNREADABLE, LANDING_WRONG };

static enum landing check_landing(const struct jump_walk *walk, struct binlog_handle *handle,
                                  uint64_t at, struct error *err)
{
    uint8_t header[EVENT_HEADER_SIZE];
    size_t got;
    enum read_status status = binlog_read_cached(handle, at, header, sizeof header, &got, err);
    if (status != READ_OK)
        return status == READ_COLD ? LANDING_COLD : LANDING_UNREADABLE;
    if (event_size(header) == walk->last_size && event_stamp(header) == walk->last_stamp)
        return LANDING_RIGHT;
    error_set(err, 0, "the log has another event at offset %" PRIu64, at);
    return LANDING_WRONG;
}

struct jump sparse_find_jump(struct sparse *index, struct binlog_handle *handle, uint64_t from,
                             span_test_fn *can_pass, void *arg)
{
    const struct binlog_file *file = binlog_handle_file(handle);
    const struct coverage *coverage = coverage_of(index, file);
    if (!coverage)
        return (struct jump){.to = from, .ask_again_at = UINT64_MAX};
    if (from < file->header.end)
        return (struct jump){.to = from, .ask_again_at = file->header.end};
    if (must_fetch_outline(handle))
        return (struct jump){.to = from, .ask_again_at = from, .is_cold = true, .cold_at = 0};

    struct error err;
    struct jump_walk walk = {.index = index,
                             .coverage = coverage,
                             .search = records_search_in(index->records, file),
                             .jump = {.to = from}};
    bool is_sound = file->archived || walk_tree(&walk, can_pass, arg, &err);
    if (file->archived)
        walk_outline(&walk, binlog_outline(handle), can_pass, arg);
    records_search_end(&walk.search);

    uint64_t cold_at = walk.jump.to - walk.last_size;
    enum landing landing = LANDING_RIGHT;
    if (!is_sound)
        landing = err.sys_errno ? LANDING_UNREADABLE : LANDING_WRONG;
    else if (walk.jump.passed)
        landing = check_landing(&walk, handle, cold_at, &err);

    if (landing != LANDING_RIGHT) {
        gtid_set_free(walk.jump.passed);
        walk.jump = no_jump(index, from);
    }
    if (landing == LANDING_COLD)
        return (struct jump){.to = from, .ask_again_at = from, .is_cold = true, .cold_at = cold_at};
    if (landing == LANDING_WRONG && !file->archived)
        sparse_rebuild_because(index, file, &err);

    /* A reader in a part that is not covered asks again and again, and counts once. */
    uint64_t to = walk.jump.to;
    bool is_left_to_scan = to >= coverage_end(coverage) && file->size > to + index->span_size;
    index->lookups++;
    index->fallback_scans +=
        landing != LANDING_RIGHT || (is_left_to_scan && (to > from || from == file->header.end));
    return walk.jump;
}
