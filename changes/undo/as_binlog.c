/*
 * Writes the undo as row events in BINLOG statements, as mysqlbinlog does. An insert becomes a
 * delete and the other way round, and an update has its two images swapped.
 */
#include "changes/undo/undo_private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <openssl/evp.h>

#define EVENT_BYTES (64 * KIB)
#define LINE_BYTES 57U /* which make 76 characters */
#define TABLE_ID 1

struct binlog_writer {
    struct undo *undo;
    struct binlog_header header;
    uint32_t time;
    const struct row_shape *shape; /* of the rows that wait, or NULL */
    struct buf rows, head;
    struct scratch room;
};

static void put_base64(struct undo *undo, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += LINE_BYTES) {
        uint8_t *line = buf_reserve(&undo->text, (size_t)2 * LINE_BYTES);
        int length = EVP_EncodeBlock(line, bytes + at, (int)MIN(size - at, LINE_BYTES));
        line[length] = '\n';
        undo->text.len += (size_t)length + 1;
        undo_flush(undo, EVENT_BYTES);
    }
}

/* The event's body is `head` and then the parts, which may be large. */
static bool put_event(struct binlog_writer *writer, uint8_t type, const struct reader parts[2],
                      struct error *err)
{
    struct buf start = {0};
    event_begin(&start,
                (struct event_draft){type, writer->time, .server_id = writer->header.server_id});
    buf_put(&start, writer->head.data, writer->head.len);
    size_t size = start.len + parts[0].left + parts[1].left +
                  (writer->header.has_checksums ? EVENT_CHECKSUM_SIZE : 0);
    uint8_t *event = scratch_take(&writer->room, size, err);
    if (event) {
        uint8_t *end = mempcpy(event, start.data, start.len);
        for (size_t i = 0; i < 2 && parts[i].left; i++)
            end = mempcpy(end, parts[i].at, parts[i].left);
        save_u32(event + EVENT_SIZE_AT, (uint32_t)size);
        if (writer->header.has_checksums)
            event_set_checksum(event, size);
        put_base64(writer->undo, event, size);
    }
    buf_free(&start);
    return event;
}

/* A partial update does not say what a JSON value has become, so the row is found without it. */
static bool is_sought_by(const struct row_shape *shape, size_t column)
{
    return bit_is_set(shape->event.present[IMAGE_AFTER], column) &&
           !(shape->event.has_diffs && shape->table->columns[column].type == LOGGED_JSON);
}

static void put_rows_head(struct binlog_writer *writer, const struct row_shape *shape)
{
    const struct rows_event *event = &shape->event;
    struct buf *head = &writer->head;
    size_t bitmap_size = (event->column_count + 7) / 8;
    buf_put_u16(head, event->flags | ROWS_END_STATEMENT);
    if (writer->header.flavour == FLAVOUR_MYSQL)
        buf_put_u16(head, sizeof(uint16_t)); /* an extra header with nothing in it */
    buf_put_lenenc(head, event->column_count);
    if (event->present[IMAGE_AFTER]) {
        buf_put_zeros(head, bitmap_size);
        for (size_t i = 0; i < event->column_count; i++)
            head->data[head->len - bitmap_size + i / 8] |=
                (uint8_t)(is_sought_by(shape, i) << i % 8);
    }
    if (event->present[IMAGE_BEFORE])
        buf_put(head, event->present[IMAGE_BEFORE], bitmap_size);
}

static bool put_statement(struct binlog_writer *writer, const struct row_shape *shape,
                          const struct reader rows[2], struct error *err)
{
    uint8_t first_type =
        writer->header.flavour == FLAVOUR_MYSQL ? EVENT_WRITE_ROWS : EVENT_WRITE_ROWS_V1;
    buf_put_text(&writer->undo->text, "BINLOG '\n");
    writer->head.len = 0;
    buf_put_uint(&writer->head, TABLE_ID, TABLE_ID_SIZE);
    bool ok = put_event(writer, EVENT_TABLE_MAP, (struct reader[2]){shape->mapped->map}, err);
    put_rows_head(writer, shape);
    ok = ok &&
         put_event(writer, (uint8_t)(first_type + ROW_DELETE - shape->event.change), rows, err);
    buf_put_text(&writer->undo->text, "';\n");
    return ok;
}

static bool put_waiting_rows(void *arg, struct error *err)
{
    struct binlog_writer *writer = arg;
    struct reader rows[2] = {reader_over(writer->rows.data, writer->rows.len)};
    writer->rows.len = 0;
    return !rows[0].left || put_statement(writer, writer->shape, rows, err);
}

static void put_image_without_json(struct buf *out, const struct row_shape *shape,
                                   const struct cell *cells)
{
    size_t nulls_at = out->len, count = 0;
    for (size_t i = 0; i < shape->table->column_count; i++)
        count += is_sought_by(shape, i);
    buf_put_zeros(out, (count + 7) / 8);
    for (size_t i = 0, place = 0; i < shape->table->column_count; i++) {
        const struct row_column *column = &shape->table->columns[i];
        if (!is_sought_by(shape, i))
            continue;
        out->data[nulls_at + place / 8] |= (uint8_t)((cells[i].state == CELL_NULL) << place % 8);
        place++;
        if (cells[i].state == CELL_VALUE && column->has_length)
            buf_put_uint(out, cells[i].size, column->width);
        buf_put(out, cells[i].bytes, cells[i].size);
    }
}

/* Without a key MySQL seeks all rows of an event in one scan, and misses one that changes twice. */
static bool must_be_alone(const struct undo *undo, const struct row_shape *shape)
{
    return undo->flavour == FLAVOUR_MYSQL && shape && !shape->table->key_count &&
           shape->event.change != ROW_DELETE;
}

/* A row that was changed again is left out, since a server would overwrite it unseen. */
static bool write_row(struct undo *undo, const struct undone_row *row, void *arg, struct error *err)
{
    struct binlog_writer *writer = arg;
    const struct reader *images = row->cells->images;
    bool is_large = images[IMAGE_BEFORE].left + images[IMAGE_AFTER].left > EVENT_BYTES;
    if ((row->shape != writer->shape || is_large || writer->rows.len > EVENT_BYTES ||
         must_be_alone(undo, row->shape)) &&
        !put_waiting_rows(writer, err))
        return false;
    if (!(writer->shape = row->shape)) {
        undo_put_heading(undo, &row->txn);
        return true;
    }
    if (later_rows_have(&undo->later, row)) {
        undo->result->rows--;
        return true;
    }
    struct reader swapped[2] = {images[IMAGE_AFTER], images[IMAGE_BEFORE]};
    if (row->shape->event.has_diffs) {
        put_image_without_json(&writer->rows, row->shape, row->cells->cells[IMAGE_AFTER]);
        swapped[0] = reader_over(writer->rows.data, writer->rows.len);
    } else if (!is_large) {
        buf_put(&writer->rows, swapped[0].at, swapped[0].left);
    }
    if (!is_large) {
        buf_put(&writer->rows, swapped[1].at, swapped[1].left);
        return true;
    }
    writer->rows.len = 0;
    return put_statement(writer, row->shape,
                         swapped[0].left ? swapped : (struct reader[2]){swapped[1]}, err);
}

/* A server reads events by the format description that it was last given. */
static bool put_format(struct binlog_writer *writer, struct error *err)
{
    struct undo *undo = writer->undo;
    struct binlog_file *file =
        timeline_find_number(undo->catalogue.timelines[undo->first.timeline - 1], undo->first.file);
    struct binlog_handle *handle = binlog_open(file);
    size_t size = file->header.format_size;
    uint8_t *format = scratch_take(&writer->room, size, err);
    bool ok = binlog_read(handle, BINLOG_MAGIC_SIZE, format, size, err) == READ_OK;
    binlog_close(handle);
    writer->header = file->header;
    if (!ok)
        return false;
    buf_put_text(&undo->text, "BINLOG '\n");
    put_base64(undo, format, size);
    buf_put_text(&undo->text, "';\n");
    if (writer->header.flavour == FLAVOUR_MYSQL) /* which would now expect the log's own GTID */
        buf_put_text(&undo->text, "SET gtid_next = 'AUTOMATIC';\n");
    return true;
}

static bool write_all(struct undo *undo, struct error *err)
{
    struct binlog_writer writer = {undo, .time = (uint32_t)(wall_ms() / 1000),
                                   .room.disk = undo->request->disk};
    bool ok =
        put_format(&writer, err) &&
        undo_write_rows(undo, &(struct row_writer){write_row, put_waiting_rows, &writer}, err);
    buf_free(&writer.rows);
    buf_free(&writer.head);
    scratch_free(&writer.room);
    return ok;
}

static bool check_table(const struct row_shape *shape, struct error *err)
{
    if (shape->undone->described->definition.is_versioned)
        return fail(err, "row events would rewrite its history; use --format sql");
    if (shape->event.has_diffs && shape->table->has_json && !shape->table->key_count)
        return fail(err, "without a key, a row event cannot find a row after a partial update of "
                         "JSON; use --format sql");
    return true;
}

const struct undo_form binlog_form = {check_table, NULL, write_all};
