/* Tries an archive's settings, and reads all of its objects back. */
#include "store/archive/inspect.h"

#include "store/archive/contents.h"
#include "store/archive/reader.h"

struct inspector {
    struct remote *remote;
    struct read_cache *cache;
    struct archive_contents contents;
    struct inspection_listener listener;
    struct inspection_totals totals;
    uint64_t done_bytes, total_bytes;
};

static bool inspector_open(struct inspector *inspector, const struct archive_config *config,
                           struct error *err)
{
    if (!(inspector->remote = remote_new(config, err)))
        return false;
    inspector->cache = read_cache_new(inspector->remote);
    struct archive_contents *contents = &inspector->contents;
    if (!contents_load(contents, inspector->remote, err))
        return false;
    inspector->totals.files = contents->count;
    for (const struct archived_file *file = contents->files;
         contents->count && file < contents->files + contents->count; file++) {
        inspector->totals.objects += file->segment_count;
        inspector->totals.log_bytes += file->end.offset;
        for (size_t i = 0; i < file->segment_count; i++) {
            inspector->totals.stored_bytes += file->segments[i].stored_size;
            inspector->total_bytes += file->segments[i].end - file->segments[i].start;
        }
    }
    return true;
}

static void inspector_close(struct inspector *inspector, struct inspection_totals *totals)
{
    *totals = inspector->totals;
    contents_free(&inspector->contents);
    read_cache_free(inspector->cache);
    remote_free(inspector->remote);
}

/* After a change of keys, the oldest object needs another identity than the manifest does. */
static bool try_oldest(const struct inspector *inspector, struct error *err)
{
    const struct archive_contents *contents = &inspector->contents;
    return !contents->count ||
           segment_identify(inspector->cache, contents->files[0].segments, err) != READ_UNAVAILABLE;
}

bool archive_try(const struct archive_config *config, struct inspection_totals *totals,
                 struct error *err)
{
    struct inspector inspector = {0};
    bool ok =
        inspector_open(&inspector, config, err) && try_oldest(&inspector, err) &&
        (config->read_only || remote_finish(remote_probe(inspector.remote), err) == OBJECT_OK);
    inspector_close(&inspector, totals);
    return ok;
}

/* Verifying */

static void note_progress(void *arg, uint64_t bytes)
{
    struct inspector *inspector = arg;
    inspector->done_bytes += bytes;
    inspector->listener.progress(inspector->listener.arg, inspector->done_bytes,
                                 inspector->total_bytes);
}

static void note_damage(struct inspector *inspector, const struct error *damage)
{
    inspector->totals.damages++;
    inspector->listener.damage(inspector->listener.arg, damage->message);
}

/* The first segment of the file at `end`, as `contents` has it, that has bytes from `offset` on. */
static const struct segment *segment_from(const struct archive_contents *contents,
                                          struct log_position end, uint64_t offset)
{
    for (size_t f = contents->count; f-- > 0;) {
        const struct archived_file *file = &contents->files[f];
        if (file->end.timeline != end.timeline || file->end.file != end.file)
            continue;
        for (size_t i = 0; i < file->segment_count; i++) {
            if (file->segments[i].end > offset)
                return &file->segments[i];
        }
    }
    return NULL;
}

/*
 * Since the listing, a running writer may have replaced an object or deleted its file for its age.
 * So an unusable one counts only if the archive still relies on it. Its successor is checked too.
 */
static enum read_status check_again(struct inspector *inspector, const struct archived_file *file,
                                    const struct segment *segment, uint64_t *offset,
                                    struct error *err)
{
    struct archive_contents now = {0};
    enum read_status status = READ_UNAVAILABLE;
    if (contents_load(&now, inspector->remote, err)) {
        const struct segment *successor = segment_from(&now, file->end, *offset);
        if (successor)
            status = segment_check(inspector->cache, successor, NULL, NULL, err);
        else
            status =
                now.gap.message[0] && !inspector->contents.gap.message[0] ? READ_DAMAGED : READ_OK;
        *offset = successor ? successor->end : segment->end;
    }
    contents_free(&now);
    return status;
}

static bool verify_file(struct inspector *inspector, const struct archived_file *file,
                        struct error *err)
{
    uint64_t offset = 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        const struct segment *segment = &file->segments[i];
        if (segment->end <= offset)
            continue;
        enum read_status status =
            segment_check(inspector->cache, segment, note_progress, inspector, err);
        if (status == READ_DAMAGED)
            status = check_again(inspector, file, segment, &offset, err);
        if (status == READ_UNAVAILABLE)
            return false;
        if (status == READ_DAMAGED)
            note_damage(inspector, err);
        offset = MAX(offset, segment->end);
    }
    return true;
}

bool archive_verify(const struct archive_config *config, struct inspection_listener listener,
                    struct inspection_totals *totals, struct error *err)
{
    struct inspector inspector = {.listener = listener};
    const struct archive_contents *contents = &inspector.contents;
    bool ok = inspector_open(&inspector, config, err) &&
              (contents->count || contents->gap.message[0] ||
               fail(err, "%s holds no binlog", remote_url(inspector.remote)));
    for (size_t i = 0; ok && i < contents->count; i++)
        ok = verify_file(&inspector, &contents->files[i], err);
    if (ok && contents->gap.message[0])
        note_damage(&inspector, &contents->gap);
    inspector_close(&inspector, totals);
    return ok;
}
