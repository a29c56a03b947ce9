/* Keeps the list of forwards, and looks at each a few times a second. */
#include "proxy/forward/private.h"

#include "common/clock.h"
#include "common/lane.h"
#include "common/mem.h"

#include <event2/event.h>

#define LOGIN_THREADS 4
/* How late an idle session may learn of a switch or a deadline. Each command is checked at once. */
#define REVIEW_MS 100

static void on_review(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct forwards *forwards = arg;
    for (struct forward *forward = LIST_FIRST(&forwards->all), *next; forward; forward = next) {
        next = LIST_NEXT(forward, link);
        forward_review(forward);
    }
    if (!LIST_EMPTY(&forwards->all))
        timer_start(forwards->review, REVIEW_MS);
}

struct forwards *forwards_new(struct forward_host host)
{
    struct forwards *forwards = xcalloc(1, sizeof *forwards);
    forwards->host = host;
    forwards->review = must_exist(evtimer_new(host.loop, on_review, forwards));
    return forwards;
}

bool forwards_add(struct forwards *forwards, struct forward *forward, struct error *err)
{
    LIST_INSERT_HEAD(&forwards->all, forward, link);
    if (!evtimer_pending(forwards->review, NULL))
        timer_start(forwards->review, REVIEW_MS);
    if (!forwards->block)
        forwards->block = xmalloc(FORWARD_BLOCK);
    if (!forwards->lane)
        forwards->lane = lane_new(forwards->host.loop, "forward", LOGIN_THREADS, err);
    return forwards->lane;
}

void forwards_free(struct forwards *forwards)
{
    kills_finish(forwards);
    lane_free(forwards->lane);
    event_free(forwards->review);
    free(forwards->block);
    free(forwards);
}

struct forward_stats forwards_stats(const struct forwards *forwards)
{
    struct forward_stats stats = forwards->stats;
    for (const struct forward *forward = LIST_FIRST(&forwards->all); forward;
         forward = LIST_NEXT(forward, link)) {
        stats.without_primary += forward->state == FORWARD_ALONE;
        stats.connected += forward->state != FORWARD_ALONE && forward->state != FORWARD_CONNECTING;
    }
    return stats;
}
