/* One binlog dump on a peer's connection: the request, the pieces that come, and the acks. */
#pragma once

#include "proxy/upstream/dump/dump_request.h"
#include "proxy/upstream/dump/splitter.h"
#include "proxy/upstream/server/peer.h"

struct dump_handler {
    void (*piece)(void *arg, const struct piece *piece);
    done_fn *ended; /* without a failure after an EOF. Nothing is called after it. */
    void *arg;
};

struct dump;

/* Copies `params`. The peer can do nothing else afterwards, and must outlive the dump. */
MUST_CHECK struct dump *dump_start(struct event_base *loop, struct peer *peer,
                                   const struct dump_params *params, struct dump_handler handler);
/* Nothing is sent or called afterwards. Also from inside a handler. */
void dump_halt(struct dump *dump);
/*
 * Also from inside a handler; NULL is fine. Unless a handler has been called, the peer must be
 * closed with it. Closing the peer discards what the kernel has not sent yet.
 */
void dump_close(struct dump *dump);

/* From inside a handler: no piece comes until dump_resume. */
void dump_pause(struct dump *dump);
void dump_resume(struct dump *dump);
void dump_deliver_one_by_one(struct dump *dump, bool one_by_one);

/* For how long nothing has come, not even a heartbeat. */
uint64_t dump_silence_ms(const struct dump *dump);
/* Silence does not end the dump within that time from now. */
void dump_excuse_silence(struct dump *dump, uint64_t for_ms);

/* Known from the first piece on. */
bool dump_is_semi_sync(const struct dump *dump);
void dump_acknowledge(struct dump *dump, const char *file, uint64_t offset);
