/* SHOW BINLOG EVENTS. A worker reads and describes a slice, and the loop sends it. */
#include "proxy/admin/tables.h"

#include "binlog/event_text.h"
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "store/scan.h"
#include "store/store.h"

#include <inttypes.h>

#define SLICE_EVENTS 512
#define SLICE_BYTES (256 * KIB)

struct event_row {
    uint64_t start, end;
    uint32_t server_id;
    uint8_t type;
    char *info;
};

/* While the scan reads, its worker owns the rows. */
struct event_listing {
    struct statement *statement;
    struct scan *scan;
    const struct binlog_file *file;
    enum scan_status status; /* of the last slice */
    struct error failure;
    struct event_row rows[SLICE_EVENTS];
    size_t count, sent, info_bytes;
};

static bool describe_event(void *arg, const struct scan_item *item)
{
    struct event_listing *listing = arg;
    const struct binlog_event *event = &item->event;
    /* MariaDB 11.4 and later write, and list, 0 for most events inside a transaction. */
    uint64_t end = event_log_pos(event->bytes) ? item->offset + event->size : 0;
    char *info = event_info(event);
    listing->info_bytes += strlen(info);
    listing->rows[listing->count++] = (struct event_row){
        item->offset, end, event_server_id(event->bytes), event_type(event->bytes), info};
    return listing->count < SLICE_EVENTS;
}

static void on_slice(void *arg, const struct scan_slice *slice)
{
    struct event_listing *listing = arg;
    listing->status = slice->status;
    if (slice->failure)
        listing->failure = *slice->failure;
    statement_set_memory(listing->statement, SLICE_BYTES + listing->info_bytes);
    statement_done(listing->statement, NULL);
}

static bool list_next_event(struct statement *statement, void *arg)
{
    struct event_listing *listing = arg;
    if (listing->sent < listing->count) {
        const struct event_row *row = &listing->rows[listing->sent++];
        result_text(statement, listing->file->name);
        result_uint(statement, row->start);
        result_text(statement, event_type_name(row->type));
        result_uint(statement, row->server_id);
        result_uint(statement, row->end);
        result_take(statement, row->info);
        return true;
    }
    if (listing->status == SCAN_MORE || listing->status == SCAN_STOPPED) {
        listing->count = listing->sent = listing->info_bytes = 0;
        statement_defer_listing(statement);
        scan_read(listing->scan, SLICE_BYTES);
        return true;
    }
    if (listing->status != SCAN_END) {
        listing->failure.code = ERROR_COMMAND_FAILED;
        error_wrap(&listing->failure,
                   "Error when executing command SHOW BINLOG EVENTS: Wrong offset or I/O error");
        statement_done(statement, &listing->failure);
    }
    return false;
}

static void listing_release(void *arg)
{
    struct event_listing *listing = arg;
    while (listing->sent < listing->count)
        free(listing->rows[listing->sent++].info);
    free(listing);
}

static void listing_free(void *arg)
{
    const struct event_listing *listing = arg;
    scan_free(listing->scan, listing_release);
}

static struct binlog_file *choose_file(const struct statement *statement, const char *name,
                                       uint64_t offset, struct error *err)
{
    const struct timeline *timeline = statement_timeline(statement, err);
    if (!timeline)
        return NULL;
    struct binlog_file *file =
        name ? timeline_find_name(timeline, name) : timeline_first_file(timeline);
    if (file && offset <= file->size)
        return file;
    if (file)
        error_set(err, ERROR_COMMAND_FAILED,
                  "Position %" PRIu64 " lies past the end of %s, %" PRIu64, offset, file->name,
                  file->size);
    else
        error_set(err, ERROR_COMMAND_FAILED,
                  "Could not find target log; SHOW BINARY LOGS lists those of timeline %" PRIu32,
                  timeline->number);
    error_wrap(err, "Error when executing command SHOW BINLOG EVENTS");
    return NULL;
}

static bool show_binlog_events(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Log_name", VALUE_TEXT},  {"Pos", VALUE_UINT},         {"Event_type", VALUE_TEXT},
        {"Server_id", VALUE_UINT}, {"End_log_pos", VALUE_UINT}, {"Info", VALUE_TEXT},
    };
    const char *name = NULL;
    uint64_t offset = 0;
    if ((accept_words(statement, "IN") && !expect_string(statement, "a file's name", &name, err)) ||
        (accept_words(statement, "FROM") && !expect_uint(statement, "a position", &offset, err)) ||
        !expect_filter(statement, err))
        return false;
    struct binlog_file *file = choose_file(statement, name, offset, err);
    if (!file)
        return false;

    struct event_listing *listing = xcalloc(1, sizeof *listing);
    listing->statement = statement;
    listing->file = file;
    listing->scan = scan_new((struct scan_plan){.lane = statement_host(statement)->read_lane,
                                                .unit = SCAN_EVENTS,
                                                .visit = describe_event,
                                                .on_slice = on_slice,
                                                .arg = listing});
    scan_seek(listing->scan, file, MAX(offset, BINLOG_MAGIC_SIZE), file->size);
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, list_next_event, listing_free, listing);
    return true;
}

const struct command event_commands[] = {
    {"SHOW BINLOG EVENTS", "[IN 'file'] [FROM position]", ACCESS_LOG, false,
     "The events of one file, by default the oldest.", show_binlog_events},
    {0},
};
