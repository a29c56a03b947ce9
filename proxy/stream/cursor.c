/* Moves a dump through a timeline: it jumps by the index, reads blocks, and goes from file to file.
 */
#include "proxy/stream/cursor.h"

#include "common/log.h"

#include <inttypes.h>

/* More than the largest GTID event. */
#define PEEK_SIZE 512
/* Enough short blocks to scan a span of the default size, and to send what follows. */
#define SHORT_BLOCK_SIZE (16 * KIB)
#define SHORT_BLOCKS_MAX 8

_Static_assert(COPY_BLOCK_SIZE >= EVENT_WHOLE_MAX, "a block must hold an event's first part");

static void enter_file(struct stream_cursor *cursor, struct binlog_file *file, uint64_t offset,
                       bool is_start)
{
    shared_leave(&cursor->shared);
    binlog_close(cursor->handle);
    cursor->handle = binlog_open(file);
    cursor->step = STEP_ANNOUNCE;
    cursor->is_start_file = is_start;
    cursor->ask_index_at = file->header.end;
    copier_enter_file(&cursor->copier, file, offset);
    shared_join(&cursor->shared, &cursor->copier);

    struct filter *filter = cursor->copier.filter;
    if (filter && filter->rules->enter)
        filter->rules->enter(filter, file, is_start);
}

void cursor_start(struct stream_cursor *cursor, struct start_point start)
{
    const struct copier *copier = &cursor->copier;
    bool is_first_start = !copier->file;
    enter_file(cursor, start.file, start.offset, true);
    cursor->had_first_txn_below = 0;
    if (!copier->filter)
        return;

    /*
     * A replica may have a part of its first transaction as the original primary logged it. The
     * name of another file makes it drop that part, where it would else join it to this copy.
     */
    if (copier->filter->rules->resumes_by_count && is_first_start && start.skips_original)
        frame_rotate(copier->framer, "another-primary.000001", BINLOG_MAGIC_SIZE);

    bool may_meet_restart =
        start.file->header.follows_restart || start.file != store_newest_file(cursor->host->store);
    if (may_meet_restart && !copier->request->file[0] && start.file->size > start.file->header.end)
        cursor->step = STEP_PEEK;
}

bool cursor_is_at_end(const struct stream_cursor *cursor)
{
    const struct copier *copier = &cursor->copier;
    return cursor->step == STEP_COPY && copier->file == store_newest_file(cursor->host->store) &&
           copier->offset >= copier->file->size;
}

void cursor_put_heartbeat(struct stream_cursor *cursor)
{
    if (cursor->step == STEP_COPY && !copier_event_left(&cursor->copier))
        copier_put_heartbeat(&cursor->copier);
}

void cursor_cancel_fetch(struct stream_cursor *cursor)
{
    binlog_cancel_fetch(cursor->handle);
}

void cursor_free(struct stream_cursor *cursor)
{
    shared_leave(&cursor->shared);
    binlog_close(cursor->handle);
    copier_free(&cursor->copier);
}

/* Reading, and what can go wrong with it */

/* A replica connects again after this error, and the file may have been fetched anew by then. */
static enum cursor_status fail_as_damaged(const struct stream_cursor *cursor, uint64_t offset,
                                          const char *cause, struct error *err)
{
    struct binlog_file *file = cursor->copier.file;
    error_set(err, ERROR_UNKNOWN,
              "the relay's copy of %s is damaged at offset %" PRIu64 ": %s; see binrelay verify%s",
              file->name, offset, cause, file->archived ? " --archive" : "");
    log_error("%s", err->message);
    file->damage_offset = offset;
    cursor->host->damage_found(cursor->host->arg, file);
    return CURSOR_FAILED;
}

/*
 * Nonsense at the very offset that the client chose is the client's mistake. But a replica that
 * has met damage comes back to exactly that offset.
 */
static enum cursor_status fail_as_no_event(const struct stream_cursor *cursor,
                                           const struct copy_fault *fault, struct error *err)
{
    const struct copier *copier = &cursor->copier;
    bool is_chosen = fault->offset == copier->request->offset && cursor->is_start_file &&
                     (!copier->filter || copier->request->file[0]);
    if (!is_chosen || fault->offset == copier->file->damage_offset)
        return fail_as_damaged(cursor, fault->offset, fault->err.message, err);
    error_set(err, ERROR_BINLOG_FATAL,
              "no event starts at position %" PRIu64 " of %s; correct the replica's position",
              fault->offset, copier->file->name);
    return CURSOR_FAILED;
}

static enum cursor_status retry_or_fail(struct stream_cursor *cursor, const char *cause,
                                        struct error *err)
{
    const struct binlog_file *file = cursor->copier.file;
    if (++cursor->failed_reads < CURSOR_READ_ATTEMPTS && !file->is_purged)
        return CURSOR_UNAVAILABLE;
    error_set(err, ERROR_UNKNOWN, "the relay cannot read %s for now: %s; connect again", file->name,
              cause);
    return CURSOR_FAILED;
}

static enum cursor_status fetch(struct stream_cursor *cursor, uint64_t offset, uint64_t size)
{
    binlog_fetch(cursor->handle, offset, MIN(size, COPY_BLOCK_SIZE), cursor->fetched, cursor->arg);
    return CURSOR_FETCHING;
}

/* Gives CURSOR_MOVED if it has read the block, which may be shorter than `size`. */
static enum cursor_status read_block(struct stream_cursor *cursor, uint64_t offset, uint64_t size,
                                     struct copy_block *block, struct error *err)
{
    struct error cause;
    *block = (struct copy_block){.bytes = cursor->block};
    switch (binlog_read_cached(cursor->handle, offset, block->bytes, MIN(size, COPY_BLOCK_SIZE),
                               &block->size, &cause)) {
    case READ_COLD:
        return fetch(cursor, offset, size);
    case READ_UNAVAILABLE:
        return retry_or_fail(cursor, cause.message, err);
    case READ_DAMAGED:
        return fail_as_damaged(cursor, offset, cause.message, err);
    case READ_OK:
        break;
    }
    cursor->failed_reads = 0;
    return CURSOR_MOVED;
}

/* The steps */

/* Damage here is reported when the copier gets to it. */
static bool replica_has_first_txn(const struct copier *copier, struct copy_block block)
{
    if (block.size < EVENT_HEADER_SIZE || !event_is_gtid(event_type(block.bytes)))
        return false;
    uint32_t size = event_size(block.bytes);
    struct binlog_event event = {block.bytes, size, size, copier->file->header.has_checksums};
    struct txn_opening txn;
    struct error ignored;
    return size <= block.size && event_size_is_valid(size, event.has_checksum) &&
           event_read_gtid(&event, &txn, &ignored) &&
           gtid_position_has(copier->filter->position, &txn.gtid);
}

static enum cursor_status peek_first_gtid(struct stream_cursor *cursor, struct error *err)
{
    const struct binlog_file *file = cursor->copier.file;
    struct copy_block block;
    enum cursor_status status = read_block(
        cursor, file->header.end, MIN(file->size - file->header.end, PEEK_SIZE), &block, err);
    if (status != CURSOR_MOVED)
        return status;
    const struct binlog_file *last = timeline_last_file(file->timeline);
    if (last && replica_has_first_txn(&cursor->copier, block))
        cursor->had_first_txn_below = last->number + 1;
    cursor->step = STEP_ANNOUNCE;
    return CURSOR_MOVED;
}

static bool is_intact_format(struct copy_block format)
{
    format.bytes[EVENT_FLAGS_AT] &= (uint8_t)~EVENT_FLAG_IN_USE;
    return event_checksum_matches(format.bytes, format.size);
}

static enum cursor_status announce_file(struct stream_cursor *cursor, struct error *err)
{
    const struct binlog_file *file = cursor->copier.file;
    if (file->has_bad_header)
        return fail_as_damaged(cursor, 0, "its header is unreadable", err);
    struct copy_block format;
    enum cursor_status status =
        read_block(cursor, BINLOG_MAGIC_SIZE, file->header.format_size, &format, err);
    if (status != CURSOR_MOVED)
        return status;
    if (!is_intact_format(format))
        return fail_as_damaged(cursor, 0, "its header is unreadable", err);

    const struct filter *filter = cursor->copier.filter;
    bool had_first_txn = file->number < cursor->had_first_txn_below;
    bool hides_restart = filter && filter->rules->has_seen_restart(filter, had_first_txn);
    if (!copier_announce_file(&cursor->copier, format, hides_restart, err))
        return CURSOR_FAILED;
    cursor->step = STEP_COPY;
    return CURSOR_MOVED;
}

static enum cursor_status leave_file(struct stream_cursor *cursor, struct error *err)
{
    const struct binlog_file *file = cursor->copier.file;
    if (file == store_newest_file(cursor->host->store)) {
        if (cursor->copier.is_heartbeat_due)
            copier_put_heartbeat(&cursor->copier);
        return CURSOR_AT_END;
    }
    if (!file_hole_check_end(file, err))
        return CURSOR_FAILED;
    struct binlog_file *next = timeline_file_after(file->timeline, file->number);
    if (file->is_purged && (!next || next->number != file->number + 1)) {
        error_set(err, ERROR_UNKNOWN, "what follows %s may have been purged", file->name);
        return CURSOR_FAILED;
    }
    if (!next)
        return CURSOR_TIMELINE_END;
    enter_file(cursor, next, BINLOG_MAGIC_SIZE, false);
    return CURSOR_MOVED;
}

/* A jump is worth asking for before a file's first transaction, and after one that is dropped. */
static bool is_seeking(const struct copier *copier)
{
    return copier->filter && !copier->filter->is_finished &&
           (copier->is_dropping || !copier->has_met_txn);
}

static bool can_pass_span(void *arg, const struct span *span)
{
    const struct filter *filter = arg;
    return !span->has_others && filter->rules->can_pass(filter, span->gtids);
}

static enum cursor_status jump_by_index(struct stream_cursor *cursor)
{
    struct copier *copier = &cursor->copier;
    struct jump jump = sparse_find_jump(cursor->host->index, cursor->handle, copier->offset,
                                        can_pass_span, copier->filter);
    if (jump.is_cold)
        return fetch(cursor, jump.cold_at, copier->file->size - jump.cold_at);
    if (jump.passed)
        copier_skip(copier, jump.to, jump.passed);
    cursor->ask_index_at = MAX(jump.ask_again_at, copier->offset + !jump.passed);
    gtid_set_free(jump.passed);
    return CURSOR_MOVED;
}

static enum cursor_status copy_block(struct stream_cursor *cursor, struct copy_block block,
                                     struct error *err)
{
    struct copy_fault fault;
    switch (shared_copy(&cursor->shared, block, &fault)) {
    case COPY_HELD:
        return CURSOR_HELD;
    case COPY_FINISHED:
        return CURSOR_FINISHED;
    case COPY_REFUSED:
        *err = fault.err;
        return CURSOR_FAILED;
    case COPY_DAMAGED:
        return fail_as_damaged(cursor, fault.offset, fault.err.message, err);
    case COPY_NO_EVENT:
        return fail_as_no_event(cursor, &fault, err);
    case COPY_OK:
        break;
    }
    return CURSOR_MOVED;
}

/*
 * A dump by GTID begins in short blocks, so that its first transaction does not wait for the rest
 * of a long one to be read, verified and written. A cold read or a long event ends that.
 */
static bool read_short_block(struct stream_cursor *cursor, uint64_t wanted,
                             struct copy_block *block)
{
    const struct copier *copier = &cursor->copier;
    if (cursor->short_blocks == SHORT_BLOCKS_MAX || !copier->filter || copier_event_left(copier))
        return false;
    struct error ignored;
    *block = (struct copy_block){.bytes = cursor->block};
    bool is_usable =
        binlog_read_cached(cursor->handle, copier->offset, block->bytes,
                           MIN(wanted, SHORT_BLOCK_SIZE), &block->size, &ignored) == READ_OK &&
        block->size >= EVENT_HEADER_SIZE && event_size(block->bytes) <= block->size;
    cursor->short_blocks = is_usable ? cursor->short_blocks + 1 : SHORT_BLOCKS_MAX;
    return is_usable;
}

static enum cursor_status copy_next_block(struct stream_cursor *cursor, struct error *err)
{
    const struct copier *copier = &cursor->copier;
    if (copier->offset >= copier->file->size)
        return leave_file(cursor, err);
    uint64_t left = copier->file->size - copier->offset, wanted;
    if (copier_event_left(copier)) {
        left = wanted = copier_event_left(copier);
    } else if (is_seeking(copier)) {
        if (copier->offset >= cursor->ask_index_at)
            return jump_by_index(cursor);
        wanted = cursor->ask_index_at - copier->offset; /* stop where the next jump may start */
    } else if (shared_take(&cursor->shared)) {
        cursor_cancel_fetch(cursor);
        cursor->failed_reads = 0;
        return CURSOR_MOVED;
    } else {
        wanted = MIN(left, shared_distance(&cursor->shared));
    }
    struct copy_block block;
    if (read_short_block(cursor, MIN(wanted, left), &block))
        return copy_block(cursor, block, err);
    enum cursor_status status =
        read_block(cursor, copier->offset, MIN(MAX(wanted, EVENT_WHOLE_MAX), left), &block, err);
    if (status != CURSOR_MOVED)
        return status;
    if (wanted < block.size && wanted >= EVENT_HEADER_SIZE && wanted >= event_size(block.bytes))
        block.size = wanted;
    return copy_block(cursor, block, err);
}

enum cursor_status cursor_advance(struct stream_cursor *cursor, struct error *err)
{
    if (cursor->step == STEP_PEEK)
        return peek_first_gtid(cursor, err);
    return cursor->step == STEP_ANNOUNCE ? announce_file(cursor, err)
                                         : copy_next_block(cursor, err);
}
