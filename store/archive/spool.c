/* Keeps compressed frames in an unnamed file, which a crash takes with it. */
#include "store/archive/spool.h"

#include "common/disk.h"
#include "common/mem.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

struct spooled_frame {
    uint64_t offset;
    uint32_t size; /* 0 if the frame is not there */
    uint32_t crc;  /* of its plain and its compressed bytes, either of which could have changed */
};

struct spool {
    atomic_int owners;
    char *folder;
    /* Only the one filler changes these two, and `fd` only before it lists the first frame. */
    int fd;
    uint64_t size;

    pthread_mutex_t lock; /* of the list */
    struct spooled_frame *frames;
    size_t count, capacity;
};

struct spool *spool_new(const char *folder)
{
    struct spool *spool = xmalloc(sizeof *spool);
    *spool = (struct spool){.owners = 1, .folder = xstrdup(folder), .fd = -1};
    pthread_mutex_init(&spool->lock, NULL);
    return spool;
}

struct spool *spool_share(struct spool *spool)
{
    if (spool)
        spool->owners++;
    return spool;
}

void spool_release(struct spool *spool)
{
    if (!spool || --spool->owners)
        return;
    if (spool->fd >= 0)
        close(spool->fd);
    pthread_mutex_destroy(&spool->lock);
    free(spool->frames);
    free(spool->folder);
    free(spool);
}

static uint32_t crc_of(const uint8_t *plain, const uint8_t *compressed, size_t size)
{
    return libdeflate_crc32(libdeflate_crc32(0, plain, PACKED_FRAME_SIZE), compressed, size);
}

static void keep(void *arg, uint64_t number, const uint8_t *plain, const uint8_t *compressed,
                 size_t size)
{
    struct spool *spool = arg;
    struct error ignored;
    if (spool->fd < 0)
        spool->fd = open(spool->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (spool->fd < 0 || !disk_write(spool->fd, "", compressed, size, spool->size, &ignored))
        return;
    struct spooled_frame frame = {spool->size, (uint32_t)size, crc_of(plain, compressed, size)};
    spool->size += size;
    pthread_mutex_lock(&spool->lock);
    spool->frames = array_grow(spool->frames, &spool->capacity, number + 1, sizeof frame);
    while (spool->count <= number)
        spool->frames[spool->count++] = (struct spooled_frame){0};
    spool->frames[number] = frame;
    pthread_mutex_unlock(&spool->lock);
}

static size_t recall(void *arg, uint64_t number, const uint8_t *plain, uint8_t *compressed)
{
    struct spool *spool = arg;
    pthread_mutex_lock(&spool->lock);
    struct spooled_frame frame =
        number < spool->count ? spool->frames[number] : (struct spooled_frame){0};
    pthread_mutex_unlock(&spool->lock);
    struct error ignored;
    size_t got;
    bool is_right =
        frame.size &&
        disk_read(spool->fd, "", compressed, frame.size, frame.offset, &got, &ignored) &&
        got == frame.size && crc_of(plain, compressed, got) == frame.crc;
    return is_right ? frame.size : 0;
}

struct frame_cache spool_filler(struct spool *spool)
{
    return (struct frame_cache){.keep = spool ? keep : NULL, .arg = spool};
}

struct frame_cache spool_source(struct spool *spool)
{
    return (struct frame_cache){.recall = spool ? recall : NULL, .arg = spool};
}
