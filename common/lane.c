#include "common/lane.h"

#include "common/mem.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

struct job {
    lane_fn *run, *done;
    void *arg;
    STAILQ_ENTRY(job) link;
};
STAILQ_HEAD(job_queue, job);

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

static struct job *pop(struct job_queue *queue)
{
    struct job *job = STAILQ_FIRST(queue);
    if (job)
        STAILQ_REMOVE_HEAD(queue, link);
    return job;
}

static struct job *await_job(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    while (STAILQ_EMPTY(&lane->waiting) && !lane->closing)
        pthread_cond_wait(&lane->work_waiting, &lane->lock);
    struct job *job = pop(&lane->waiting);
    pthread_mutex_unlock(&lane->lock);
    return job;
}

static void *work(void *arg)
{
    struct lane *lane = arg;
    for (struct job *job; (job = await_job(lane));) {
        job->run(job->arg);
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

    for (struct job *job; (job = pop(&finished));) {
        lane->in_flight--;
        job->done(job->arg);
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

void lane_submit(struct lane *lane, lane_fn *run, lane_fn *done, void *arg)
{
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.run = run, .done = done, .arg = arg};
    lane->in_flight++;
    pthread_mutex_lock(&lane->lock);
    STAILQ_INSERT_TAIL(&lane->waiting, job, link);
    pthread_mutex_unlock(&lane->lock);
    pthread_cond_signal(&lane->work_waiting);
}

void lane_drain(struct lane *lane)
{
    while (lane->in_flight) {
        poll(&(struct pollfd){.fd = lane->bell, .events = POLLIN}, 1, -1);
        complete_finished(lane->bell, EV_READ, lane);
    }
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
