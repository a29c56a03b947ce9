/* Runs jobs on worker threads, and reports their completion to the loop. */
#include "common/lane.h"

#include "common/job_private.h"
#include "common/mem.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#define BULK_NICENESS 10

struct lane_job {
    struct job job;
    lane_fn *run, *done;
    STAILQ_ENTRY(lane_job) link;
};
STAILQ_HEAD(job_queue, lane_job);

struct lane {
    pthread_mutex_t lock; /* guards the two queues and `closing` */
    pthread_cond_t work_waiting;
    struct job_queue waiting, finished;
    bool closing;

    size_t in_flight; /* submitted and not completed; only the loop touches it */
    int bell;         /* an eventfd that workers ring */
    struct event *on_bell;
    unsigned thread_count;
    pthread_t threads[];
};

static struct lane_job *pop(struct job_queue *queue)
{
    struct lane_job *job = STAILQ_FIRST(queue);
    if (job)
        STAILQ_REMOVE_HEAD(queue, link);
    return job;
}

static struct lane_job *await_job(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    while (STAILQ_EMPTY(&lane->waiting) && !lane->closing)
        pthread_cond_wait(&lane->work_waiting, &lane->lock);
    struct lane_job *job = pop(&lane->waiting);
    pthread_mutex_unlock(&lane->lock);
    return job;
}

static void *work(void *arg)
{
    struct lane *lane = arg;
    for (struct lane_job *job; (job = await_job(lane));) {
        if (!job->job.is_cancelled)
            job->run(job->job.arg);
        pthread_mutex_lock(&lane->lock);
        STAILQ_INSERT_TAIL(&lane->finished, job, link);
        pthread_mutex_unlock(&lane->lock);
        eventfd_write(lane->bell, 1);
    }
    return NULL;
}

static void complete_finished(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct lane *lane = arg;
    eventfd_t rings;
    eventfd_read(lane->bell, &rings);

    struct job_queue finished = STAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&lane->lock);
    STAILQ_CONCAT(&finished, &lane->finished);
    pthread_mutex_unlock(&lane->lock);

    for (struct lane_job *job; (job = pop(&finished));) {
        lane->in_flight--;
        job_leave_set(&job->job);
        if (job->done && !job->job.is_cancelled)
            job->done(job->job.arg);
        free(job);
    }
}

static bool start_threads(struct lane *lane, const char *name, unsigned count, struct error *err)
{
    /* Workers inherit a mask that leaves every signal to the loop. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = 0;
    while (status == 0 && lane->thread_count < count) {
        status = pthread_create(&lane->threads[lane->thread_count], NULL, work, lane);
        if (status == 0)
            pthread_setname_np(lane->threads[lane->thread_count++], name);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = status;
    return status == 0 || fail_errno(err, "cannot start a %s thread", name);
}

struct lane *lane_new(struct event_base *loop, const char *name, unsigned threads,
                      struct error *err)
{
    int bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (bell < 0) {
        error_set_errno(err, "cannot start the %s lane", name);
        return NULL;
    }
    struct lane *lane = xcalloc(1, sizeof *lane + threads * sizeof(pthread_t));
    pthread_mutex_init(&lane->lock, NULL);
    pthread_cond_init(&lane->work_waiting, NULL);
    STAILQ_INIT(&lane->waiting);
    STAILQ_INIT(&lane->finished);
    lane->bell = bell;
    lane->on_bell =
        must_exist(event_new(loop, bell, EV_READ | EV_PERSIST, complete_finished, lane));
    event_add(lane->on_bell, NULL);
    if (!start_threads(lane, name, threads, err)) {
        lane_free(lane);
        return NULL;
    }
    return lane;
}

struct event_base *lane_loop(const struct lane *lane)
{
    return event_get_base(lane->on_bell);
}

struct job *lane_submit(struct lane *lane, lane_fn *run, lane_fn *done, void *arg)
{
    struct lane_job *job = xmalloc(sizeof *job);
    *job = (struct lane_job){.job = {.arg = arg, .has_worker = true}, .run = run, .done = done};
    lane->in_flight++;
    pthread_mutex_lock(&lane->lock);
    STAILQ_INSERT_TAIL(&lane->waiting, job, link);
    pthread_mutex_unlock(&lane->lock);
    pthread_cond_signal(&lane->work_waiting);
    return &job->job;
}

static void await_completions(struct lane *lane)
{
    poll(&(struct pollfd){.fd = lane->bell, .events = POLLIN}, 1, -1);
    complete_finished(lane->bell, EV_READ, lane);
}

void lane_await(struct lane *lane, const struct jobs *jobs)
{
    while (!LIST_EMPTY(&jobs->members))
        await_completions(lane);
}

void lane_drain(struct lane *lane)
{
    while (lane->in_flight)
        await_completions(lane);
}

void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    lane_drain(lane);
    pthread_mutex_lock(&lane->lock);
    lane->closing = true;
    pthread_mutex_unlock(&lane->lock);
    pthread_cond_broadcast(&lane->work_waiting);
    for (unsigned i = 0; i < lane->thread_count; i++)
        pthread_join(lane->threads[i], NULL);

    event_free(lane->on_bell);
    close(lane->bell);
    pthread_cond_destroy(&lane->work_waiting);
    pthread_mutex_destroy(&lane->lock);
    free(lane);
}

/* On Linux this concerns only the calling thread. */
void lane_lower_priority(void)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), BULK_NICENESS);
}
