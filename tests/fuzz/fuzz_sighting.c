/* The saved sighting of a replica. Whatever is read can be written, and reads as the same again. */
#include "proxy/health/sighting.h"
#include "tests/fuzz/support/fuzz.h"

void fuzz_prepare(void)
{
    struct sighting sighting = {7, true, 1000, 2000, gtid_set_new(FLAVOUR_MARIADB)};
    gtid_set_add(sighting.position, &(struct gtid){.number = 5, .server_id = 1});
    struct buf record = {0};
    sighting_encode(&sighting, &record);
    fuzz_seed(0, record.data, record.len);
    buf_free(&record);
    gtid_set_free(sighting.position);
}

/* Empty if the record is refused. */
static struct buf rewrite(const uint8_t *bytes, size_t size)
{
    struct sighting sighting;
    struct error err;
    struct buf record = {0};
    if (sighting_decode(&sighting, reader_over(bytes, size), &err))
        sighting_encode(&sighting, &record);
    gtid_set_free(sighting.position);
    return record;
}

void fuzz_one(uint8_t mode UNUSED, const uint8_t *bytes, size_t size)
{
    struct buf once = rewrite(bytes, size), twice = rewrite(once.data, once.len);
    assert(once.len == twice.len && (!once.len || memcmp(once.data, twice.data, once.len) == 0));
    buf_free(&twice);
    buf_free(&once);
}
