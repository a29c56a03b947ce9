/* The result sink of the API. Values have the forms that `binrelay admin --json` gives them. */
#include "proxy/web/listing.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/wire/codec/escape.h"

#include <string.h>

static void enter(struct json_listing *listing, enum json_listing_state state)
{
    if (listing->state == LISTING_FAILED)
        return;
    listing->state = state;
    listing->changed(listing->arg);
}

static void take_error(void *arg, const struct error *failure)
{
    struct json_listing *listing = arg;
    listing->failure = *failure;
    enter(listing, LISTING_FAILED);
}

static void take_columns(void *arg, const struct heading *columns, size_t count)
{
    struct json_listing *listing = arg;
    listing->columns = xcalloc(count, sizeof *columns);
    listing->column_count = count;
    for (size_t i = 0; i < count; i++) {
        struct buf key = {0};
        escape_as_json(&key, columns[i].name, strlen(columns[i].name));
        buf_put_u8(&key, ':');
        listing->columns[i] = (struct heading){buf_take_text(&key), columns[i].type};
    }
}

static void put_value(struct buf *json, enum value_type type, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    bool is_numeric = type == VALUE_INT || type == VALUE_UINT || type == VALUE_REAL;
    if (!text)
        buf_put_text(json, "null");
    else if ((type == VALUE_JSON && size) || (is_numeric && is_json_number(text, size)))
        buf_put(json, text, size);
    else
        escape_as_json(json, text, size);
}

static void refuse_size(struct json_listing *listing)
{
    error_set(&listing->failure, ERROR_PACKET_TOO_LARGE,
              "The answer is larger than %zu MiB; ask for fewer rows, with limit",
              LISTING_SIZE_MAX / MIB);
    buf_free(&listing->json);
    enter(listing, LISTING_FAILED);
}

static void take_cell(void *arg, const char *text)
{
    struct json_listing *listing = arg;
    if (listing->state == LISTING_FAILED)
        return;
    struct buf *json = &listing->json;
    const struct heading *column = &listing->columns[listing->next_column];
    buf_put_text(json, listing->next_column ? "," : json->len ? ",\n{" : "[{");
    buf_put_text(json, column->name);
    put_value(json, column->type, text);
    listing->next_column = (listing->next_column + 1) % listing->column_count;
    if (!listing->next_column)
        buf_put_u8(json, '}');
    if (json->len > LISTING_SIZE_MAX)
        refuse_size(listing);
}

static void take_end(void *arg)
{
    struct json_listing *listing = arg;
    buf_put_text(&listing->json, listing->json.len ? "]\n" : "[]\n");
    enter(listing, LISTING_COMPLETE);
}

static bool has_failed(void *arg)
{
    const struct json_listing *listing = arg;
    return listing->state == LISTING_FAILED;
}

static void yield(void *listing)
{
    enter(listing, LISTING_YIELDED);
}

const struct result_sink listing_sink = {
    take_end, take_error, take_columns, take_cell, take_end, has_failed, yield,
};

void json_listing_free(struct json_listing *listing)
{
    for (size_t i = 0; i < listing->column_count; i++)
        free((char *)listing->columns[i].name);
    free(listing->columns);
    buf_free(&listing->json);
}
