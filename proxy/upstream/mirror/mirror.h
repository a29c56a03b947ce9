/*
 * One dump that continues the newest file. It appends nothing and acknowledges nothing until the
 * proof holds, and from then on acknowledges only the store's durable position. So whatever was
 * synced for an earlier connection, an ack names only bytes that this server has sent or matched.
 */
#pragma once

#include "proxy/upstream/server/context.h"
#include "proxy/upstream/server/peer.h"

struct mirror;

enum mirror_mode {
    MIRROR_PROBE_FIRST_BYTES, /* ends with that part of the proof */
    MIRROR_PROBE,             /* ends with the proof of the file's end */
    MIRROR_ASYNC,
    MIRROR_SEMI_SYNC, /* only after a probe, since the request itself counts as an ack */
};

enum mirror_end {
    MIRROR_PROVEN,     /* a probe's */
    MIRROR_UNPROVEN,   /* the server's file is missing, shorter or different */
    MIRROR_UNREADABLE, /* the server cannot read on in its file */
    MIRROR_RENAMED,    /* its next file has another base name */
    MIRROR_EOF,
    MIRROR_DISK_FAULT,
    MIRROR_FAILED,
};

/* Kept by the owner across connections. */
struct mirror_stats {
    uint64_t bytes, link_bytes, acks, heartbeats, lag_seconds;
};

enum mirror_news {
    MIRROR_FOLLOWS,  /* the proof holds */
    MIRROR_NEW_FILE, /* it has been created */
};

struct mirror_handler {
    void (*news)(void *arg, enum mirror_news news); /* closes nothing */
    void (*ended)(void *arg, enum mirror_end end,
                  const struct error *cause); /* closes the mirror */
    void *arg;
    struct mirror_stats *stats;
};

/* Takes the peer. The store must have a file, and not be busy. */
MUST_CHECK struct mirror *mirror_start(const struct upstream_context *context, struct peer *peer,
                                       uint32_t relay_timeline, enum mirror_mode mode,
                                       struct mirror_handler handler);
/* Drops an unfinished transaction. No ack leaves afterwards. NULL is fine. */
void mirror_close(struct mirror *mirror);

const struct peer *mirror_peer(const struct mirror *mirror);
bool mirror_is_acknowledging(const struct mirror *mirror);
/* These two are as dump_silence_ms and dump_excuse_silence, for a mirror that follows. */
uint64_t mirror_silence_ms(const struct mirror *mirror);
void mirror_excuse_silence(const struct mirror *mirror, uint64_t for_ms);
