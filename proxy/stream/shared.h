/*
 * Blocks of packets that one dump has read, verified and framed, kept for the dumps at the same
 * place. Their packets differ only in the sequence numbers, which are rewritten for each. No I/O.
 */
#pragma once

#include "proxy/stream/copy.h"

#include <sys/queue.h>

/* Dumps that go at the same pace drift apart by about what a socket's buffers hold. */
#define SHARED_BLOCK_COUNT 32

/* All that the packets of a plain copy depend on, besides the offset. */
struct shared_form {
    const struct binlog_file *file;
    uint8_t prefix_size;
    bool wants_annotations, is_by_gtid;
};

struct shared_block {
    struct shared_form form; /* its file is NULL while the block is unused */
    uint64_t start;
    struct copy_record record;
    struct buf packets;
    uint32_t *packet_offsets;
    size_t packet_count, offsets_capacity;
    uint8_t sequence; /* of the first packet, as they are numbered now */
};

/* A zeroed one is empty. So is one without readers, which therefore needs no freeing. */
struct shared_blocks {
    struct shared_block items[SHARED_BLOCK_COUNT];
    size_t oldest;
    LIST_HEAD(, shared_reader) readers;
};

/* One dump's part. Set the first field, and zero the rest. */
struct shared_reader {
    struct shared_blocks *blocks;
    struct copier *copier; /* NULL unless it has joined */
    LIST_ENTRY(shared_reader) link;
};

/* Once the copier has entered a file. */
void shared_join(struct shared_reader *reader, struct copier *copier);
/* Before the copier lets go of its file, if it has one. A file's blocks go with its last reader. */
void shared_leave(struct shared_reader *reader);
/* For a file whose bytes have changed. */
void shared_forget(struct shared_blocks *blocks, const struct binlog_file *file);

/*
 * Moves the copier past the block at its offset, if there is one that suits it, and lends that
 * block's packets to its framer. They are valid until the next call above or below, by any reader.
 */
MUST_CHECK bool shared_take(struct shared_reader *reader);
/* How much to copy so as to end where a block starts or ends; UINT64_MAX if that is no gain. */
uint64_t shared_distance(const struct shared_reader *reader);
/* As copier_copy. It keeps the packets if another reader is about to need them. */
enum copy_status shared_copy(struct shared_reader *reader, struct copy_block block,
                             struct copy_fault *fault);
