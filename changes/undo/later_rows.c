/* A hash table of the rows that transactions have changed after a chosen one. */
#include "changes/undo/undo_private.h"

#include "common/mem.h"

#define LATER_ROWS_MAX 500000 /* in 16 MiB */

struct later_row {
    uint64_t hash; /* 0 in a free slot */
    uint64_t txn;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

static uint64_t mix_bytes(uint64_t hash, struct reader bytes)
{
    hash = mix(hash, bytes.left);
    while (bytes.left)
        hash = mix(hash, read_uint(&bytes, MIN(bytes.left, sizeof hash)));
    return hash;
}

static uint64_t hash_of(const struct row_table *table, const struct cell *cells)
{
    uint64_t hash = mix_bytes(0, reader_over(table->database, strlen(table->database)));
    hash = mix_bytes(hash, reader_over(table->name, strlen(table->name)));
    for (size_t i = 0; i < (table->key_count ? table->key_count : table->column_count); i++) {
        const struct cell *cell = &cells[table->key_count ? table->key[i] : i];
        hash = mix_bytes(mix(hash, cell->state), cell_reader(cell));
    }
    return hash ? hash : 1;
}

static struct later_row *slot_of(const struct later_rows *later, uint64_t hash)
{
    size_t at = hash & (later->capacity - 1);
    while (later->slots[at].hash && later->slots[at].hash != hash)
        at = (at + 1) & (later->capacity - 1);
    return &later->slots[at];
}

static void grow(struct later_rows *later)
{
    struct later_rows old = *later;
    later->capacity = MAX(2 * old.capacity, 1024U);
    later->slots = xcalloc(later->capacity, sizeof *later->slots);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].hash)
            *slot_of(later, old.slots[i].hash) = old.slots[i];
    }
    free(old.slots);
}

void later_rows_add(struct later_rows *later, const struct row_table *table,
                    const struct decoded_row *row, uint64_t txn)
{
    for (size_t side = 0; side < IMAGE_COUNT; side++) {
        if (!row->cells[side])
            continue;
        if (2 * later->count >= later->capacity)
            grow(later);
        uint64_t hash = hash_of(table, row->cells[side]);
        struct later_row *slot = slot_of(later, hash);
        if (!slot->hash && later->count == LATER_ROWS_MAX) {
            later->is_overfull = true;
            continue;
        }
        later->count += !slot->hash;
        *slot = (struct later_row){hash, txn};
    }
}

bool later_rows_have(const struct later_rows *later, const struct undone_row *row)
{
    for (size_t side = 0; later->count && side < IMAGE_COUNT; side++) {
        const struct cell *cells = row->cells->cells[side];
        if (cells && slot_of(later, hash_of(row->shape->table, cells))->txn > row->txn.number)
            return true;
    }
    return false;
}
