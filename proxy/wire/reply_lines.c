/*
 * Answers on the admin socket. In plain text each ends with an empty line:
 *
 *     OK      or      ERROR code: message      or      a header and rows, split by tabs
 *
 * In JSON each line is one value, so that a client need not hold a long listing:
 *
 *     {"columns": [names]}, and an array for each row                  if there are rows
 *     {"ok": true}  or  {"error": {"code": N, "message": "..."}}       always last
 */
#include "proxy/wire/internal.h"

#include "proxy/wire/codec/escape.h"

static bool is_last_column(const struct answer *answer)
{
    return answer->next_column == answer->column_count - 1;
}

/* In valid JSON a line break is only white space. */
static void put_on_one_line(struct buf *out, const char *json, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buf_put_u8(out, json[i] == '\n' ? ' ' : (uint8_t)json[i]);
}

static void text_ok(struct session *session)
{
    buf_put_text(&session->exchange->out, "OK\n\n");
}

void put_text_error(struct buf *out, int code, const char *message)
{
    buf_printf(out, "ERROR %d: ", code);
    escape_as_cell(out, message, strlen(message));
    buf_put_text(out, "\n\n");
}

static void text_error(struct session *session, int code, const char *message)
{
    put_text_error(&session->exchange->out, code, message);
}

static void put_cell(struct buf *out, const char *bytes, size_t size, size_t column_count)
{
    if (!size && column_count == 1)
        buf_put_text(out, "''"); /* an empty line would end the answer */
    escape_as_cell(out, bytes, size);
}

static void text_columns(struct session *session, const struct reply_column *columns, size_t count)
{
    struct buf *out = &session->exchange->out;
    for (size_t i = 0; i < count; i++) {
        put_cell(out, columns[i].name, strlen(columns[i].name), count);
        buf_put_u8(out, i + 1 < count ? '\t' : '\n');
    }
}

static void text_value(struct session *session, const char *bytes, size_t size)
{
    const struct answer *answer = &session->exchange->answer;
    struct buf *out = &session->exchange->out;
    if (!bytes)
        buf_put_text(out, "NULL");
    else if (size && answer->types[answer->next_column] == REPLY_JSON)
        put_on_one_line(out, bytes, size);
    else
        put_cell(out, bytes, size, answer->column_count);
    buf_put_u8(out, is_last_column(answer) ? '\n' : '\t');
}

static void text_end(struct session *session)
{
    buf_put_u8(&session->exchange->out, '\n');
}

const struct reply_form reply_as_text = {text_ok, text_error, text_columns, text_value, text_end};

static void json_ok(struct session *session)
{
    buf_put_text(&session->exchange->out, "{\"ok\":true}\n");
}

static void json_error(struct session *session, int code, const char *message)
{
    put_json_error(&session->exchange->out, code, message);
}

static void json_columns(struct session *session, const struct reply_column *columns, size_t count)
{
    struct buf *out = &session->exchange->out;
    buf_put_text(out, "{\"columns\":[");
    for (size_t i = 0; i < count; i++) {
        escape_as_json(out, columns[i].name, strlen(columns[i].name));
        buf_put_text(out, i + 1 < count ? "," : "]}\n");
    }
}

static void json_value(struct session *session, const char *bytes, size_t size)
{
    const struct answer *answer = &session->exchange->answer;
    struct buf *out = &session->exchange->out;
    enum reply_type type = answer->types[answer->next_column];
    bool is_numeric = type == REPLY_INT || type == REPLY_UINT || type == REPLY_DOUBLE;
    if (answer->next_column == 0)
        buf_put_u8(out, '[');
    if (!bytes)
        buf_put_text(out, "null");
    else if ((type == REPLY_JSON && size) || (is_numeric && is_json_number(bytes, size)))
        put_on_one_line(out, bytes, size);
    else
        escape_as_json(out, bytes, size);
    buf_put_text(out, is_last_column(answer) ? "]\n" : ",");
}

const struct reply_form reply_as_json = {json_ok, json_error, json_columns, json_value, json_ok};
