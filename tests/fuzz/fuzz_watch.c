/* The watch's saved progress, and what it reads of statements and of SHOW CREATE TABLE. */
#include "common/mem.h"
#include "diff/changed/side_effects.h"
#include "diff/watch/progress.h"
#include "tests/fuzz/support/fuzz.h"

enum { MODE_PROGRESS, MODE_STATEMENT, MODE_COUNT };

void fuzz_prepare(void)
{
    struct watch_progress progress = {
        .verified.border = {{1, 2, 400}, {1, 2, 300}, gtid_set_new(FLAVOUR_MARIADB)},
        .sweep = {.began_at_ms = 1, .database = xstrdup("d"), .name = xstrdup("t")}};
    gtid_set_add(progress.verified.border.gtids, &(struct gtid){.number = 5, .server_id = 1});
    struct buf record = {0};
    progress_encode(&progress, &record);
    fuzz_seed(MODE_PROGRESS, record.data, record.len);
    buf_free(&record);
    progress_free(&progress);
    fuzz_seed_text(MODE_STATEMENT,
                   "CREATE TABLE `c` (\n  `p` int,\n  CONSTRAINT `k` FOREIGN KEY "
                   "(`p`) REFERENCES `t` (`id`) ON DELETE SET NULL,\n  CONSTRAINT ");
}

/* Empty if the record is refused. */
static struct buf rewrite(const uint8_t *bytes, size_t size)
{
    struct watch_progress progress = {0};
    struct buf record = {0};
    if (progress_decode(&progress, reader_over(bytes, size)))
        progress_encode(&progress, &record);
    progress_free(&progress);
    return record;
}

static void check_progress(const uint8_t *bytes, size_t size)
{
    struct buf once = rewrite(bytes, size), twice = rewrite(once.data, once.len);
    assert(once.len == twice.len && (!once.len || memcmp(once.data, twice.data, once.len) == 0));
    buf_free(&twice);
    buf_free(&once);
}

static void check_statement(const uint8_t *bytes, size_t size)
{
    char *text = xstrndup((const char *)bytes, size);
    struct cascade cascade;
    cascade_read_rules(&cascade, text, "k");
    assert(strstr(text, "CONSTRAINT `k`") || (cascade.follows_update && cascade.follows_delete));
    assert(ddl_may_change_side_effects(reader_over(bytes, size)) ||
           !strcasestr(text, "references"));
    free(text);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    (mode % MODE_COUNT == MODE_PROGRESS ? check_progress : check_statement)(bytes, size);
}
