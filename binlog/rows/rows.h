/* The rows of a row event, each as the bytes of its values. */
#pragma once

#include "binlog/rows/table.h"

enum row_action { ROW_INSERT, ROW_UPDATE, ROW_DELETE, ROW_ACTION_COUNT };

enum rows_flag {
    ROWS_END_STATEMENT = 0x01,
    ROWS_NO_FOREIGN_KEY_CHECKS = 0x02,
    ROWS_LOG_CASCADES = 0x10, /* MySQL 9.6: what foreign keys did is in the log too */
};

enum image_side { IMAGE_BEFORE, IMAGE_AFTER, IMAGE_COUNT };

struct rows_event {
    uint64_t table_id;
    uint16_t flags;
    enum row_action change;
    bool is_compressed; /* `rows` is then for mariadb_expand */
    bool has_diffs;     /* MySQL's partial update, whose JSON values may be lists of changes */
    size_t column_count;
    /* A bit for each column that the image has. NULL for the image that such a change lacks. */
    const uint8_t *present[IMAGE_COUNT];
    struct reader rows; /* those that have not been read yet */
};

/* For any type for which event_has_rows holds. The result points into the body. */
MUST_CHECK bool rows_event_parse(uint8_t type, struct reader body, struct rows_event *event,
                                 struct error *err);

enum cell_state { CELL_ABSENT, CELL_NULL, CELL_VALUE, CELL_JSON_DIFFS };

struct cell {
    const uint8_t *bytes; /* without the length */
    uint32_t size;
    enum cell_state state;
};

/* A zeroed one is empty. It points into the event. */
struct decoded_row {
    struct cell *cells[IMAGE_COUNT]; /* one for each column; NULL for an image that it lacks */
    struct reader images[IMAGE_COUNT];
    struct cell *memory;
    size_t capacity;
};
void decoded_row_free(struct decoded_row *row);

/* Takes the next row, while event->rows has bytes left. The table must have no obstacle. */
MUST_CHECK bool rows_next(struct rows_event *event, const struct row_table *table,
                          struct decoded_row *row, struct error *err);

bool cells_are_equal(const struct cell *a, const struct cell *b);

static inline bool bit_is_set(const uint8_t *bitmap, size_t bit)
{
    return bitmap[bit / 8] >> bit % 8 & 1;
}

static inline struct reader cell_reader(const struct cell *cell)
{
    return reader_over(cell->bytes, cell->size);
}
