/* What the relay parses of an archive once it is unpacked: manifest entries, outlines and keys. */
#include "common/mem.h"
#include "store/archive/contents.h"
#include "store/archived/outline.h"
#include "store/timeline_record.h"
#include "tests/fuzz/support/fuzz.h"

enum input_kind { AS_ENTRY, AS_OUTLINE, AS_PIECE_KEY, KIND_COUNT };

static const uint8_t writer[UUID_SIZE] = {1};
static const struct segment_file some_file = {.timeline = 1, .name = "bin.000007"};

static void decode_records(const struct manifest *manifest)
{
    for (const struct manifest_record *record = NULL;
         (record = manifest_next(manifest, "", record));) {
        struct file_record file;
        struct error err;
        if (manifest_read_file(record, &file, &err))
            assert(file.archived && file.header.end <= file.size);
        file_record_clear(&file);
        timeline_free(manifest_read_timeline(manifest, manifest_position(record).timeline));
    }
}

/* Whatever is taken survives being written as an entry that holds every record. */
static void fuzz_entry(struct reader entry)
{
    struct manifest manifest = {0}, again = {0};
    struct error err;
    if (manifest_apply(&manifest, 1, entry, &err)) {
        decode_records(&manifest);
        manifest.base = 0;
        struct manifest_entry whole = manifest_seal(&manifest, writer, &(struct buf){0});
        bool is_taken =
            manifest_apply(&again, 2, reader_over(whole.plain.data, whole.plain.len), &err);
        assert(is_taken && again.count == manifest.count);
        for (size_t i = 0; i < again.count; i++) {
            const struct manifest_record *record = &again.records[i];
            assert(!manifest_put(&manifest, record->key, record->value, record->size, NULL));
        }
        buf_free(&whole.plain);
    }
    manifest_free(&manifest);
    manifest_free(&again);
}

static void fuzz_outline(struct reader outline)
{
    struct gtid_set *gtids = gtid_set_new(FLAVOUR_MARIADB);
    struct error err;
    for (struct stretch stretch = {.end = 4}; outline_next(&outline, &stretch);) {
        assert(stretch.end - stretch.last_size >= stretch.start);
        UNUSED bool is_decoded = gtid_set_decode(gtids, &stretch.gtids, &err);
    }
    gtid_set_free(gtids);
}

static void fuzz_piece_key(const uint8_t *bytes, size_t size)
{
    char *key = xstrndup((const char *)bytes, size);
    struct segment piece;
    if (segment_parse_piece(some_file, key, 1, &piece)) {
        assert(piece.start < piece.end && strcmp(piece.key, key) == 0);
        free(piece.key);
    }
    free(key);
}

void fuzz_prepare(void)
{
    struct binlog_file file = {.name = some_file.name, .size = 900};
    file.header = (struct binlog_header){.end = 300, .opening = gtid_set_new(FLAVOUR_MARIADB)};
    struct outliner outliner = outliner_start(&file.header);
    outliner_add(&outliner, &(struct txn){300, 400, .last_size = 100});
    outliner_add(&outliner,
                 &(struct txn){400, 900, {.number = 5}, .last_size = 31, .has_gtid = true});
    outliner_finish(&outliner);
    fuzz_seed(AS_OUTLINE, outliner.outline.data, outliner.outline.len);

    struct manifest manifest = {0};
    struct buf record = {0}, changes = {0};
    struct archived_copy copy = {.version = 1, .stored_size = 500, .gtids = outliner.gtids};
    file_record_encode_archived(&file, &copy, &record);
    manifest_put(&manifest, FILE_RECORD_PREFIX "1/7", record.data, record.len, &changes);
    manifest_put(&manifest, TIMELINE_PREFIX "1", record.data, record.len, &changes);
    struct manifest_entry entry = manifest_seal(&manifest, writer, &changes);
    fuzz_seed(AS_ENTRY, entry.plain.data, entry.plain.len);
    fuzz_seed_text(AS_PIECE_KEY, "pieces/1/bin.000007/000000000000-000000000900.zst");

    buf_free(&entry.plain);
    buf_free(&record);
    manifest_free(&manifest);
    outliner_free(&outliner);
    gtid_set_free(file.header.opening);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    if (mode % KIND_COUNT == AS_ENTRY)
        fuzz_entry(reader_over(bytes, size));
    else if (mode % KIND_COUNT == AS_OUTLINE)
        fuzz_outline(reader_over(bytes, size));
    else
        fuzz_piece_key(bytes, size);
}
