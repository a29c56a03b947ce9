/* The archive's writer deletes what its manifest calls trash, but only inside the archive. */
#include "common/disk.h"
#include "common/mem.h"
#include "store/archive/archive.h"
#include "store/archive/contents.h"
#include "tests/unit/support/temp_store.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <unistd.h>

static const uint8_t uuid[UUID_SIZE] = {1};

/* Returns the path, to be freed. */
static char *make_file(const struct temp_store *data, const char *folder)
{
    struct error err;
    char *folder_path = temp_store_path(data, folder), *path = xasprintf("%s/file", folder_path);
    assert_true(disk_make_folder(folder_path, &err) && disk_replace(path, "x", 1, &err));
    free(folder_path);
    return path;
}

static void store_manifest(const struct archive_config *config, const char *const *keys)
{
    struct error err;
    struct manifest manifest = {0};
    for (; *keys; keys++)
        manifest_put(&manifest, *keys, NULL, 0, NULL);
    struct manifest_entry entry = manifest_seal(&manifest, uuid, &(struct buf){0});
    struct remote *remote = remote_new(config, &err);
    assert_non_null(remote);
    assert_int_equal(manifest_store(remote, &entry, &err), OBJECT_OK);
    remote_free(remote);
    buf_free(&entry.plain);
    manifest_free(&manifest);
}

static void trash_that_leads_out_of_the_archive_is_left_alone(void **state UNUSED)
{
    struct temp_store data;
    temp_store_create(&data);
    char *outside = make_file(&data, "outside");
    char *piece = make_file(&data, "archive/pieces/1/bin.000001");
    char *whole = make_file(&data, "archive/binlog/1");
    struct archive_config config = {.url =
                                        xasprintf(ARCHIVE_FILE_SCHEME "%s/archive", data.folder)};
    store_manifest(&config, (const char *[]){TRASH_PREFIX "binlog/../../outside/file",
                                             TRASH_PREFIX "binlog/1/file",
                                             TRASH_PREFIX "pieces/../../outside/",
                                             TRASH_PREFIX "pieces/1/bin.000001/", NULL});

    struct error err;
    struct archive *archive = archive_new(data.loop, &config, &data.lanes, &err);
    assert_non_null(archive);
    archive_start(archive, (struct archive_host){data.store, data.state, .uuid = uuid});
    while (access(whole, F_OK) == 0)
        event_base_loop(data.loop, EVLOOP_ONCE);
    archive_stop(archive, 0);
    assert_int_equal(access(piece, F_OK), -1);
    assert_int_equal(access(outside, F_OK), 0);

    lane_free(data.lanes.archive);
    temp_store_destroy(&data);
    archive_free(archive);
    free(config.url);
    free(whole);
    free(piece);
    free(outside);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trash_that_leads_out_of_the_archive_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
