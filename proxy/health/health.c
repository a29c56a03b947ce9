/* Starts the checks that are due, ends the surveys that are complete, and logs changes of state. */
#include "proxy/health/private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>

#define TICK_MS 1000
/* After a kill, a position that is this old only pins a little more. */
#define SAVE_EVERY_MS 30000
#define CHECKS_PER_TURN 32

struct health_survey {
    struct health *health;
    uint64_t began_us;
    bool may_log_in;
    struct event *deadline;
    done_fn *done; /* NULL once it has been called */
    void *arg;
    LIST_ENTRY(health_survey) link;
};

void health_wake(struct health *health)
{
    if (!health->is_stopped)
        timer_start(health->next_turn, 0);
}

/* Checks */

/* What the waiting surveys want, all together. */
struct survey_wishes {
    uint64_t fresh_as_of_us;
    bool may_log_in;
};

static struct survey_wishes wishes_of(const struct health *health)
{
    struct survey_wishes wishes = {0};
    const struct health_survey *survey;
    LIST_FOREACH (survey, &health->surveys, link) {
        if (!survey->done)
            continue;
        wishes.fresh_as_of_us = MAX(wishes.fresh_as_of_us, survey->began_us);
        wishes.may_log_in |= survey->may_log_in;
    }
    return wishes;
}

static bool is_stale(const struct replica *replica, uint64_t since_us)
{
    return (replica->is_tracked || replica->stream) && replica->fresh_as_of_us < since_us;
}

static size_t count_logins(const struct health *health)
{
    size_t count = 0;
    for (size_t i = 0; i < health->count; i++)
        count += health->replicas[i]->step == CHECK_LOGGING_IN;
    return count;
}

/* A login waits here for a thread, and not on the lane, where its deadline would already run. */
static void start_checks(struct health *health)
{
    struct survey_wishes wishes = wishes_of(health);
    size_t logins = count_logins(health), started = 0, first = health->next_to_check;
    uint64_t now_ms = steady_ms();
    for (size_t i = 0; i < health->count && started < CHECKS_PER_TURN; i++) {
        size_t at = (first + i) % health->count;
        struct replica *replica = health->replicas[at];
        bool is_due = is_stale(replica, wishes.fresh_as_of_us) ||
                      (replica->is_tracked && now_ms >= replica->due_at_ms);
        bool may_log_in = replica->is_tracked || wishes.may_log_in;
        bool needs_login = may_log_in && !replica->probe;
        if (replica->step != CHECK_IDLE || !is_due || (needs_login && logins >= PROBE_THREADS))
            continue;
        if (needs_login) {
            logins++;
            health->next_to_check = at + 1;
        }
        started++;
        check_start(replica, may_log_in);
    }
    if (started == CHECKS_PER_TURN)
        health_wake(health);
}

/* Surveys */

static bool is_complete(const struct health_survey *survey)
{
    const struct health *health = survey->health;
    for (size_t i = 0; i < health->count; i++) {
        if (is_stale(health->replicas[i], survey->began_us) && !health->replicas[i]->is_slow)
            return false;
    }
    return true;
}

/* The answers may have shown that two addresses are one replica. */
static void end_survey(struct health_survey *survey)
{
    done_fn *done = survey->done;
    survey->done = NULL;
    event_del(survey->deadline);
    members_update(survey->health);
    done(survey->arg, NULL);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct health_survey *survey = arg;
    const struct health *health = survey->health;
    for (size_t i = 0; i < health->count; i++)
        health->replicas[i]->is_slow |= is_stale(health->replicas[i], survey->began_us);
    end_survey(survey);
}

/* One in a turn, since its `done` may close others. */
static void end_a_survey(struct health *health)
{
    struct health_survey *survey;
    LIST_FOREACH (survey, &health->surveys, link) {
        if (survey->done && is_complete(survey)) {
            health_wake(health);
            end_survey(survey);
            return;
        }
    }
}

struct health_survey *health_survey_open(struct health *health, bool may_log_in, done_fn *done,
                                         void *arg)
{
    struct health_survey *survey = xmalloc(sizeof *survey);
    *survey = (struct health_survey){
        .health = health,
        .began_us = steady_us(),
        .may_log_in = may_log_in,
        .deadline = must_exist(evtimer_new(health->host.loop, on_deadline, survey)),
        .done = done,
        .arg = arg,
    };
    LIST_INSERT_HEAD(&health->surveys, survey, link);
    timer_start(survey->deadline, SURVEY_MS);
    members_update(health);
    health_wake(health);
    return survey;
}

void health_survey_close(struct health_survey *survey)
{
    LIST_REMOVE(survey, link);
    event_free(survey->deadline);
    free(survey);
}

/* The timers */

static void on_next_turn(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    start_checks(arg);
    end_a_survey(arg);
}

/* A replica's error can quote its rows, so that stays out of the log. */
static void log_change(struct replica *replica)
{
    if (!replica->is_tracked || !replica->fresh_as_of_us)
        return;
    struct replica_health row;
    verdict_of(replica, &row);
    struct address_text address = address_format(&replica->key.address);
    if (row.state == replica->logged_state)
        return;
    replica->logged_state = row.state;
    if (row.state == REPLICA_OK)
        log_info("replica %s is ok again", address.text);
    else
        log_warning("replica %s is %s; see SHOW REPLICA HEALTH", address.text,
                    replica_state_name(row.state));
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct health *health = arg;
    members_update(health);
    for (size_t i = 0; i < health->count; i++)
        log_change(health->replicas[i]);
    if (steady_ms() - health->saved_at_ms >= SAVE_EVERY_MS)
        absence_save_all(health);
    start_checks(health);
    timer_start(health->tick, TICK_MS);
}

/* It is pinned at once: its stream may have been all that kept a file from being purged. */
void health_stream_ended(struct health *health, const struct stream *stream)
{
    for (size_t i = 0; i < health->count; i++) {
        struct replica *replica = health->replicas[i];
        if (replica->stream != stream)
            continue;
        replica->stream = NULL;
        replica->due_at_ms = 0;
        replica->sighting.seen_at_ms = wall_ms();
        if (!health->is_stopped)
            absence_update(replica);
    }
}

/* The life cycle */

struct health *health_start(struct health_host host)
{
    struct health *health = xmalloc(sizeof *health);
    *health = (struct health){
        .host = host,
        .tick = must_exist(evtimer_new(host.loop, on_tick, health)),
        .next_turn = must_exist(evtimer_new(host.loop, on_next_turn, health)),
        .saved_at_ms = steady_ms(),
    };
    absence_load(health);
    members_update(health);
    timer_start(health->tick, TICK_MS);
    return health;
}

/* The account or its TLS may have changed, so every replica gets a new login. */
void health_reload(struct health *health)
{
    members_update(health);
    for (size_t i = 0; i < health->count; i++) {
        check_cancel(health->replicas[i]);
        health->replicas[i]->due_at_ms = 0;
    }
    health_wake(health);
}

void health_stop(struct health *health)
{
    if (!health)
        return;
    health->is_stopped = true;
    event_del(health->tick);
    event_del(health->next_turn);
    absence_save_all(health);
}

void health_free(struct health *health)
{
    if (!health)
        return;
    members_free(health);
    gtid_set_free(health->errant);
    event_free(health->tick);
    event_free(health->next_turn);
    free(health);
}
