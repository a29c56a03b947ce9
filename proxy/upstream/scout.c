/*
 * A MariaDB that was restored from a backup may show no trace of that in its variables: once it has
 * written or applied more, its binlog state covers gtid_slave_pos. Only the number of a domain's
 * first transaction tells that history lies before the files, so the scout reads on to that.
 */
#include "proxy/upstream/scout.h"

#include "common/mem.h"
#include "proxy/upstream/history.h"

/* A domain that appears only later than this is taken to begin there. */
#define SEARCH_MAX (256 * MIB)

struct scout {
    struct dump *dump;
    const struct facts *facts;
    const struct peer_timeline *timeline; /* of a relay */
    bool wants_only_name;
    scout_done_fn *done;
    void *arg;

    struct file_head head;
    struct gtid_set *base;
    struct gtid_set *met; /* has each domain whose beginning is known */
    uint64_t searched;
};

static void finish(struct scout *scout, const struct error *failure)
{
    dump_close(scout->dump);
    scout->dump = NULL;
    struct sighting sighting = {scout->head.name, scout->base ? &scout->head : NULL, scout->base};
    scout->done(scout->arg, failure ? NULL : &sighting, failure);
}

static bool has_domain(const struct gtid_set *set, uint32_t domain)
{
    struct gtid_range range;
    return gtid_set_find_newest(set, domain, &range);
}

static bool is_in_doubt(const struct scout *scout)
{
    const struct facts *facts = scout->facts;
    if (scout->timeline || !facts->slave_pos)
        return false;
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(facts->slave_pos, &cursor, &range);) {
        uint32_t domain = range.gtid.domain;
        if (has_domain(facts->executed, domain) && !has_domain(scout->met, domain))
            return true;
    }
    return false;
}

static void meet(struct scout *scout, struct gtid first)
{
    struct gtid_range applied;
    bool is_new = !has_domain(scout->met, first.domain);
    gtid_set_add(scout->met, &first);
    if (!is_new || first.number <= 1 || has_domain(scout->base, first.domain) ||
        !gtid_set_find_newest(scout->facts->slave_pos, first.domain, &applied))
        return;
    first.number--;
    gtid_set_add(scout->base, applied.gtid.number <= first.number ? &applied.gtid : &first);
}

static bool search(struct scout *scout, const struct piece *piece, struct error *err)
{
    scout->searched += piece->size;
    if (piece->kind != PIECE_EVENTS || !piece->starts_event ||
        event_type(piece->bytes) != EVENT_MARIADB_GTID)
        return true;
    struct binlog_event event = {piece->bytes, event_size(piece->bytes), (uint32_t)piece->size,
                                 false};
    struct txn_opening opening;
    if (!event_read_gtid(&event, &opening, err))
        return false;
    meet(scout, opening.gtid);
    return true;
}

static bool gather(struct scout *scout, const struct piece *piece, struct error *err)
{
    enum parse_status status = file_head_take(&scout->head, piece, err);
    if (status != PARSE_OK)
        return status == PARSE_NEED_MORE;
    const struct binlog_header *header = &scout->head.header;
    if (header->flavour != scout->facts->origin.flavour)
        return fail(err,
                    "its file %s was written by %s; purge that file, or set primary.start_from",
                    scout->head.name, flavour_name(header->flavour));
    scout->met = gtid_set_copy(header->opening);
    scout->base = scout->timeline ? gtid_set_copy(scout->timeline->base)
                                  : history_outside_files(scout->facts, header->opening);
    return true;
}

static void on_piece(void *arg, const struct piece *piece)
{
    struct scout *scout = arg;
    struct error err;
    if (!(scout->base ? search(scout, piece, &err) : gather(scout, piece, &err)))
        finish(scout, &err);
    else if (scout->wants_only_name
                 ? scout->head.name[0]
                 : scout->base && (!is_in_doubt(scout) || scout->searched > SEARCH_MAX))
        finish(scout, NULL);
}

static void on_ended(void *arg, const struct error *failure)
{
    struct scout *scout = arg;
    struct error err;
    error_set(&err, 0, "its dump ended before a file's first events");
    /* Past the header, the server's own error means a torn file, at which the search just ends. */
    if (scout->base && !(failure && sql_is_connection_failure(failure)))
        finish(scout, NULL);
    else
        finish(scout, failure ? failure : &err);
}

struct scout *scout_start(struct event_base *loop, struct peer *peer,
                          const struct dump_request *request, scout_done_fn *done, void *arg)
{
    struct scout *scout = xmalloc(sizeof *scout);
    *scout = (struct scout){
        .facts = peer_facts(peer),
        .timeline = facts_timeline(peer_facts(peer), request->relay_timeline),
        .wants_only_name = request->position,
        .done = done,
        .arg = arg,
    };
    scout->dump = dump_start(loop, peer, request, (struct dump_handler){on_piece, on_ended, scout});
    dump_deliver_one_by_one(scout->dump, true);
    return scout;
}

void scout_close(struct scout *scout)
{
    if (!scout)
        return;
    dump_close(scout->dump);
    file_head_clear(&scout->head);
    gtid_set_free(scout->base);
    gtid_set_free(scout->met);
    free(scout);
}
