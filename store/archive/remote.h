/*
 * The object store for code that may block: workers and tools. The store runs on a thread and a
 * loop of its own, so the relay's loop spends no time on TLS, signing or copying for the archive.
 * Any thread may make calls, and any number at once. objects/object_store.h says what each does.
 */
#pragma once

#include "config/config.h"
#include "store/archive/objects/object_store.h"

struct remote;

/* It copies what it needs of the configuration, and sends no request. */
MUST_CHECK struct remote *remote_new(const struct archive_config *config, struct error *err);
/* From that time on, every call fails at once, also those that are waiting. */
void remote_stop_after(struct remote *remote, uint64_t delay_ms);
/* Once every call has been released. NULL is fine. */
void remote_free(struct remote *remote);
/* Takes the credentials of a reloaded configuration. */
void remote_reconfigure(struct remote *remote, const struct archive_config *config);

const char *remote_url(const struct remote *remote);
const struct age_recipients *remote_recipients(const struct remote *remote);
const struct age_identities *remote_identities(const struct remote *remote);
struct object_counters remote_counters(struct remote *remote);

/* Each of these starts a call, which must be released. */

struct remote_call;

MUST_CHECK struct remote_call *remote_read(struct remote *remote, const char *key, uint64_t offset,
                                           size_t size);
/* Takes the content of `bytes`. */
MUST_CHECK struct remote_call *remote_create(struct remote *remote, const char *key,
                                             struct buf *bytes);
MUST_CHECK struct remote_call *remote_sweep(struct remote *remote);
MUST_CHECK struct remote_call *remote_probe(struct remote *remote);

/* An object that is created in steps, one call at a time. Start it as {.key = key}. */
struct remote_upload {
    const char *key;
    struct object_upload *upload;
};
MUST_CHECK struct remote_call *remote_upload_write(struct remote *remote,
                                                   struct remote_upload *upload, struct buf *bytes);
MUST_CHECK struct remote_call *remote_upload_finish(struct remote *remote,
                                                    struct remote_upload *upload);
/* Once no call on it is under way. It discards what is unfinished, and blocks. */
void remote_upload_end(struct remote *remote, struct remote_upload *upload);

bool remote_is_done(const struct remote_call *call);
/* Blocks. The result is the call's, and several threads may wait for it. */
struct object_result *remote_wait(struct remote_call *call);
/* Also before it is done, and then it runs to its end unseen. NULL is fine. */
void remote_release(struct remote_call *call);
/* Waits and releases, for a call of which only the outcome matters. */
MUST_CHECK enum object_status remote_finish(struct remote_call *call, struct error *err);

/* These two block. */

/* Fills an empty listing. */
MUST_CHECK bool remote_list_now(struct remote *remote, const char *folder,
                                struct object_listing *listing, struct error *err);
/* Deletes each object whose key is not NULL, several at a time. */
MUST_CHECK bool remote_delete_all(struct remote *remote, const struct object_listing *objects,
                                  struct error *err);
