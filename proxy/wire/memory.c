/*
 * Keeps the memory that all sessions hold together within one bound: their unfinished requests,
 * prepared and running statements, variables and unread answers.
 *
 * A session is measured after each of its turns. Past the bound, sessions are closed until the rest
 * fits: monitors before replicas before admins, and within a role the one that holds the most. To
 * refuse the newest request instead would let whoever came first lock everybody else out.
 */
#include "proxy/wire/internal.h"

#include "common/log.h"
#include "common/protocol/compression.h"

#define HELD_MAX (128 * MIB)
/* A session that holds no more than this is neither counted nor closed. A login fits in it. */
#define UNCOUNTED_MAX (32 * KIB)

#define ERROR_OUT_OF_RESOURCES 1041

static size_t measure(const struct session *session)
{
    /* A dump keeps no more than a block of output, which is bounded by the cap on connections. */
    const struct exchange *exchange = session->exchange;
    if (!exchange)
        return 0;
    size_t held = exchange->in.len + exchange->out.len + exchange->prepared.bytes +
                  compression_memory(session->compression) +
                  (session->sql ? handlers_of(session)->memory(session) : 0);
    return held > UNCOUNTED_MAX ? held : 0;
}

void memory_recount(struct session *session)
{
    uint64_t *total = &session->listener->stats.held_bytes;
    *total -= session->held_bytes;
    session->held_bytes = measure(session);
    *total += session->held_bytes;
}

static bool goes_before(const struct session *a, const struct session *b)
{
    return a->role != b->role ? a->role < b->role : a->held_bytes > b->held_bytes;
}

/* NULL if only one session holds anything: a single answer of the relay's own is never too large.
 */
static struct session *choose_victim(const struct listener *listener)
{
    struct session *victim = NULL;
    for (struct session *session = NULL; (session = listener_next(listener, session));) {
        if (session->held_bytes && (!victim || goes_before(session, victim)))
            victim = session;
    }
    return victim && victim->held_bytes < listener->stats.held_bytes ? victim : NULL;
}

static void evict(struct session *session)
{
    struct error why;
    error_set(&why, ERROR_OUT_OF_RESOURCES,
              "it holds %zu bytes of requests, variables and unread answers, and all connections "
              "together may hold %zu",
              session->held_bytes, HELD_MAX);
    error_wrap(&why, "closing the connection of %s", session_name(session).text);
    log_warning("%s", why.message);
    session->listener->stats.evicted++;
    if (session->state == SESSION_ANSWERING && !session->exchange->out.len)
        reply_failure(session, &why);
    session_close(session, "it held too much memory");
}

void memory_review(struct session *session)
{
    const struct listener *listener = session->listener;
    memory_recount(session);
    for (struct session *victim;
         listener->stats.held_bytes > HELD_MAX && (victim = choose_victim(listener));)
        evict(victim);
}
