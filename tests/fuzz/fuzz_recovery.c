/* A store whose newest file has any bytes behind its header: it keeps just the whole transactions.
 */
#include "common/disk.h"
#include "common/mem.h"
#include "index/log_reader.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/sample_log.h"
#include "tests/unit/support/temp_store.h"

void fuzz_prepare(void)
{
    setenv("TMPDIR", "/dev/shm", 0); /* every run syncs */
    for (uint8_t mode = 0; mode < SAMPLE_MODES; mode++) {
        struct binlog_maker maker = sample_log(mode);
        fuzz_seed(mode, maker.file.data + maker.header_size, maker.file.len - maker.header_size);
        maker_free(&maker);
    }
}

static uint64_t last_boundary(const struct binlog_maker *maker)
{
    struct error err;
    struct log_reader reader = log_reader_at(fuzz_file(maker->file.data, maker->file.len), "input",
                                             maker->has_checksums, maker->header_size, UINT64_MAX);
    for (struct txn txn; log_read_txn(&reader, &txn, &err) == LOG_OK;)
        continue;
    uint64_t boundary = reader.offset;
    log_reader_free(&reader);
    return boundary;
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    struct temp_store data;
    struct binlog_maker maker = sample_log(mode);
    temp_store_create(&data);
    temp_store_begin(&data, &maker, "bin.000001", NULL);
    char *path = xstrdup(store_newest_file(data.store)->path);
    temp_store_close(&data);

    struct error err;
    maker.file.len = maker.header_size;
    buf_put(&maker.file, bytes, size);
    bool ok = disk_replace(path, maker.file.data, maker.file.len, &err);
    assert(ok);
    temp_store_open(&data);
    assert(store_written(data.store).offset == last_boundary(&maker));

    free(path);
    maker_free(&maker);
    temp_store_destroy(&data);
}
