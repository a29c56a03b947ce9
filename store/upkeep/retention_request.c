/* Carries out PURGE BINARY LOGS, a few files in each turn of the loop. */
#include "store/upkeep/retention_private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>
#include <inttypes.h>

/* A request outwaits the background check and the indexer, which have a file open only briefly. */
#define READER_WAIT_MS 50
#define READER_WAITS_MAX 20

struct purge_request {
    struct retention *retention;
    struct job *job;
    struct log_position first_kept;
    int64_t closed_before;
    uint64_t purged_before; /* the count of purged files when it was made */
    unsigned reader_waits;
    struct error obstacle; /* its message is empty unless something has kept a file */
    struct event *next_turn;
    struct jobs deletion;
    LIST_ENTRY(purge_request) link;
};

static void end_request(void *arg, const struct error *failure)
{
    struct purge_request *request = arg;
    LIST_REMOVE(request, link);
    jobs_cancel(&request->deletion);
    event_free(request->next_turn);
    if (!failure && request->obstacle.message[0])
        failure = &request->obstacle;
    job_finish(request->job, failure);
    free(request);
}

static bool may_purge(struct purge_request *request, struct demand demand)
{
    const struct retention *retention = request->retention;
    const struct binlog_file *file = demand.file;
    if (file == store_newest_file(retention->store) || file->closed_at >= request->closed_before ||
        log_position_compare(binlog_file_position(file, 0), request->first_kept) >= 0)
        return false;
    struct keeper_text keeper;
    if (!retention_find_keeper(retention, demand, &keeper))
        return true;
    uint64_t count = retention->purged_files - request->purged_before;
    return fail(&request->obstacle,
                "the purge stopped after %" PRIu64 " file%s: %s is held by %s; purge again once it "
                "is free",
                count, count == 1 ? "" : "s", file->name, keeper.text);
}

static void advance_request(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct purge_request *request = arg;
    struct retention *retention = request->retention;
    struct demand demand = retention_demand_for_space(retention, NULL);
    if (jobs_are_pending(&request->deletion))
        return;
    if (retention_waits_for_reader(retention, demand.file) &&
        request->reader_waits++ < READER_WAITS_MAX) {
        timer_start(request->next_turn, READER_WAIT_MS);
        return;
    }
    for (size_t count = 0;
         may_purge(request, demand = retention_demand_for_space(retention, "on request"));
         count++) {
        if (demand.keeps_history) {
            request->reader_waits = 0;
            retention_free_local_copy(retention, demand);
            return;
        }
        if (count == FILES_PER_TURN) {
            timer_start(request->next_turn, 0);
            return;
        }
        retention_purge_oldest(retention, demand);
    }
    /* The last file that was freed may still be on the disk. */
    if (jobs_are_pending(&retention->freeing) && !retention_was_read_back(retention, demand.file))
        return;
    jobs_add(&request->deletion,
             store_await_purge(request->retention->store, end_request, request));
    if (!jobs_are_pending(&request->deletion))
        end_request(request, NULL);
}

static struct job *start_request(struct retention *retention, struct log_position first_kept,
                                 int64_t closed_before, done_fn *done, void *arg)
{
    pins_expire(retention->pins);
    retention->prove_again_at_ms = 0;
    struct purge_request *request = xmalloc(sizeof *request);
    *request = (struct purge_request){
        .retention = retention,
        .job = job_new(done, arg),
        .first_kept = first_kept,
        .closed_before = closed_before,
        .purged_before = retention->purged_files,
        .next_turn = must_exist(evtimer_new(retention->loop, advance_request, request)),
    };
    LIST_INSERT_HEAD(&retention->requests, request, link);
    timer_start(request->next_turn, 0);
    return request->job;
}

struct job *retention_purge_to(struct retention *retention, const struct binlog_file *first_kept,
                               done_fn *done, void *arg)
{
    return start_request(retention, binlog_file_position(first_kept, 0), INT64_MAX, done, arg);
}

struct job *retention_purge_before(struct retention *retention, int64_t time, done_fn *done,
                                   void *arg)
{
    return start_request(retention, store_written(retention->store), time, done, arg);
}

void purge_requests_wake(struct retention *retention)
{
    struct purge_request *request;
    LIST_FOREACH (request, &retention->requests, link)
        timer_start(request->next_turn, 0);
}

void purge_requests_stop(struct retention *retention)
{
    for (struct purge_request *request = LIST_FIRST(&retention->requests), *next; request;
         request = next) {
        next = LIST_NEXT(request, link);
        end_request(request, &(struct error){.message = "the relay is stopping"});
    }
}
