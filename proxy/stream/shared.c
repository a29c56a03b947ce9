/* Keeps the packets of the latest blocks, and hands them to other dumps at the same place. */
#include "proxy/stream/shared.h"

#include "common/mem.h"

#define SHARED_REACH (SHARED_BLOCK_COUNT * COPY_BLOCK_SIZE)

static struct shared_form form_of(const struct copier *copier)
{
    return (struct shared_form){.file = copier->file,
                                .prefix_size = copier->framer->prefix_size,
                                .wants_annotations = copier->request->wants_annotations,
                                .is_by_gtid = copier->filter != NULL};
}

static bool is_same_form(struct shared_form a, struct shared_form b)
{
    return a.file == b.file && a.prefix_size == b.prefix_size &&
           a.wants_annotations == b.wants_annotations && a.is_by_gtid == b.is_by_gtid;
}

/* A shared block is the first thing in its write. */
static bool can_share(const struct copier *copier)
{
    return !framer_size(copier->framer) && copier_is_plain(copier);
}

/* A follower gets all that is new in one write, so there a block is of use only until a commit. */
static bool is_near_end(const struct copier *copier)
{
    return copier->file->size - copier->offset <= COPY_BLOCK_SIZE;
}

/* Readers */

void shared_join(struct shared_reader *reader, struct copier *copier)
{
    reader->copier = copier;
    LIST_INSERT_HEAD(&reader->blocks->readers, reader, link);
}

void shared_leave(struct shared_reader *reader)
{
    if (!reader->copier)
        return;
    const struct binlog_file *file = reader->copier->file;
    reader->copier = NULL;
    LIST_REMOVE(reader, link);
    const struct shared_reader *other;
    LIST_FOREACH (other, &reader->blocks->readers, link) {
        if (other->copier->file == file)
            return;
    }
    shared_forget(reader->blocks, file);
}

static void block_free(struct shared_block *block)
{
    gtid_set_free(block->record.gtids);
    buf_free(&block->packets);
    free(block->packet_offsets);
    *block = (struct shared_block){0};
}

void shared_forget(struct shared_blocks *blocks, const struct binlog_file *file)
{
    for (size_t i = 0; i < SHARED_BLOCK_COUNT; i++) {
        if (blocks->items[i].form.file == file)
            block_free(&blocks->items[i]);
    }
}

/* Taking a block */

static struct shared_block *find_block(const struct shared_reader *reader)
{
    const struct copier *copier = reader->copier;
    const struct shared_form form = form_of(copier);
    for (size_t i = 0; i < SHARED_BLOCK_COUNT; i++) {
        struct shared_block *block = &reader->blocks->items[i];
        if (block->start == copier->offset && is_same_form(block->form, form) &&
            (block->record.end == copier->file->size || !is_near_end(copier)))
            return block;
    }
    return NULL;
}

static void renumber(struct shared_block *block, uint8_t sequence)
{
    if (block->sequence == sequence)
        return;
    block->sequence = sequence;
    uint8_t *numbers = block->packets.data + PACKET_HEADER_SIZE - 1;
    const uint32_t *offset = block->packet_offsets, *end = offset + block->packet_count;
    while (offset < end)
        numbers[*offset++] = sequence++;
}

bool shared_take(struct shared_reader *reader)
{
    struct shared_block *block = can_share(reader->copier) ? find_block(reader) : NULL;
    if (!block || !copier_follow_record(reader->copier, &block->record))
        return false;
    struct framer *framer = reader->copier->framer;
    renumber(block, framer->sequence);
    framer->sequence += (uint8_t)block->packet_count;
    framer->lent = (struct reader){.at = block->packets.data, .left = block->packets.len};
    return true;
}

uint64_t shared_distance(const struct shared_reader *reader)
{
    const struct copier *copier = reader->copier;
    uint64_t distance = UINT64_MAX;
    if (is_near_end(copier) || !copier_is_plain(copier))
        return distance;
    const struct shared_form form = form_of(copier);
    for (size_t i = 0; i < SHARED_BLOCK_COUNT; i++) {
        const struct shared_block *block = &reader->blocks->items[i];
        uint64_t edge = block->start > copier->offset ? block->start : block->record.end;
        if (edge > copier->offset && is_same_form(block->form, form))
            distance = MIN(distance, edge - copier->offset);
    }
    return distance;
}

/* Keeping a block */

static bool has_reader_behind(const struct shared_reader *reader)
{
    const struct copier *copier = reader->copier;
    const struct shared_form form = form_of(copier);
    const struct shared_reader *other;
    LIST_FOREACH (other, &reader->blocks->readers, link) {
        uint64_t offset = other->copier->offset;
        if (other != reader && offset <= copier->offset && copier->offset - offset < SHARED_REACH &&
            is_same_form(form_of(other->copier), form))
            return true;
    }
    return false;
}

static void keep_packets(struct shared_block *block, const struct buf *packets)
{
    block->packets.len = block->packet_count = 0;
    buf_put(&block->packets, packets->data, packets->len);
    for (size_t at = 0; at < packets->len;) {
        if (block->packet_count == block->offsets_capacity)
            block->packet_offsets =
                array_grow(block->packet_offsets, &block->offsets_capacity, block->packet_count + 1,
                           sizeof *block->packet_offsets);
        block->packet_offsets[block->packet_count++] = (uint32_t)at;
        at += PACKET_HEADER_SIZE + load_u24(packets->data + at);
    }
}

enum copy_status shared_copy(struct shared_reader *reader, struct copy_block block,
                             struct copy_fault *fault)
{
    struct copier *copier = reader->copier;
    if (!can_share(copier) || !has_reader_behind(reader))
        return copier_copy(copier, block, fault);

    struct shared_blocks *blocks = reader->blocks;
    struct shared_block *kept = &blocks->items[blocks->oldest];
    kept->form = form_of(copier);
    kept->start = copier->offset;
    kept->sequence = copier->framer->sequence;
    enum copy_status status = copier_copy_and_record(copier, block, &kept->record, fault);
    if (kept->record.is_plain && copier->framer->out->len) {
        keep_packets(kept, copier->framer->out);
        blocks->oldest = (blocks->oldest + 1) % SHARED_BLOCK_COUNT;
    } else {
        block_free(kept);
    }
    return status;
}
