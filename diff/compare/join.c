/*
 * A hash join that partitions on disk.
 *
 * Equal rows are counted in one table in memory. When that is full it is written out, divided into
 * partitions by one byte of each key's hash. Afterwards each partition is read back as an input of
 * its own, and divided by the next byte if it still does not fit. So a row is written once for each
 * factor of 256 by which the input exceeds the memory.
 *
 * Each level has one file. A partition is a chain of blocks in it, each of which begins with the
 * place of the one before. A block's entries are the two sides' numbers of copies and then the row.
 */
#include "diff/compare/join.h"

#include "common/disk.h"
#include "common/mem.h"
#include "common/scratch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PARTITIONS 256
#define LEVELS_MAX 8    /* the bytes of a hash */
#define ROW_OVERHEAD 48 /* in memory, beside its bytes */
#define FILE_NAME "a diff's temporary file"

struct join_block {
    uint64_t offset, size; /* a size of 0 ends a chain */
};

struct join_level {
    int fd; /* -1 until it is needed */
    uint64_t size;
    struct join_block chains[PARTITIONS];
    size_t partition; /* the one that is being read back */
};

struct row_copies {
    uint64_t of[SIDE_COUNT];
};

struct row_join {
    struct join_settings settings;
    char *folder;

    struct chunk rows; /* each is its own key */
    struct row_copies *copies;
    size_t capacity;

    /* The table is written to levels[depth], and is filled from the level above. */
    struct join_level levels[LEVELS_MAX + 1];
    size_t depth;
    struct buf scratch;
};

struct row_join *join_new(const struct join_settings *settings)
{
    struct row_join *join = xcalloc(1, sizeof *join);
    join->settings = *settings;
    join->folder = xstrdup(settings->folder);
    for (size_t i = 0; i < ARRAY_LEN(join->levels); i++)
        join->levels[i].fd = -1;
    return join;
}

static void close_level(struct join_level *level)
{
    if (level->fd >= 0)
        close(level->fd);
    *level = (struct join_level){.fd = -1};
}

void join_free(struct row_join *join)
{
    if (!join)
        return;
    for (size_t i = 0; i < ARRAY_LEN(join->levels); i++)
        close_level(&join->levels[i]);
    chunk_free(&join->rows);
    buf_free(&join->scratch);
    free(join->copies);
    free(join->folder);
    free(join);
}

/* Writing the table out. */

static bool append(struct row_join *join, struct join_level *level, const struct buf *bytes,
                   struct error *err)
{
    if (level->fd < 0)
        level->fd = scratch_open_file((struct scratch_disk){.folder = join->folder}, err);
    if (level->fd < 0)
        return false;
    struct statvfs disk;
    if (fstatvfs(level->fd, &disk) != 0)
        return fail_errno(err, "cannot examine %s", join->folder);
    if ((uint64_t)disk.f_bavail * disk.f_frsize < join->settings.min_free + bytes->len)
        return fail(err,
                    "its differing rows need more room than %s can spare; free some, or give the "
                    "table a primary key",
                    join->folder);
    level->size += bytes->len;
    return disk_write(level->fd, FILE_NAME, bytes->data, bytes->len, level->size - bytes->len, err);
}

static size_t partition_of(const struct row_join *join, struct slice row)
{
    /* The multiplication spreads the hash's low bits, which are its best, over the high bytes. */
    uint64_t hash = slice_hash(row_key(row, join->settings.key_count)) * 0x9e3779b97f4a7c15U;
    return (hash >> (56 - 8 * join->depth)) % PARTITIONS;
}

static bool write_table(struct row_join *join, struct error *err)
{
    struct join_level *level = &join->levels[join->depth];
    struct chunk *rows = &join->rows;
    uint32_t last[PARTITIONS] = {0}; /* lists through the rows' marks, of numbers plus one */
    for (size_t i = 0; i < rows->count; i++) {
        uint32_t *list = &last[partition_of(join, chunk_whole(rows, &rows->rows[i]))];
        rows->rows[i].mark = *list;
        *list = (uint32_t)i + 1;
    }
    struct buf out = {0};
    for (size_t partition = 0; partition < PARTITIONS; partition++) {
        if (!last[partition])
            continue;
        struct join_block *chain = &level->chains[partition];
        size_t start = out.len;
        buf_put_u64(&out, chain->offset);
        buf_put_u64(&out, chain->size);
        for (uint32_t at = last[partition]; at; at = rows->rows[at - 1].mark) {
            struct slice row = chunk_whole(rows, &rows->rows[at - 1]);
            buf_put_lenenc(&out, join->copies[at - 1].of[SIDE_SOURCE]);
            buf_put_lenenc(&out, join->copies[at - 1].of[SIDE_TARGET]);
            buf_put_lenenc_bytes(&out, row.bytes, row.size);
        }
        *chain = (struct join_block){level->size + start, out.len - start};
    }
    chunk_clear(rows);
    bool is_written = append(join, level, &out, err);
    buf_free(&out);
    return is_written;
}

static bool count_row(struct row_join *join, struct slice row, struct row_copies more,
                      struct error *err)
{
    struct chunk *rows = &join->rows;
    struct chunk_row *known = chunk_find(rows, row);
    if (known) {
        for (enum side side = 0; side < SIDE_COUNT; side++)
            join->copies[known - rows->rows].of[side] += more.of[side];
        return true;
    }
    bool is_full = rows->bytes.len + rows->count * ROW_OVERHEAD >= join->settings.memory;
    if (is_full && join->depth < LEVELS_MAX && !write_table(join, err))
        return false;
    chunk_add(rows, row, join->settings.field_count);
    join->copies = array_grow(join->copies, &join->capacity, rows->count, sizeof *join->copies);
    join->copies[rows->count - 1] = more;
    return true;
}

bool join_add(struct row_join *join, enum side side, struct slice row, struct error *err)
{
    return count_row(join, row, (struct row_copies){{side == SIDE_SOURCE, side == SIDE_TARGET}},
                     err);
}

/* Making pairs of a table that holds all rows of its keys. */

static void put_row(struct buf *pairs, struct slice row)
{
    buf_put_lenenc_bytes(pairs, row.bytes, row.size);
}

bool join_next_pair(struct reader *pairs, struct slice rows[SIDE_COUNT])
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        rows[side].bytes = read_lenenc_bytes(pairs, &rows[side].size);
        if (!rows[side].size)
            rows[side].bytes = NULL;
    }
    return !pairs->failed;
}

static void put_counted_row(struct row_join *join, struct buf *pairs, struct slice row,
                            uint64_t copies)
{
    struct buf *counted = &join->scratch;
    counted->len = 0;
    if (copies) {
        char number[24];
        struct slice digest = row_key(row, 1);
        buf_put(counted, digest.bytes, digest.size);
        buf_put_lenenc_bytes(counted, number,
                             (size_t)snprintf(number, sizeof number, "%" PRIu64, copies));
        buf_put(counted, row.bytes + digest.size, row.size - digest.size);
    }
    put_row(pairs, slice_of(counted));
}

static void pair_by_copies(struct row_join *join, struct join_portion *portion)
{
    for (size_t i = 0; i < join->rows.count; i++) {
        const uint64_t *copies = join->copies[i].of;
        if (copies[SIDE_SOURCE] == copies[SIDE_TARGET]) {
            portion->matching += copies[SIDE_SOURCE];
            continue;
        }
        for (enum side side = 0; side < SIDE_COUNT; side++)
            put_counted_row(join, &portion->pairs, chunk_whole(&join->rows, &join->rows.rows[i]),
                            copies[side]);
    }
}

static void pair_by_keys(struct row_join *join, struct join_portion *portion)
{
    struct chunk unmatched = {0}; /* the target's; a mark says that it has been paired */
    size_t key_count = join->settings.key_count;
    for (size_t i = 0; i < join->rows.count; i++) {
        const uint64_t *copies = join->copies[i].of;
        portion->matching += MIN(copies[SIDE_SOURCE], copies[SIDE_TARGET]);
        for (uint64_t n = copies[SIDE_SOURCE]; n < copies[SIDE_TARGET]; n++)
            chunk_add(&unmatched, chunk_whole(&join->rows, &join->rows.rows[i]), key_count);
    }
    for (size_t i = 0; i < join->rows.count; i++) {
        struct slice row = chunk_whole(&join->rows, &join->rows.rows[i]);
        for (uint64_t n = join->copies[i].of[SIDE_TARGET]; n < join->copies[i].of[SIDE_SOURCE];
             n++) {
            struct chunk_row *other = chunk_find(&unmatched, row_key(row, key_count));
            put_row(&portion->pairs, row);
            put_row(&portion->pairs,
                    chunk_whole(&unmatched, other && !other->mark++ ? other : NULL));
        }
    }
    for (size_t i = 0; i < unmatched.count; i++) {
        if (unmatched.rows[i].mark)
            continue;
        put_row(&portion->pairs, (struct slice){0});
        put_row(&portion->pairs, chunk_whole(&unmatched, &unmatched.rows[i]));
    }
    chunk_free(&unmatched);
}

/* Reading partitions back. */

static bool read_block(struct row_join *join, int fd, struct join_block *chain, struct error *err)
{
    size_t got;
    join->scratch.len = 0;
    uint8_t *bytes = buf_reserve(&join->scratch, chain->size);
    if (!disk_read(fd, FILE_NAME, bytes, chain->size, chain->offset, &got, err))
        return false;
    struct reader in = reader_over(bytes, got);
    bool is_whole = got == chain->size;
    chain->offset = read_u64(&in);
    chain->size = read_u64(&in);
    while (in.left) {
        struct row_copies copies;
        struct slice row;
        copies.of[SIDE_SOURCE] = read_lenenc(&in);
        copies.of[SIDE_TARGET] = read_lenenc(&in);
        row.bytes = read_lenenc_bytes(&in, &row.size);
        if (!in.failed && !count_row(join, row, copies, err))
            return false;
    }
    return (is_whole && !in.failed) || fail(err, FILE_NAME " is damaged");
}

/* Goes on to the next partition, and up from each level that has no more. False after the last. */
static bool next_input(struct row_join *join)
{
    for (; join->depth > 0; join->depth--) {
        struct join_level *input = &join->levels[join->depth - 1];
        if (++input->partition < PARTITIONS)
            return true;
        close_level(input);
    }
    return false;
}

bool join_next(struct row_join *join, struct join_portion *portion, struct error *err)
{
    portion->matching = portion->pairs.len = 0;
    portion->is_last = false;
    for (uint64_t work = 0; work < join->settings.memory && !portion->is_last;) {
        struct join_level *input = join->depth ? &join->levels[join->depth - 1] : NULL;
        struct join_block *chain = input ? &input->chains[input->partition] : NULL;
        if (chain && chain->size) {
            work += chain->size;
            if (!read_block(join, input->fd, chain, err))
                return false;
        } else if (join->levels[join->depth].fd >= 0) {
            if (!write_table(join, err))
                return false;
            join->depth++;
        } else {
            (join->settings.is_multiset ? pair_by_copies : pair_by_keys)(join, portion);
            work += join->rows.bytes.len;
            chunk_clear(&join->rows);
            portion->is_last = !next_input(join);
        }
    }
    return true;
}
