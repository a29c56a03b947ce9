/*
 * The hot path: one pass over a block decides on each event and frames it.
 *
 * No event with a wrong checksum is served. Each is masked once it has been copied, and one CRC
 * over the whole block then checks them all. What was framed is taken back if that fails.
 */
#include "proxy/stream/copy.h"

#include "binlog/checksum_batch.h"
#include "common/mem.h"
#include "proxy/stream/adapt.h"

/* Events of the relay's own making can make a block's packets larger than the block. */
#define FRAMED_MAX (4 * COPY_BLOCK_SIZE)
#define LONG_GTID_LIST KIB

enum event_action {
    ACTION_SEND,
    ACTION_OMIT, /* the event is dropped, or another has been sent in its place */
    ACTION_HOLD,
    ACTION_FAIL,
};

/* Moving between files */

void copier_enter_file(struct copier *copier, struct binlog_file *file, uint64_t offset)
{
    free(copier->next_file);
    copier->next_file = NULL;
    copier->file = file;
    copier->offset = offset;
    copier->has_met_txn = false;
    copier->is_heartbeat_due = false;
}

bool copier_announce_file(struct copier *copier, struct copy_block format, bool hides_restart,
                          struct error *err)
{
    const struct binlog_file *file = copier->file;
    frame_rotate(copier->framer, file->name, copier->offset);
    if (file->header.has_checksums && !copier->request->knows_checksums)
        return fail_code(err, ERROR_BINLOG_FATAL,
                         "%s has checksums, and the client has not set @master_binlog_checksum",
                         file->name);
    struct format_changes changes = {.hides_restart = hides_restart,
                                     .is_out_of_place = copier->offset > BINLOG_MAGIC_SIZE};
    copier->framer->has_checksums = file->header.has_checksums;
    frame_format(copier->framer, format.bytes, format.size, changes);
    if (!changes.is_out_of_place)
        copier->offset += format.size;
    return true;
}

void copier_skip(struct copier *copier, uint64_t offset, const struct gtid_set *gtids)
{
    struct filter *filter = copier->filter;
    if (filter->rules->pass)
        filter->rules->pass(filter, gtids);
    copier->offset = offset;
    copier->is_dropping = true;
    copier->is_heartbeat_due = filter->rules->reports_drops;
}

/* A replica stops at a heartbeat that names another file than its own, or a lower offset. */
void copier_put_heartbeat(struct copier *copier)
{
    copier->is_heartbeat_due = false;
    if (copier->next_file)
        frame_heartbeat(copier->framer, copier->next_file, BINLOG_MAGIC_SIZE);
    else
        frame_heartbeat(copier->framer, copier->file->name, copier->offset);
}

void copier_set_hold(struct copier *copier, may_send_fn *may_send, void *arg)
{
    copier->may_send = may_send;
    copier->may_send_arg = arg;
}

void copier_free(struct copier *copier)
{
    free(copier->next_file);
}

/* Deciding on one event */

static bool is_held_back(const struct copier *copier, const struct gtid *gtid)
{
    if (copier->filter && gtid_position_has(copier->filter->position, gtid))
        return false;
    struct log_position start = binlog_file_position(copier->file, copier->offset);
    return !copier->may_send(copier->may_send_arg, gtid, start);
}

/* Only a dump that names its timeline, as a chained relay's does, gets the mirror as it is. */
static enum filter_decision decide_on_lost(const struct copier *copier, const struct gtid *gtid,
                                           struct error *err)
{
    if (copier->filter)
        return FILTER_DROP;
    if (copier->request->timeline)
        return FILTER_SEND;
    error_set(err, ERROR_BINLOG_FATAL,
              "%s was lost in a forced switch of primary, and is not served; replicate by GTID",
              gtid_format(copier->request->flavour, gtid).text);
    return FILTER_REFUSE;
}

static enum event_action open_txn(struct copier *copier, const struct binlog_event *event,
                                  struct error *err)
{
    struct txn_opening txn;
    if (!event_read_gtid(event, &txn, err))
        return ACTION_FAIL;
    const struct gtid_set *kept = copier->file->timeline->kept;
    bool is_lost = unlikely(kept) && !txn.is_anonymous && !gtid_set_has(kept, &txn.gtid);
    if (unlikely(copier->may_send) && !is_lost && is_held_back(copier, &txn.gtid))
        return ACTION_HOLD;

    enum filter_decision decision = FILTER_SEND;
    if (is_lost)
        decision = decide_on_lost(copier, &txn.gtid, err);
    else if (copier->filter)
        decision = copier->filter->rules->take(copier->filter, &txn, err);
    if (decision == FILTER_REFUSE)
        return ACTION_FAIL;
    copier->has_met_txn = true;
    copier->has_sent_txn |= decision == FILTER_SEND;
    copier->is_dropping = decision == FILTER_DROP;
    copier->last_time = event_time(event->bytes);
    if (!is_lost && !txn.is_anonymous) {
        copier->has_last_gtid = true;
        copier->last_gtid = txn.gtid;
    }
    if (copier->is_dropping)
        copier->record = NULL;
    else if (copier->record && !txn.is_anonymous)
        gtid_set_add(copier->record->gtids, &txn.gtid);
    return ACTION_SEND;
}

/* A replica that has seen the ROTATE is in the next file, and heartbeats must say so too. */
static enum event_action note_rotate(struct copier *copier, const struct binlog_event *event,
                                     struct error *err)
{
    char name[BINLOG_NAME_MAX + 1];
    uint64_t offset;
    if (!event_read_rotate(event, name, &offset, err))
        return ACTION_FAIL;
    free(copier->next_file);
    copier->next_file = xstrdup(name);
    return ACTION_SEND;
}

static bool is_finishing(const struct copier *copier)
{
    return copier->filter && copier->filter->is_finished;
}

static enum event_action decide(struct copier *copier, const struct binlog_event *event,
                                struct error *err)
{
    static const enum event_action actions[] = {
        [FILTER_SEND] = ACTION_SEND, [FILTER_DROP] = ACTION_OMIT, [FILTER_REFUSE] = ACTION_FAIL};
    uint8_t type = event_type(event->bytes);
    bool is_tracked = copier->tracker.is_open;
    if (event_is_gtid(type)) {
        enum event_action action = open_txn(copier, event, err);
        if (action != ACTION_SEND)
            return action;
        is_tracked = copier->is_dropping || is_finishing(copier);
        copier->tracker.offset = copier->offset;
    }
    if (is_tracked && !txn_track(&copier->tracker, event, err))
        return ACTION_FAIL;
    /* MySQL counts the STOP event as a part of the transaction before it. */
    if (copier->is_dropping &&
        (is_tracked || (type == EVENT_STOP && copier->filter->rules->reports_drops))) {
        copier->is_heartbeat_due = copier->filter->rules->reports_drops;
        return ACTION_OMIT;
    }
    if (unlikely(copier->is_heartbeat_due))
        copier_put_heartbeat(copier);
    if (type == EVENT_ROTATE)
        return note_rotate(copier, event, err);
    return actions[adapt_event(copier->request, copier->framer, event, err)];
}

/*
 * A server lists all that it has scanned each time that a domain reaches its start, which grows
 * with the square of the domains. Replicas use only the list's offset, and other clients add its
 * GTIDs to those that they know. So after one long list, each names only what was scanned since.
 */
static void put_start_list(struct copier *copier)
{
    struct filter *filter = copier->filter;
    size_t before = copier->framer->out->len;
    frame_gtid_list(copier->framer, filter->scanned, copier->offset, false);
    filter->is_list_due = false;
    copier->record = NULL;
    copier->lists_only_new_gtids |= copier->framer->out->len - before > LONG_GTID_LIST;
    if (copier->lists_only_new_gtids)
        gtid_set_clear(filter->scanned);
}

/* Adds the GTID_LIST events that MariaDB would send after the event that has just been passed. */
static enum copy_status finish_event(struct copier *copier)
{
    const struct filter *filter = copier->filter;
    if (!filter || (copier->tracker.is_open && copier->is_dropping))
        return COPY_OK;
    if (filter->is_list_due)
        put_start_list(copier);
    if (!filter->is_finished || copier->tracker.is_open)
        return COPY_OK;
    frame_gtid_list(copier->framer, filter->scanned, copier->offset, true);
    return COPY_FINISHED;
}

/* Copying whole events */

/* Otherwise only GTID and ROTATE events need a decision. */
static bool must_decide_on_all(const struct copier *copier)
{
    return copier->is_dropping || copier->is_heartbeat_due || is_finishing(copier) ||
           adapt_is_needed(copier->request);
}

static bool is_valid_header(const uint8_t *header, uint64_t offset, bool has_checksums)
{
    uint32_t size = event_size(header);
    return event_size_is_valid(size, has_checksums) && event_ends_at(header, offset + size);
}

/* Transactions whose GTIDs count on from one that was sent. They are noted together, at the end. */
struct gtid_run {
    const uint8_t *opener; /* that one's GTID event, or NULL if the next needs a decision anyway */
    uint64_t count;
    uint32_t last_time;
};

static void note_run(struct copier *copier, const struct gtid_run *run)
{
    uint64_t first = copier->last_gtid.number + 1;
    copier->last_gtid.number += run->count;
    copier->last_time = run->last_time;
    if (copier->filter)
        gtid_set_add_range(copier->filter->position, &copier->last_gtid, first);
    if (copier->record)
        gtid_set_add_range(copier->record->gtids, &copier->last_gtid, first);
}

static bool may_begin_run(const struct copier *copier)
{
    const struct filter *filter = copier->filter;
    return !copier->may_send && !copier->file->timeline->kept &&
           (!filter || filter->rules->sends_all_after(filter, &copier->last_gtid));
}

/* Frames the events that need no decision, and returns the first one that does. */
static uint8_t *copy_plain(struct copier *copier, uint8_t *at, const uint8_t *end,
                           struct gtid_run run)
{
    static const bool needs_decision[256] = {
        [EVENT_ROTATE] = true,      [EVENT_MARIADB_GTID] = true,   [EVENT_MYSQL_GTID] = true,
        [EVENT_TAGGED_GTID] = true, [EVENT_ANONYMOUS_GTID] = true,
    };
    struct framer *framer = copier->framer;
    const size_t prefix_size = framer->prefix_size;
    const bool has_checksums = copier->file->header.has_checksums;
    const int unwanted = copier->request->wants_annotations ? -1 : EVENT_ANNOTATE_ROWS;
    uint64_t offset = copier->offset;
    uint8_t sequence = framer->sequence;
    /* No event is so small that its packet header makes it half as large again. */
    uint8_t *to = buf_reserve(framer->out, (size_t)(end - at) * 3 / 2 + FRAME_SLACK);

    while (end - at >= EVENT_HEADER_SIZE) {
        uint32_t size = event_size(at);
        uint8_t type = event_type(at);
        if (size > (size_t)(end - at) || !is_valid_header(at, offset, has_checksums))
            break;
        if (needs_decision[type]) {
            if (!run.opener || !event_gtid_follows(at, run.opener, run.count + 1) ||
                (!run.count && !may_begin_run(copier)))
                break;
            run.count++;
            run.last_time = event_time(at);
        }
        if (type != unwanted)
            to = frame_event(to, at, size, sequence++, prefix_size);
        checksum_mask(at);
        at += size;
        offset += size;
    }
    framer->out->len = (size_t)(to - framer->out->data);
    framer->sequence = sequence;
    copier->offset = offset;
    if (run.count)
        note_run(copier, &run);
    return at;
}

static void send_event(struct framer *framer, const uint8_t *event, uint32_t size)
{
    uint8_t *to =
        buf_reserve(framer->out, size + PACKET_HEADER_SIZE + FRAME_PREFIX_MAX + FRAME_SLACK);
    framer->out->len +=
        (size_t)(frame_event(to, event, size, framer->sequence++, framer->prefix_size) - to);
}

/* Stops at the first event that is not whole or not valid, without saying which. */
static enum copy_status copy_whole_events(struct copier *copier, struct copy_block block,
                                          struct error *err)
{
    const bool has_checksums = copier->file->header.has_checksums;
    uint8_t *at = block.bytes, *end = block.bytes + block.size;
    struct gtid_run run = {0};
    enum copy_status status = COPY_OK;
    do {
        if (!must_decide_on_all(copier))
            at = copy_plain(copier, at, end, run);
        if (end - at < EVENT_HEADER_SIZE || event_size(at) > (size_t)(end - at) ||
            !is_valid_header(at, copier->offset, has_checksums))
            break;
        struct binlog_event event = {at, event_size(at), event_size(at), has_checksums};
        enum event_action action = decide(copier, &event, err);
        if (action == ACTION_HOLD || action == ACTION_FAIL)
            return action == ACTION_HOLD ? COPY_HELD : COPY_REFUSED;
        if (action == ACTION_SEND)
            send_event(copier->framer, at, event.size);
        run.opener = action == ACTION_SEND && event_is_gtid(event_type(at)) ? at : NULL;
        checksum_mask(at);
        at += event.size;
        copier->offset += event.size;
        status = finish_event(copier);
    } while (status == COPY_OK && copier->framer->out->len <= FRAMED_MAX);
    return status;
}

/* Faults */

static enum copy_status fault_at(struct copy_fault *fault, enum copy_status status, uint64_t offset,
                                 const char *cause)
{
    error_set(&fault->err, 0, "%s", cause);
    fault->offset = offset;
    return status;
}

/* Damage can look like a reason to refuse, and must not stop the replica for good. */
static enum copy_status explain_refusal(const struct copier *copier, const uint8_t *event,
                                        size_t held, struct copy_fault *fault)
{
    if (event_size(event) <= held && copier->file->header.has_checksums &&
        !event_checksum_matches(event, event_size(event)))
        return fault_at(fault, COPY_DAMAGED, copier->offset, "the event has a wrong checksum");
    fault->offset = copier->offset;
    return fault->err.code ? COPY_REFUSED : COPY_DAMAGED;
}

/* Copying an event that no block holds */

/* The last piece is kept back unless the checksum holds, so the client never has a bad event. */
static enum copy_status copy_piece(struct copier *copier, struct copy_block block,
                                   struct copy_fault *fault)
{
    size_t size = MIN(block.size, copier->large_event.left);
    event_checker_feed(&copier->large_event, block.bytes, size);
    bool is_last = !copier->large_event.left;
    if (is_last && copier->file->header.has_checksums &&
        !event_checker_matches(&copier->large_event))
        return fault_at(fault, COPY_DAMAGED, copier->offset + size,
                        "the event before has a wrong checksum");
    frame_piece(copier->framer, block.bytes, size);
    copier->offset += size;
    return is_last ? finish_event(copier) : COPY_OK;
}

static enum copy_status begin_large_event(struct copier *copier, struct copy_block block,
                                          struct copy_fault *fault)
{
    const struct binlog_file *file = copier->file;
    if (block.size < EVENT_WHOLE_MAX ||
        !is_valid_header(block.bytes, copier->offset, file->header.has_checksums) ||
        event_size(block.bytes) > file->size - copier->offset)
        return fault_at(fault, COPY_NO_EVENT, copier->offset, "the event has an impossible size");

    struct binlog_event event = {block.bytes, event_size(block.bytes), (uint32_t)block.size,
                                 file->header.has_checksums};
    switch (decide(copier, &event, &fault->err)) {
    case ACTION_SEND:
        copier->large_event = (struct event_checker){.left = event.size};
        frame_begin(copier->framer, event.size);
        return copy_piece(copier, block, fault);
    case ACTION_OMIT:
        copier->offset += event.size;
        return finish_event(copier);
    case ACTION_HOLD:
        return COPY_HELD;
    case ACTION_FAIL:
        break;
    }
    return explain_refusal(copier, block.bytes, block.size, fault);
}

enum copy_status copier_copy(struct copier *copier, struct copy_block block,
                             struct copy_fault *fault)
{
    if (copier_event_left(copier))
        return copy_piece(copier, block, fault);

    const uint64_t start = copier->offset;
    const struct framer before = *copier->framer;
    const size_t framed_before = before.out->len;
    enum copy_status status = copy_whole_events(copier, block, &fault->err);
    size_t taken = copier->offset - start;

    size_t good =
        copier->file->header.has_checksums ? checksum_check_masked(block.bytes, taken) : taken;
    if (good < taken) {
        *copier->framer = before;
        before.out->len = framed_before;
        /* Bytes inside an event would hardly name their own offset, as a real header does. */
        bool is_header = event_log_pos(block.bytes + good) != 0;
        return fault_at(fault, is_header ? COPY_DAMAGED : COPY_NO_EVENT, start + good,
                        "the event has a wrong checksum");
    }
    if (status == COPY_REFUSED)
        return explain_refusal(copier, block.bytes + taken, block.size - taken, fault);
    return status == COPY_OK && !taken ? begin_large_event(copier, block, fault) : status;
}

/* Copying a block once for several dumps */

bool copier_is_plain(const struct copier *copier)
{
    return copier->has_met_txn && !must_decide_on_all(copier) && !copier->tracker.is_open &&
           !copier_event_left(copier) && !copier->next_file && !copier->may_send &&
           !copier->file->timeline->kept;
}

enum copy_status copier_copy_and_record(struct copier *copier, struct copy_block block,
                                        struct copy_record *record, struct copy_fault *fault)
{
    if (record->gtids)
        gtid_set_clear(record->gtids);
    else
        record->gtids = gtid_set_new(copier->request->flavour);
    copier->record = record;
    enum copy_status status = copier_copy(copier, block, fault);
    record->is_plain = status == COPY_OK && copier->record && copier_is_plain(copier);
    record->end = copier->offset;
    record->last_gtid = copier->last_gtid;
    record->last_time = copier->last_time;
    copier->record = NULL;
    return status;
}

static bool sends_all_of(const struct filter *filter, const struct gtid_set *gtids)
{
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(gtids, &cursor, &range);) {
        range.gtid.number = range.first - 1;
        if (!filter->rules->sends_all_after(filter, &range.gtid))
            return false;
    }
    return true;
}

bool copier_follow_record(struct copier *copier, const struct copy_record *record)
{
    if (copier->filter) {
        if (!sends_all_of(copier->filter, record->gtids))
            return false;
        gtid_set_merge(copier->filter->position, record->gtids);
    }
    copier->offset = record->end;
    copier->last_time = record->last_time;
    if (!gtid_set_is_empty(record->gtids)) {
        copier->has_last_gtid = true;
        copier->last_gtid = record->last_gtid;
    }
    return true;
}
