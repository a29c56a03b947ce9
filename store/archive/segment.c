/* Names the objects that hold binlogs. */
#include "store/archive/segment.h"

#include "common/mem.h"
#include "store/timeline.h"

#include <inttypes.h>

static const char *suffix_of(bool is_encrypted)
{
    return is_encrypted ? ".zst.age" : ".zst";
}

struct segment_file segment_file_of(const struct binlog_file *file)
{
    return (struct segment_file){file->timeline->number, file->timeline->nonce, file->name};
}

struct segment segment_of_whole(struct segment_file file, uint64_t size,
                                const struct archived_copy *copy)
{
    struct buf key = {0};
    buf_printf(&key, WHOLE_FOLDER "%" PRIu32 "/%s", file.timeline, file.name);
    if (copy->version > 1)
        buf_printf(&key, ".v%u", copy->version);
    buf_put_text(&key, suffix_of(copy->is_encrypted));
    struct segment whole = {.key = buf_take_text(&key),
                            .nonce = file.nonce,
                            .end = size,
                            .stored_size = copy->stored_size,
                            .is_encrypted = copy->is_encrypted,
                            .is_whole = true,
                            .outline_size = copy->outline_size};
    memcpy(whole.fingerprint, copy->fingerprint, sizeof whole.fingerprint);
    return whole;
}

char *segment_pieces_folder(struct segment_file file)
{
    return xasprintf(PIECES_FOLDER "%" PRIu32 "/%s/", file.timeline, file.name);
}

/* The offsets have leading zeros, so that a listing has the pieces in order. */
struct segment segment_of_piece(struct segment_file file, uint64_t start, uint64_t end,
                                bool is_encrypted)
{
    char *folder = segment_pieces_folder(file);
    char *key =
        xasprintf("%s%012" PRIu64 "-%012" PRIu64 "%s", folder, start, end, suffix_of(is_encrypted));
    free(folder);
    return (struct segment){
        .key = key, .nonce = file.nonce, .start = start, .end = end, .is_encrypted = is_encrypted};
}

bool segment_parse_piece(struct segment_file file, const char *key, uint64_t stored_size,
                         struct segment *piece)
{
    const char *slash = strrchr(key, '/');
    char *rest;
    uint64_t start = strtoull(slash ? slash + 1 : key, &rest, 10);
    uint64_t end = *rest == '-' ? strtoull(rest + 1, &rest, 10) : 0;
    *piece = segment_of_piece(file, start, end, strcmp(rest, suffix_of(true)) == 0);
    piece->stored_size = stored_size;
    if (start < end && strcmp(piece->key, key) == 0)
        return true;
    free(piece->key);
    return false;
}

char *segment_label(const struct segment *segment)
{
    return xasprintf("%016" PRIx64 " %s", segment->nonce, segment->key);
}
