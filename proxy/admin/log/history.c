/* SHOW HISTORY: the stored log as stretches of time, with its holes and pins. */
#include "proxy/admin/tables.h"

#include "common/mem.h"
#include "store/upkeep/retention.h"

struct history_listing {
    uint32_t timeline; /* the next to list; the pins follow the last */
    char last_pin[PIN_NAME_MAX + 1];
};

/* Files from `first` up to the one before `next`. That is NULL at the log's end. */
struct file_stretch {
    const struct binlog_file *first, *next;
};

static void add_file_time(struct statement *statement, const struct binlog_file *file)
{
    result_time_if(statement, !file->has_bad_header, file->header.time);
}

static uint64_t bytes_from(const struct store *store, const struct binlog_file *file)
{
    return file ? store_bytes_after(store, binlog_file_position(file, 0)) : 0;
}

static void add_stretch(struct statement *statement, const char *kind, struct file_stretch files,
                        const char *note)
{
    const struct store *store = statement_host(statement)->store;
    result_text(statement, kind);
    result_uint(statement, files.first->timeline->number);
    add_file_time(statement, files.first);
    if (files.next)
        add_file_time(statement, files.next);
    else
        result_time(statement, MAX(store_last_event_time(store), files.first->header.time));
    result_uint(statement, bytes_from(store, files.first) - bytes_from(store, files.next));
    result_text(statement, note);
}

/* A hole ends where that file begins. When it began is not stored. */
static void add_hole(struct statement *statement, const struct binlog_file *file, const char *cause)
{
    add_stretch(statement, "hole", (struct file_stretch){file, file}, cause);
}

static void add_holes(struct statement *statement, const struct timeline *timeline)
{
    if (timeline->hole)
        add_hole(statement, timeline_first_file(timeline),
                 "transactions that the primary had purged");
    for (size_t i = 0; i < timeline->file_holes.count; i++) {
        const struct file_hole *hole = &timeline->file_holes.items[i];
        const struct binlog_file *after = timeline_file_after(timeline, hole->number);
        if (after && file_hole_is_open(timeline, hole))
            add_hole(statement, after, hole_cause_texts[hole->cause]);
    }
}

/* Local copies are freed oldest first, so a timeline has at most one stretch of each kind. */
static void add_timeline(struct statement *statement, const struct timeline *timeline)
{
    struct store *store = statement_host(statement)->store;
    const struct binlog_file *first = timeline_first_file(timeline);
    if (!first)
        return;
    const struct binlog_file *next = store_file_after(store, timeline_last_file(timeline));
    const struct binlog_file *local = first->archived ? store_oldest_local_file(store) : first;
    if (!local || local->timeline != timeline)
        local = next;
    struct address_text primary = address_format(&timeline->origin.address);
    if (local != first)
        add_stretch(statement, "archived", (struct file_stretch){first, local}, primary.text);
    if (local != next)
        add_stretch(statement, "local", (struct file_stretch){local, next}, primary.text);
    add_holes(statement, timeline);
}

static bool add_more(struct statement *statement, void *cursor)
{
    struct history_listing *listing = cursor;
    const struct admin_host *host = statement_host(statement);
    if (listing->timeline <= store_timeline_count(host->store)) {
        add_timeline(statement, store_timeline(host->store, listing->timeline++));
        return true;
    }
    const struct pins *pins = retention_pins(host->retention);
    const struct pin *pin = pins_after(pins, listing->last_pin);
    if (!pin)
        return false;
    text_copy(listing->last_pin, sizeof listing->last_pin, pin->name);
    const struct binlog_file *first = pin_first_file(pins, pin);
    if (first)
        add_stretch(statement, "pin", (struct file_stretch){first, NULL}, pin->name);
    return true;
}

static bool show_history(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Kind", VALUE_TEXT},     {"Timeline", VALUE_UINT}, {"Start_Time", VALUE_TIME},
        {"End_Time", VALUE_TIME}, {"Bytes", VALUE_UINT},    {"Note", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    struct history_listing listing = {.timeline = 1};
    result_continue(statement, add_more, free, xmemdup(&listing, sizeof listing));
    return true;
}

const struct command history_commands[] = {
    {"SHOW HISTORY", NULL, ACCESS_READ, false,
     "Each timeline's archived and local stretch, and the holes and pins, with their times.",
     show_history},
    {0},
};
