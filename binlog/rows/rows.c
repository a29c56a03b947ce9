/* Cuts a row event into rows, and each row into cells. */
#include "binlog/rows/rows.h"

#include "binlog/event.h"
#include "common/mem.h"

#define VALUE_OPTION_JSON_DIFFS 1

static bool has_extra_header(uint8_t type)
{
    return (type >= EVENT_WRITE_ROWS && type <= EVENT_PARTIAL_UPDATE_ROWS) ||
           type >= EVENT_WRITE_ROWS_COMPRESSED;
}

/* Each generation of the three types is numbered in the order of enum row_action. */
static enum row_action change_of(uint8_t type)
{
    static const uint8_t firsts[] = {EVENT_WRITE_ROWS_V1, EVENT_WRITE_ROWS,
                                     EVENT_WRITE_ROWS_COMPRESSED_V1, EVENT_WRITE_ROWS_COMPRESSED};
    for (size_t i = 0; i < ARRAY_LEN(firsts); i++) {
        if (type >= firsts[i] && type < firsts[i] + ROW_ACTION_COUNT)
            return (enum row_action)(type - firsts[i]);
    }
    return ROW_UPDATE;
}

bool rows_event_parse(uint8_t type, struct reader body, struct rows_event *event, struct error *err)
{
    *event = (struct rows_event){.change = change_of(type),
                                 .is_compressed = type >= EVENT_WRITE_ROWS_COMPRESSED_V1,
                                 .has_diffs = type == EVENT_PARTIAL_UPDATE_ROWS};
    event->table_id = read_uint(&body, TABLE_ID_SIZE);
    event->flags = read_u16(&body);
    if (has_extra_header(type))
        read_bytes(&body, (uint64_t)read_u16(&body) - sizeof(uint16_t));
    uint64_t count = read_lenenc(&body);
    event->column_count = MIN(count, TABLE_COLUMNS_MAX);
    if (event->change != ROW_INSERT)
        event->present[IMAGE_BEFORE] = read_bytes(&body, (event->column_count + 7) / 8);
    if (event->change != ROW_DELETE)
        event->present[IMAGE_AFTER] = read_bytes(&body, (event->column_count + 7) / 8);
    event->rows = body;
    return (!body.failed && count <= TABLE_COLUMNS_MAX) || fail(err, "a row event is malformed");
}

static size_t count_bits(const uint8_t *bitmap, size_t bits)
{
    size_t count = 0;
    for (size_t at = 0; at < bits; at += 8)
        count += (size_t)__builtin_popcount(bitmap[at / 8] & ((1U << MIN(bits - at, 8U)) - 1));
    return count;
}

/* An image is a bit for each column that it has, set for NULL, and then the other values. */
static void read_image(struct reader *in, const struct row_table *table, const uint8_t *present,
                       struct cell *cells)
{
    const uint8_t *nulls = read_bytes(in, (count_bits(present, table->column_count) + 7) / 8);
    for (size_t i = 0, place = 0; !in->failed && i < table->column_count; i++) {
        const struct row_column *column = &table->columns[i];
        if (!bit_is_set(present, i)) {
            cells[i] = (struct cell){.state = CELL_ABSENT};
        } else if (bit_is_set(nulls, place++)) {
            cells[i] = (struct cell){.state = CELL_NULL};
        } else {
            uint32_t size =
                column->has_length ? (uint32_t)read_uint(in, column->width) : column->width;
            cells[i] = (struct cell){read_bytes(in, size), size, CELL_VALUE};
        }
    }
}

/* It has a bit for each JSON column of the table, in the image or not. NULL if there is none. */
static const uint8_t *read_diff_bits(struct reader *in, const struct row_table *table)
{
    uint64_t options = read_lenenc(in);
    in->failed |= options > VALUE_OPTION_JSON_DIFFS;
    size_t count = 0;
    for (size_t i = 0; i < table->column_count; i++)
        count += table->columns[i].type == LOGGED_JSON;
    return options ? read_bytes(in, (count + 7) / 8) : NULL;
}

/* A value that was not touched is logged as an empty list of changes. */
static void mark_diffs(const struct row_table *table, const uint8_t *bits, struct decoded_row *row)
{
    const struct cell *before = row->cells[IMAGE_BEFORE];
    struct cell *cells = row->cells[IMAGE_AFTER];
    for (size_t i = 0, place = 0; i < table->column_count; i++) {
        if (table->columns[i].type != LOGGED_JSON || !bit_is_set(bits, place++) ||
            cells[i].state != CELL_VALUE)
            continue;
        if (!cells[i].size && before && before[i].state == CELL_VALUE)
            cells[i] = before[i];
        else
            cells[i].state = CELL_JSON_DIFFS;
    }
}

bool rows_next(struct rows_event *event, const struct row_table *table, struct decoded_row *row,
               struct error *err)
{
    struct reader *in = &event->rows;
    size_t count = table->column_count, left_before = in->left;
    if (row->capacity < IMAGE_COUNT * count)
        row->memory =
            array_grow(row->memory, &row->capacity, IMAGE_COUNT * count, sizeof(struct cell));
    in->failed |= event->column_count != count;
    for (size_t side = 0; side < IMAGE_COUNT; side++) {
        row->cells[side] = event->present[side] ? row->memory + side * count : NULL;
        const uint8_t *start = in->at;
        bool may_have_diffs = event->has_diffs && side == IMAGE_AFTER;
        const uint8_t *diff_bits = may_have_diffs ? read_diff_bits(in, table) : NULL;
        if (row->cells[side])
            read_image(in, table, event->present[side], row->cells[side]);
        if (diff_bits && !in->failed)
            mark_diffs(table, diff_bits, row);
        row->images[side] = reader_over(start, (size_t)(in->at - start));
    }
    return (!in->failed && in->left < left_before) ||
           fail(err, "a row of %s.%s does not fit its table map", table->database, table->name);
}

bool cells_are_equal(const struct cell *a, const struct cell *b)
{
    return a->state == b->state && a->size == b->size &&
           (!a->size || memcmp(a->bytes, b->bytes, a->size) == 0);
}

void decoded_row_free(struct decoded_row *row)
{
    free(row->memory);
    *row = (struct decoded_row){0};
}
