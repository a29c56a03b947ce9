/* Shares out each user's max_rate among that user's streams. */
#include "proxy/stream/throttle.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>
#include <string.h>

/* A slice is so short that a link sees no bursts, but large beside the headers of TCP and TLS. */
#define SLICES_PER_SECOND 100
#define SLICE_MIN KIB
/* What a full bucket holds. It makes up for a loop that comes late. */
#define SAVED_SECONDS_MAX 0.05
/* Heartbeats never wait. If they alone pass the rate, the debt stays one that can be paid off. */
#define OWED_SECONDS_MAX 2.0
#define HEARTBEAT_BYTES 128

struct throttle {
    char *user;
    size_t share_count;
    uint64_t rate;  /* bytes a second, or 0 for no limit */
    double balance; /* bytes; a slice is granted whenever this is not negative */
    uint64_t filled_at_us;
    TAILQ_HEAD(, throttle_share) waiting;
    struct event *timer; /* pending while any share waits */
    LIST_ENTRY(throttle) link;
};

/* The bucket */

static void refill(struct throttle *throttle)
{
    uint64_t now_us = steady_us();
    double rate = (double)throttle->rate;
    double balance = MAX(throttle->balance, -rate * OWED_SECONDS_MAX) +
                     rate * (double)(now_us - throttle->filled_at_us) / 1e6;
    throttle->balance = MIN(balance, rate * SAVED_SECONDS_MAX);
    throttle->filled_at_us = now_us;
}

static bool can_grant(struct throttle *throttle)
{
    if (!throttle->rate)
        return true;
    refill(throttle);
    return throttle->balance >= 0;
}

static void grant(struct throttle_share *share, size_t bytes)
{
    share->is_metered = share->throttle->rate != 0;
    share->allowance = share->is_metered ? bytes : SIZE_MAX;
    if (share->is_metered)
        share->throttle->balance -= (double)bytes;
}

static size_t slice_of(const struct throttle *throttle)
{
    return MAX(throttle->rate / SLICES_PER_SECOND, SLICE_MIN);
}

/* The queue */

static void arm_timer(struct throttle *throttle)
{
    if (TAILQ_EMPTY(&throttle->waiting))
        return;
    uint64_t wait_ms = 0;
    if (!can_grant(throttle))
        wait_ms = (uint64_t)(-throttle->balance * 1000 / (double)throttle->rate) + 1;
    timer_start(throttle->timer, wait_ms);
}

static void leave_queue(struct throttle_share *share)
{
    if (share->is_waiting)
        TAILQ_REMOVE(&share->throttle->waiting, share, link);
    share->is_waiting = false;
}

static void end_wait(struct throttle_share *share, size_t bytes)
{
    leave_queue(share);
    grant(share, bytes);
    share->granted(share->arg);
}

static void serve_queue(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct throttle *throttle = arg;
    while (!TAILQ_EMPTY(&throttle->waiting) && can_grant(throttle))
        end_wait(TAILQ_FIRST(&throttle->waiting), slice_of(throttle));
    arm_timer(throttle);
}

void throttle_take(struct throttle_share *share)
{
    struct throttle *throttle = share->throttle;
    if (!share->allowance && TAILQ_EMPTY(&throttle->waiting) && can_grant(throttle))
        grant(share, slice_of(throttle));
}

void throttle_wait(struct throttle_share *share)
{
    if (share->is_waiting)
        return;
    share->is_waiting = true;
    TAILQ_INSERT_TAIL(&share->throttle->waiting, share, link);
    arm_timer(share->throttle);
}

void throttle_skip_queue(struct throttle_share *share)
{
    end_wait(share, HEARTBEAT_BYTES);
}

void throttle_give_back(struct throttle_share *share)
{
    if (share->is_metered && share->allowance) {
        share->throttle->balance += (double)share->allowance;
        arm_timer(share->throttle);
    }
    share->allowance = 0;
}

/* One throttle for each user who has a stream */

static uint64_t rate_of(const struct config *config, const char *name)
{
    const struct user *user = config_find_user(config, name);
    return user ? user->max_rate : 0;
}

static struct throttle *find_throttle(const struct throttles *all, const char *user)
{
    struct throttle *throttle = LIST_FIRST(all);
    while (throttle && strcmp(throttle->user, user) != 0)
        throttle = LIST_NEXT(throttle, link);
    return throttle;
}

void throttle_join(struct throttles *all, struct event_base *loop, const struct config *config,
                   const char *user, struct throttle_share *share)
{
    struct throttle *throttle = find_throttle(all, user);
    if (!throttle) {
        throttle = xmalloc(sizeof *throttle);
        *throttle = (struct throttle){
            .user = xstrdup(user),
            .rate = rate_of(config, user),
            .filled_at_us = steady_us(),
            .timer = must_exist(evtimer_new(loop, serve_queue, throttle)),
        };
        TAILQ_INIT(&throttle->waiting);
        LIST_INSERT_HEAD(all, throttle, link);
    }
    throttle->share_count++;
    share->throttle = throttle;
}

void throttle_leave(struct throttle_share *share)
{
    struct throttle *throttle = share->throttle;
    leave_queue(share);
    throttle_give_back(share);
    if (--throttle->share_count)
        return;
    LIST_REMOVE(throttle, link);
    event_free(throttle->timer);
    free(throttle->user);
    free(throttle);
}

/* Allowances stay as they are, since TLS may be repeating a write of that size. */
void throttles_reload(struct throttles *all, const struct config *config)
{
    struct throttle *throttle;
    LIST_FOREACH (throttle, all, link) {
        uint64_t rate = rate_of(config, throttle->user);
        if (rate == throttle->rate)
            continue;
        throttle->rate = rate;
        throttle->balance = 0;
        arm_timer(throttle);
    }
}
