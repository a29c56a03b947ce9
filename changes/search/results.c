/* Collects a visitor's cells for the loop, and counts rows for it. */
#include "changes/search/search_private.h"

#include "common/mem.h"

#include <inttypes.h>

/* The loop filters and sends a batch in one turn, which these keep near 0.1 ms. */
#define BATCH_CELLS 512
#define BATCH_BYTES (128 * KIB)

void found_take(struct search *search, char *cell)
{
    search->cells =
        array_grow(search->cells, &search->cell_capacity, search->cell_count + 1, sizeof cell);
    search->cells[search->cell_count++] = cell;
    search->batch_bytes += cell ? strlen(cell) : 0;
}

void found_text(struct search *search, const char *text)
{
    found_take(search, text ? xstrdup(text) : NULL);
}

void found_buffer(struct search *search, struct buf *text)
{
    found_text(search, text->len ? buf_text(text) : NULL);
    text->len = 0;
}

void found_number(struct search *search, uint64_t number)
{
    found_take(search, number == FOUND_UNKNOWN ? NULL : xasprintf("%" PRIu64, number));
}

bool found_enough(const struct search *search)
{
    return search->cell_count >= BATCH_CELLS || search->batch_bytes >= BATCH_BYTES;
}

/* A count stays FOUND_UNKNOWN once a part of it is. */
static void count_add(uint64_t *count, uint64_t more)
{
    *count = *count == FOUND_UNKNOWN || more == FOUND_UNKNOWN ? FOUND_UNKNOWN : *count + more;
}

enum visit_result count_rows(struct search *search, struct change_reader *reader,
                             uint64_t counts[ROW_ACTION_COUNT], struct error *err)
{
    const struct row_table *table = reader->table->logged;
    if (table->obstacle && !(table = names_table_of(search, reader)))
        return VISIT_PAUSE_AGAIN;
    struct rows_event event;
    if (!event_stream_rows(&reader->stream, &event, err))
        return VISIT_FAILED;
    uint64_t count = table->obstacle ? FOUND_UNKNOWN : 0;
    for (; !table->obstacle && event.rows.left; count++) {
        if (!rows_next(&event, table, &search->row, err) &&
            !event_stream_fail(&reader->stream, err))
            return VISIT_FAILED;
    }
    count_add(&counts[event.change], count);
    return VISIT_GO_ON;
}
