/*
 * Pins an expected replica while it is away. A connected one needs no pin, as its stream keeps its
 * files. The pin is an ordinary one, and is made once for each absence, so DELETE PIN ends it.
 */
#include "proxy/health/private.h"

#include "common/clock.h"
#include "common/mem.h"
#include "proxy/stream/stream.h"
#include "store/upkeep/retention_pins.h"

#include <stdio.h>
#include <zlib.h>

#define KEY_PREFIX "replica/"
/* A replica that is shutting down stops answering before its stream ends. */
#define REPORT_LIFETIME_MS 60000

/* The saved sightings */

struct sighting_key {
    char text[sizeof KEY_PREFIX + sizeof(struct address_text)];
};

static struct sighting_key key_of(const struct replica *replica)
{
    struct sighting_key key;
    snprintf(key.text, sizeof key.text, KEY_PREFIX "%s",
             address_format(&replica->key.address).text);
    return key;
}

static bool load_sighting(void *health, const char *name, struct reader value)
{
    struct replica_key key = {0};
    struct sighting sighting;
    struct error err;
    name += strlen(KEY_PREFIX);
    if (!address_parse(name, 0, &key.address, &err) || !sighting_decode(&sighting, value, &err)) {
        log_warning("replica %s counts as never seen: %s", name, err.message);
        return true;
    }
    struct replica *replica = members_add(health, &key);
    gtid_set_free(replica->sighting.position);
    replica->sighting = sighting;
    replica->is_saved = true;
    return true;
}

void absence_load(struct health *health)
{
    state_scan(health->host.state, KEY_PREFIX, load_sighting, health);
}

static void put_sighting(struct state_batch *batch, const struct replica *replica)
{
    struct buf value = {0};
    sighting_encode(&replica->sighting, &value);
    state_put(batch, key_of(replica).text, value.data, value.len);
    buf_free(&value);
}

static void save_or_forget(struct replica *replica)
{
    struct state_batch *batch = state_batch_new();
    if (replica->is_expected)
        put_sighting(batch, replica);
    else
        state_delete(batch, key_of(replica).text);
    replica->is_saved = replica->is_expected;
    state_commit(replica->health->host.state, batch, NULL, NULL);
}

void absence_save_all(struct health *health)
{
    struct state_batch *batch = NULL;
    for (size_t i = 0; i < health->count; i++) {
        const struct replica *replica = health->replicas[i];
        if (!replica->is_saved || !replica->stream)
            continue;
        batch = batch ? batch : state_batch_new();
        put_sighting(batch, replica);
    }
    if (batch)
        state_commit(health->host.state, batch, NULL, NULL);
    health->saved_at_ms = steady_ms();
}

/* A dump by file and position has no GTIDs, but has passed all that precedes its file. */
static const struct gtid_set *passed_by(const struct store *store, const struct stream *stream)
{
    struct log_position next = stream_next_position(stream);
    if (stream_gtids(stream) || !next.timeline)
        return stream_gtids(stream);
    const struct binlog_file *file = store_file_from(store, next);
    return file && !file->has_bad_header ? file->header.opening : NULL;
}

/* What it has applied is the safer position: a replica that restarts fetches the rest again. */
void absence_note_stream(struct replica *replica)
{
    struct sighting *sighting = &replica->sighting;
    sighting->has_connected = true;
    sighting->seen_at_ms = wall_ms();
    if (replica->answered_at_ms && steady_ms() - replica->answered_at_ms < REPORT_LIFETIME_MS)
        return;
    const struct gtid_set *passed = passed_by(replica->health->host.store, replica->stream);
    if (passed) {
        gtid_set_free(sighting->position);
        sighting->position = gtid_set_copy(passed);
    }
}

/* The pin */

struct pin_name {
    char text[PIN_NAME_MAX + 1];
};

static struct pin_name pin_name_of(const struct replica *replica)
{
    struct address_text address = address_format(&replica->key.address);
    struct pin_name name;
    if (snprintf(name.text, sizeof name.text, "replica %s", address.text) > PIN_NAME_MAX)
        snprintf(name.text, sizeof name.text, "replica %.47s~%08lx", address.text,
                 crc32_z(0, (const uint8_t *)address.text, strlen(address.text)) & UINT32_MAX);
    return name;
}

/* If its position is not known, or lies before the oldest file, the pin keeps all that is left. */
static char *position_to_pin(const struct replica *replica)
{
    const struct gtid_set *seen = replica->sighting.position;
    struct gtid_set *position = store_purged(replica->health->host.store);
    if (seen && gtid_set_flavour(seen) == gtid_set_flavour(position))
        gtid_set_unite(position, seen);
    char *text = gtid_set_format(position);
    gtid_set_free(position);
    return text;
}

static void move_pin(struct replica *replica, int64_t until_ms)
{
    struct pins *pins = replica->health->host.pins;
    struct pin_name name = pin_name_of(replica);
    struct error err;
    if (!pins_delete(pins, name.text, NULL, NULL, &err))
        log_debug("%s", err.message);
    replica->sighting.pinned_until_ms = until_ms;
    int64_t lifetime_ms = until_ms - wall_ms();
    if (lifetime_ms <= 0)
        return;
    char *position = position_to_pin(replica);
    if (pins_create(pins, name.text, position, (uint64_t)lifetime_ms, NULL, NULL, &err))
        log_info("pin '%s' keeps the files of that replica while it is away, until %s UTC",
                 name.text, utc_format(until_ms / 1000).text);
    else
        log_warning("cannot pin %s, which is away: %s", name.text, err.message);
    free(position);
}

void absence_update(struct replica *replica)
{
    const struct health_host *host = &replica->health->host;
    struct sighting *sighting = &replica->sighting;
    if (!store_current(host->store) || !(replica->is_expected || replica->is_saved))
        return;
    if (!sighting->seen_at_ms)
        sighting->seen_at_ms = wall_ms();
    bool is_away = replica->is_expected && !replica->stream && !replica_is_primary(replica);
    int64_t until_ms =
        is_away ? sighting->seen_at_ms + (int64_t)(*host->config)->replicas.pin_for_ms : 0;
    bool has_moved = until_ms != sighting->pinned_until_ms;
    if (has_moved)
        move_pin(replica, until_ms);
    if (has_moved || replica->is_saved != replica->is_expected)
        save_or_forget(replica);
}
