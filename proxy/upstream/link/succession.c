/* Judges whether a server may continue the stored history, and begins the new timeline. */
#include "proxy/upstream/link/succession.h"

#include "common/log.h"
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/upstream/server/history.h"

#define LOGGED_POSITION_MAX 1000 /* so that the line is not cut */

/* Each is NULL if nothing of its kind is lost. */
struct loss {
    struct gtid_set *kept, *hole;
};

bool succession_check_holds_all(const struct gtid_set *ours, const struct facts *facts,
                                struct error *err)
{
    struct gtid_set *theirs = history_of(facts), *lacking = history_lacking(ours, theirs);
    bool holds_all = gtid_set_is_empty(lacking);
    if (!holds_all)
        error_set(
            err, ERROR_BINLOG_FATAL,
            "refused, since it lacks transactions that the relay holds: %s (it has '%s'). Let "
            "it catch up by replicating from the relay, or give them up with START REPLICA "
            "FORCE",
            gtid_set_brief(lacking).text, gtid_set_brief(theirs).text);
    gtid_set_free(lacking);
    gtid_set_free(theirs);
    return holds_all;
}

static struct gtid_set *unless_empty(struct gtid_set *set)
{
    if (!gtid_set_is_empty(set))
        return set;
    gtid_set_free(set);
    return NULL;
}

static struct loss loss_against(const struct gtid_set *ours, const struct gtid_set *trusted,
                                const struct gtid_set *earlier)
{
    struct gtid_set *lacking = unless_empty(history_lacking(ours, trusted));
    struct gtid_set *shared = history_shared(ours, trusted);
    struct loss loss = {.hole = unless_empty(history_unseen(lacking ? shared : ours, earlier))};
    if (lacking) {
        loss.kept = gtid_set_copy(trusted);
        gtid_set_unite(loss.kept, shared);
    }
    gtid_set_free(shared);
    gtid_set_free(lacking);
    return loss;
}

/* `earlier` is all that precedes the new timeline's first file. */
static bool weigh(const struct gtid_set *ours, struct succession succession,
                  const struct facts *facts, const struct gtid_set *earlier, struct loss *loss,
                  struct error *err)
{
    bool accepts_hole = succession.is_forced;
    if (succession.kind == SUCCESSION_DIVERGED) {
        /* Any later GTID may now mean another transaction, so only the new copy can be trusted. */
        *loss = loss_against(ours, earlier, earlier);
    } else if (succession.kind == SUCCESSION_SEQUEL) {
        const struct gtid_set *kept = facts_timeline(facts, succession.relay_timeline - 1)->kept;
        *loss = loss_against(ours, kept ? kept : ours, earlier);
        accepts_hole |= facts_timeline(facts, succession.relay_timeline)->hole != NULL;
    } else {
        if (!succession.is_forced && !succession_check_holds_all(ours, facts, err))
            return false;
        struct gtid_set *theirs = history_of(facts);
        *loss = loss_against(ours, theirs, earlier);
        gtid_set_free(theirs);
    }
    return !loss->hole || accepts_hole ||
           fail_code(
               err, ERROR_BINLOG_FATAL,
               "refused, since it has purged transactions that the relay lacks: %s (the relay "
               "has '%s'). Fetch them first from a server or relay that still has them, or go "
               "on with a hole that no replica can cross, with START REPLICA FORCE",
               gtid_set_brief(loss->hole).text, gtid_set_brief(ours).text);
}

/*
 * The option that limits a diff to the rows changed since the histories parted, or "" for a full
 * diff. `kept` itself would not do: on MariaDB its numbers may have passed the lost ones.
 */
static char *diff_option_for(const struct gtid_set *ours, const struct gtid_set *kept)
{
    struct gtid_set *shared = history_shared(ours, kept);
    char *position = gtid_set_format(shared);
    struct buf option = {0};
    if (*position && strlen(position) <= LOGGED_POSITION_MAX) {
        buf_put_text(&option, " WITH changed_since = '");
        for (const char *at = position; *at; at++) {
            if (*at != '\n')
                buf_put_u8(&option, (uint8_t)*at);
        }
        buf_put_u8(&option, '\'');
    }
    free(position);
    gtid_set_free(shared);
    return buf_take_text(&option);
}

static void report(const struct store *store, const struct origin *origin, const char *file,
                   struct loss loss)
{
    unsigned number = store_timeline_count(store) + 1;
    log_info("timeline %u begins with %s of %s", number, file,
             address_format(&origin->address).text);
    if (loss.kept) {
        struct gtid_set *lost = history_lacking(store_executed(store), loss.kept);
        char *option = diff_option_for(store_executed(store), loss.kept);
        log_warning("timeline %u gives up %s, which stay on disk but are no longer served. Check "
                    "each replica that may have applied them: CREATE DIFF ON 'replica:port'%s",
                    number, gtid_set_brief(lost).text, option);
        free(option);
        gtid_set_free(lost);
    }
    if (loss.hole)
        log_warning("timeline %u begins after a hole, %s. A replica that lacks those transactions "
                    "must be restored from a backup",
                    number, gtid_set_brief(loss.hole).text);
}

/*
 * What a MariaDB has applied and not logged may just have been filtered out. After a switch it is
 * base all the same: replicas have it from the timeline before, and must not wait for it in this
 * one.
 */
static struct gtid_set *base_for(struct succession succession, const struct facts *facts,
                                 const struct probed_file *probed)
{
    struct gtid_set *base = gtid_set_copy(probed->base);
    if (succession.kind != SUCCESSION_FIRST && facts->slave_pos && !facts->origin.is_relay) {
        struct gtid_set *unlogged = gtid_set_missing(facts->executed, facts->slave_pos);
        gtid_set_unite(base, unlogged);
        gtid_set_free(unlogged);
    }
    return base;
}

bool succession_begin(struct store *store, struct succession succession, const struct facts *facts,
                      const struct probed_file *probed, struct jobs *jobs, done_fn *done, void *arg,
                      struct error *err)
{
    struct gtid_set *base = base_for(succession, facts, probed);
    struct gtid_set *earlier = gtid_set_copy(probed->head->header.opening);
    gtid_set_unite(earlier, base);
    struct loss loss = {0};
    bool is_accepted = succession.kind == SUCCESSION_FIRST ||
                       weigh(store_executed(store), succession, facts, earlier, &loss, err);
    if (is_accepted) {
        struct timeline_start start = {
            .origin = facts->origin, .base = base, .hole = loss.hole, .kept = loss.kept};
        start.origin.relay_timeline = succession.relay_timeline;
        report(store, &start.origin, probed->name, loss);
        jobs_add(jobs,
                 store_begin_timeline(store, &start, file_head_start(probed->head), done, arg));
    }
    gtid_set_free(loss.kept);
    gtid_set_free(loss.hole);
    gtid_set_free(earlier);
    gtid_set_free(base);
    return is_accepted;
}
