/* Turns the pieces of one dump into a proof, appends, new files and acknowledgements. */
#include "proxy/upstream/mirror/mirror.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "config/config.h"
#include "proxy/upstream/dump/dump.h"
#include "proxy/upstream/dump/file_head.h"
#include "proxy/upstream/mirror/proof.h"

#include <assert.h>
#include <errmsg.h>
#include <event2/event.h>

#define ONE_TIME_ID_BITS 0xe0000000U

enum mirror_state {
    PREPARING, /* the stored side of the proof */
    SYNCING,   /* what a semi-sync request will acknowledge */
    PROVING,
    APPENDING,
    GATHERING, /* the next file's header */
    CREATING,  /* that file; the dump is paused */
    ENDING,
};

struct mirror {
    const struct upstream_context *context;
    struct store *store;
    struct peer *peer;
    uint32_t relay_timeline;
    enum mirror_mode mode;
    struct mirror_handler handler;
    enum mirror_state state;

    struct store_observer observer;
    struct proof *proof;
    struct dump *dump;
    struct file_head next;
    struct jobs jobs;

    bool is_acknowledging;
    struct log_position awaited, acknowledged; /* a commit waits while the first is ahead */

    struct event *report;
    enum mirror_end end;
    struct error cause;
};

/* The owner hears of it in a later turn, since this may be called from inside the store. */
static void end(struct mirror *mirror, enum mirror_end why, const struct error *cause)
{
    if (mirror->state == ENDING)
        return;
    mirror->state = ENDING;
    mirror->is_acknowledging = false;
    mirror->end = why;
    if (cause)
        mirror->cause = *cause;
    if (mirror->dump)
        dump_halt(mirror->dump);
    timer_start(mirror->report, 0);
}

static void on_report(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct mirror *mirror = arg;
    struct error cause = mirror->cause;
    mirror->handler.ended(mirror->handler.arg, mirror->end, &cause);
}

static void end_for_store(struct mirror *mirror, const struct error *cause)
{
    end(mirror, cause->sys_errno ? MIRROR_DISK_FAULT : MIRROR_FAILED, cause);
}

static void tell(struct mirror *mirror, enum mirror_news news)
{
    mirror->handler.news(mirror->handler.arg, news);
}

/* Acknowledging */

static bool is_before(struct log_position a, struct log_position b)
{
    return log_position_compare(a, b) < 0;
}

static void acknowledge(struct mirror *mirror)
{
    struct log_position durable = store_durable(mirror->store);
    if (!mirror->is_acknowledging || !is_before(mirror->acknowledged, mirror->awaited) ||
        !is_before(mirror->acknowledged, durable))
        return;
    const struct binlog_file *file = store_newest_file(mirror->store);
    assert(durable.timeline == file->timeline->number && durable.file == file->number);
    dump_acknowledge(mirror->dump, file->name, durable.offset);
    mirror->acknowledged = durable;
    mirror->handler.stats->acks++;
}

/* A commit whose last event has come only in part gets here again with the rest. */
static void sync_for_commits(struct mirror *mirror)
{
    struct log_position durable = store_durable(mirror->store);
    if (is_before(durable, mirror->awaited) && is_before(durable, store_written(mirror->store)))
        store_sync(mirror->store);
}

/* Appending */

static void append(struct mirror *mirror, const struct piece *run)
{
    struct store *store = mirror->store;
    assert(run->offset == store_received(store));
    struct error err;
    if (!store_append(store, run->bytes, run->size, &err)) {
        if (!err.sys_errno)
            error_set(&err, err.code,
                      "%s; nothing of it was stored, and it is fetched again. If this repeats, "
                      "check that file on the primary with mysqlbinlog",
                      err.message);
        end_for_store(mirror, &err);
        return;
    }
    if (run->ack_offset)
        mirror->awaited = binlog_file_position(store_newest_file(store), run->ack_offset);
    if (mirror->is_acknowledging)
        sync_for_commits(mirror);

    int64_t now = wall_ms() / 1000 + peer_facts(mirror->peer)->clock_ahead;
    mirror->handler.stats->lag_seconds = (uint64_t)MAX(now - store_last_event_time(store), 0);
    mirror->handler.stats->bytes += run->size;
}

static void on_file_created(void *arg, const struct error *failure)
{
    struct mirror *mirror = arg;
    if (failure) {
        end_for_store(mirror, failure);
    } else if (mirror->state == CREATING) {
        mirror->state = APPENDING;
        acknowledge(mirror);
        dump_deliver_one_by_one(mirror->dump, false);
        dump_resume(mirror->dump);
        tell(mirror, MIRROR_NEW_FILE);
    }
}

static bool may_follow(const struct mirror *mirror, struct error *err)
{
    const struct binlog_file *newest = store_newest_file(mirror->store);
    const struct file_head *next = &mirror->next;
    if (next->number <= newest->number || next->header.flavour != newest->header.flavour)
        return fail(err, "it went from %s to %s, so its binlogs have been reset", newest->name,
                    next->name);
    bool is_torn = store_received(mirror->store) > newest->size;
    if (is_torn && !gtid_set_equal(next->header.opening, newest->timeline->state))
        return fail(err,
                    "its %s ends inside a transaction, yet %s opens with %s where the relay has %s",
                    newest->name, next->name, gtid_set_brief(next->header.opening).text,
                    gtid_set_brief(newest->timeline->state).text);
    return true;
}

static void gather(struct mirror *mirror, const struct piece *piece)
{
    struct error err;
    mirror->state = GATHERING;
    dump_deliver_one_by_one(mirror->dump, true);
    enum parse_status status = file_head_take(&mirror->next, piece, &err);
    if (status == PARSE_NEED_MORE)
        return;
    if (status == PARSE_OK &&
        file_head_is_renamed(&mirror->next, store_newest_file(mirror->store))) {
        end(mirror, MIRROR_RENAMED, NULL);
    } else if (status == PARSE_MALFORMED || !may_follow(mirror, &err)) {
        end(mirror, MIRROR_FAILED, &err);
    } else {
        mirror->state = CREATING;
        dump_pause(mirror->dump);
        jobs_add(&mirror->jobs, store_begin_file(mirror->store, file_head_start(&mirror->next),
                                                 on_file_created, mirror));
    }
}

static void take_heartbeat(struct mirror *mirror)
{
    struct mirror_stats *stats = mirror->handler.stats;
    stats->heartbeats++;
    stats->lag_seconds = 0;
}

/* Proving */

static bool is_probe(const struct mirror *mirror)
{
    return mirror->mode == MIRROR_PROBE || mirror->mode == MIRROR_PROBE_FIRST_BYTES;
}

static void begin_to_follow(struct mirror *mirror)
{
    proof_free(mirror->proof);
    mirror->proof = NULL;
    mirror->state = APPENDING;
    /* The ack for what is held may have been lost with the last connection. */
    mirror->is_acknowledging = mirror->mode == MIRROR_SEMI_SYNC && dump_is_semi_sync(mirror->dump);
    mirror->awaited = store_written(mirror->store);
    acknowledge(mirror);
    tell(mirror, MIRROR_FOLLOWS);
}

static void prove(struct mirror *mirror, struct piece piece)
{
    struct error err;
    enum proof_status status = proof_take(mirror->proof, &piece, &err);
    if (status == PROOF_FAILS) {
        end(mirror, MIRROR_UNPROVEN, &err);
    } else if (status == PROOF_HOLDS && is_probe(mirror)) {
        end(mirror, MIRROR_PROVEN, NULL);
    } else if (status == PROOF_HOLDS) {
        begin_to_follow(mirror);
        if (piece.size)
            append(mirror, &piece);
    }
}

static void on_piece(void *arg, const struct piece *piece)
{
    struct mirror *mirror = arg;
    if (mirror->state == PROVING)
        prove(mirror, *piece);
    else if (piece->kind == PIECE_HEARTBEAT)
        take_heartbeat(mirror);
    else if (mirror->state == APPENDING && piece->kind == PIECE_EVENTS)
        append(mirror, piece);
    else
        gather(mirror, piece);
}

/*
 * A MariaDB first kills any dump that has the server id of a new one, and waits for its end. On a
 * half-open link that can take net_write_timeout, and with semi-sync 10.11 and 11.8 meanwhile take
 * neither commits nor logins. So each request has an id of its own, far above those in use; the
 * relay still registers under its own. The id is random, since two relays that follow a promotion
 * ask at the same moment. MySQL does not wait, and would count a second id as a second witness.
 */
static uint32_t dump_server_id(const struct mirror *mirror)
{
    const struct origin *origin = &peer_facts(mirror->peer)->origin;
    if (origin->flavour != FLAVOUR_MARIADB || origin->is_relay)
        return mirror->context->config->server_id;
    uint32_t id;
    evutil_secure_rng_get_bytes(&id, sizeof id);
    return id | ONE_TIME_ID_BITS;
}

static void on_dump_ended(void *arg, const struct error *failure)
{
    struct mirror *mirror = arg;
    bool is_fatal = failure && failure->code == ERROR_BINLOG_FATAL;
    struct error err;
    /* An EOF is the end of the log only to a probe. To a lasting dump it announces a shutdown. */
    if (mirror->state == PROVING && (is_fatal || (!failure && is_probe(mirror)))) {
        proof_explain_shortfall(mirror->proof, &err);
        end(mirror, MIRROR_UNPROVEN, &err);
    } else if (failure) {
        end(mirror, is_fatal ? MIRROR_UNREADABLE : MIRROR_FAILED, failure);
    } else {
        error_set(&err, CR_SERVER_LOST, "lost the connection: it ended the dump, as at a shutdown");
        end(mirror, mirror->state == PROVING ? MIRROR_FAILED : MIRROR_EOF, &err);
    }
}

static void request_once_durable(struct mirror *mirror)
{
    struct store *store = mirror->store;
    if (mirror->mode == MIRROR_SEMI_SYNC && is_before(store_durable(store), store_written(store)))
        return;
    const struct config *config = mirror->context->config;
    struct dump_identity identity = {
        .server_id = config->server_id,
        .dump_server_id = dump_server_id(mirror),
        .uuid = mirror->context->uuid,
        .report_address = &config->report_address,
        .heartbeat_ms = config->primary.heartbeat_ms,
        .asks_for_semi_sync = mirror->mode == MIRROR_SEMI_SYNC,
    };
    struct dump_params request = {
        .file = store_newest_file(store)->name,
        .offset = proof_start(mirror->proof),
        .relay_timeline = mirror->relay_timeline,
        .timeout_ms = config->primary.connect_timeout_ms,
        .identity = is_probe(mirror) ? NULL : &identity,
        .link_bytes = &mirror->handler.stats->link_bytes,
    };
    mirror->state = PROVING;
    mirror->dump = dump_start(mirror->context->loop, mirror->peer, &request,
                              (struct dump_handler){on_piece, on_dump_ended, mirror});
}

static void on_prepared(void *arg, const struct error *failure)
{
    struct mirror *mirror = arg;
    if (failure) {
        end(mirror, MIRROR_DISK_FAULT, failure);
    } else if (mirror->state == PREPARING) {
        mirror->state = SYNCING;
        store_sync(mirror->store);
        if (mirror->state == SYNCING)
            request_once_durable(mirror);
    }
}

static void on_durable_moved(void *arg)
{
    struct mirror *mirror = arg;
    if (mirror->state == SYNCING)
        request_once_durable(mirror);
    else if (mirror->state != CREATING)
        acknowledge(mirror);
}

static void on_cut_back(void *arg, struct binlog_file *file UNUSED, const struct error *cause)
{
    end(arg, MIRROR_DISK_FAULT, cause);
}

struct mirror *mirror_start(const struct upstream_context *context, struct peer *peer,
                            uint32_t relay_timeline, enum mirror_mode mode,
                            struct mirror_handler handler)
{
    struct mirror *mirror = xmalloc(sizeof *mirror);
    *mirror = (struct mirror){
        .context = context,
        .store = context->store,
        .peer = peer,
        .relay_timeline = relay_timeline,
        .mode = mode,
        .handler = handler,
        .observer = {.durable_moved = on_durable_moved, .cut_back = on_cut_back, .arg = mirror},
        .report = must_exist(evtimer_new(context->loop, on_report, mirror)),
    };
    store_observe(context->store, &mirror->observer);
    enum proof_part part = mode == MIRROR_PROBE_FIRST_BYTES ? PROOF_FIRST_BYTES : PROOF_FILE_END;
    mirror->proof = proof_prepare(context->store, part, context->lanes->read, on_prepared, mirror);
    return mirror;
}

void mirror_close(struct mirror *mirror)
{
    if (!mirror)
        return;
    dump_close(mirror->dump);
    peer_close(mirror->peer);
    proof_free(mirror->proof);
    file_head_clear(&mirror->next);
    event_free(mirror->report);
    store_unobserve(mirror->store, &mirror->observer);
    if (!store_is_busy(mirror->store))
        store_rollback(mirror->store);
    free_later(mirror->context->loop, &mirror->jobs, free, mirror);
}

const struct peer *mirror_peer(const struct mirror *mirror)
{
    return mirror->peer;
}

bool mirror_is_acknowledging(const struct mirror *mirror)
{
    return mirror->is_acknowledging;
}

uint64_t mirror_silence_ms(const struct mirror *mirror)
{
    return dump_silence_ms(mirror->dump);
}

void mirror_excuse_silence(const struct mirror *mirror, uint64_t for_ms)
{
    dump_excuse_silence(mirror->dump, for_ms);
}
