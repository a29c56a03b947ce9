/* After a start, feeds the gap tracker the log that was written since the tracker was saved. */
#include "index/gaps/gap_feed_private.h"

#include "common/log.h"
#include "store/scan.h"

static struct log_position position_after(const struct binlog_file *file)
{
    return (struct log_position){file->timeline->number, file->number + 1, 0};
}

/* The numbers in the part that cannot be read count as seen, so that they make no false gap. */
static void skip_rest_of_file(struct gap_feed *feed, const struct binlog_file *file,
                              const struct error *cause)
{
    log_warning("gaps in the rest of %s go unnoticed: %s", file->name, cause->message);
    feed->progress.position.offset = file->size;
    if (file != store_newest_file(feed->store))
        return;
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(file->timeline->state, &cursor, &range);) {
        struct sequence *sequence = gap_sequence(feed->tracker, &range.gtid);
        if (sequence)
            gap_skip_to(feed->tracker, sequence, range.highest);
    }
}

/*
 * Starts the next slice, or ends the replay. `follows` says that the tracker has seen the whole of
 * the file that it is in, which matters if that file has been purged.
 */
static void read_next_slice(struct gap_feed *feed, bool follows)
{
    struct binlog_file *file = store_file_from(feed->store, feed->progress.position);
    for (; file; file = store_file_after(feed->store, file), follows = true) {
        /* An archive is not downloaded for this, so its files count as purged ones do. */
        for (; file->archived; file = store_file_after(feed->store, file))
            follows = false;
        if (!feed_is_in(feed, file))
            feed_enter_file(feed, file, follows);
        if (feed->progress.position.offset < file->size) {
            scan_seek(feed->replay, file, feed->progress.position.offset, file->size);
            scan_read(feed->replay, SCAN_SLICE_BYTES);
            return;
        }
    }
    replay_stop(feed);
}

static void on_slice(void *arg, const struct scan_slice *slice)
{
    struct gap_feed *feed = arg;
    feed_take_txns(feed, slice->txns, slice->txn_count);
    if (!slice->failure) {
        read_next_slice(feed, feed->progress.position.offset >= slice->file->size);
        return;
    }
    skip_rest_of_file(feed, slice->file, slice->failure);
    struct binlog_file *next = store_file_from(feed->store, position_after(slice->file));
    if (next)
        feed_enter_file(feed, next, false);
    read_next_slice(feed, false);
}

void replay_start(struct gap_feed *feed, struct lane *lane)
{
    feed->replay = scan_new(
        (struct scan_plan){.lane = lane, .unit = SCAN_TXNS, .on_slice = on_slice, .arg = feed});
    read_next_slice(feed, false);
}

void replay_stop(struct gap_feed *feed)
{
    if (feed->replay)
        scan_free(feed->replay, NULL);
    feed->replay = NULL;
}
