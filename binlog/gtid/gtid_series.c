/*
 * Writes and reads a series of GTID sets. Each set has two parts. First come the sources that do
 * not simply count on, as gtid_set_encode writes them. Then for each source that the series has
 * met before, how far it counts on. A zero is followed by how many further sources do not either.
 */
#include "binlog/gtid/gtid_series.h"

#include "binlog/gtid/gtid_internal.h"
#include "common/mem.h"
#include "common/search.h"

struct source_head {
    struct source_key key;
    struct gtid last;
    uint64_t step; /* while a set is being written */
};

struct gtid_series {
    struct source_head *heads; /* sorted by key */
    size_t count, capacity;
    struct gtid_set *irregular; /* the first part of the set being read */
};

struct gtid_series *gtid_series_new(enum flavour flavour)
{
    struct gtid_series series = {.irregular = gtid_set_new(flavour)};
    return xmemdup(&series, sizeof series);
}

void gtid_series_free(struct gtid_series *series)
{
    if (!series)
        return;
    gtid_set_free(series->irregular);
    free(series->heads);
    free(series);
}

void gtid_series_restart(struct gtid_series *series)
{
    series->count = 0;
}

size_t gtid_series_source_count(const struct gtid_series *series)
{
    return series->count;
}

static bool has_lower_key(const void *head, const void *key)
{
    return memcmp(&((const struct source_head *)head)->key, key, sizeof(struct source_key)) < 0;
}

/* *at is where the source's head is, or where it belongs. It comes in as a guess. */
static bool search_head(const struct gtid_series *series, const struct source_key *key, size_t *at)
{
    const struct source_head *heads = series->heads;
    if (*at == series->count && (*at == 0 || has_lower_key(&heads[*at - 1], key)))
        return false;
    if (*at < series->count && memcmp(&heads[*at].key, key, sizeof *key) == 0)
        return true;
    *at = lower_bound(heads, series->count, sizeof *heads, key, has_lower_key);
    return *at < series->count && memcmp(&heads[*at].key, key, sizeof *key) == 0;
}

static void move_heads(struct gtid_series *series, const struct gtid_set *set)
{
    for (size_t i = 0, at = 0; i < set->count; i++, at++) {
        const struct gtid_source *source = &set->sources[i];
        if (!search_head(series, &source->key, &at)) {
            series->heads = array_grow(series->heads, &series->capacity,
                                       series->count + set->count - i, sizeof *series->heads);
            struct source_head *place = &series->heads[at];
            memmove(place + 1, place, (series->count++ - at) * sizeof *place);
        }
        struct gtid_range range;
        flavour_of(set)->get_range(source, source->count - 1, &range);
        series->heads[at] = (struct source_head){.key = source->key, .last = range.gtid};
    }
}

/* How far the source counts on from its head, or 0 if that would not describe it. */
static uint64_t step_of(const struct gtid_flavour *flavour, const struct gtid_source *source,
                        const struct gtid *head)
{
    struct gtid_range range;
    flavour->get_range(source, 0, &range);
    bool counts_on = source->count == 1 && range.gtid.server_id == head->server_id &&
                     range.first > 0 && range.first - 1 == head->number &&
                     range.gtid.number == range.highest;
    return counts_on ? range.highest - head->number : 0;
}

static void put_steps(const struct gtid_series *series, struct buf *out)
{
    for (size_t i = 0; i < series->count;) {
        uint64_t step = series->heads[i++].step;
        buf_put_varint(out, step);
        if (step)
            continue;
        size_t idle_from = i;
        while (i < series->count && !series->heads[i].step)
            i++;
        buf_put_varint(out, i - idle_from);
    }
}

void gtid_series_put(struct gtid_series *series, const struct gtid_set *set, struct buf *out)
{
    const struct gtid_flavour *flavour = flavour_of(set);
    /* It borrows its sources' items, so it is not freed as a set. */
    struct gtid_set irregular = {.flavour = set->flavour};
    for (size_t i = 0, at = 0; i < set->count; i++) {
        const struct gtid_source *source = &set->sources[i];
        if (search_head(series, &source->key, &at)) {
            struct source_head *head = &series->heads[at++];
            head->step = step_of(flavour, source, &head->last);
            if (head->step)
                continue;
        }
        irregular.sources =
            array_grow(irregular.sources, &irregular.capacity, irregular.count + 1, sizeof *source);
        irregular.sources[irregular.count++] = *source;
    }
    gtid_set_encode(&irregular, out);
    free(irregular.sources);
    put_steps(series, out);
    move_heads(series, set);
}

static bool read_steps(struct gtid_series *series, struct reader *in, struct gtid_set *set)
{
    uint64_t max_number = flavour_of(series->irregular)->max_number;
    for (size_t i = 0; i < series->count && !in->failed;) {
        struct gtid *last = &series->heads[i++].last;
        uint64_t step = read_varint(in);
        if (step == 0) {
            uint64_t idle = read_varint(in);
            if (idle > series->count - i)
                return false;
            i += idle;
            continue;
        }
        if (step > max_number - last->number)
            return false;
        last->number += step;
        if (set)
            gtid_set_add_range(set, last, last->number - step + 1);
    }
    return !in->failed;
}

bool gtid_series_read(struct gtid_series *series, struct reader *in, struct gtid_set *set)
{
    struct error ignored;
    if (set)
        gtid_set_clear(set);
    if (!gtid_set_decode(series->irregular, in, &ignored) || !read_steps(series, in, set))
        return false;
    if (set)
        gtid_set_merge(set, series->irregular);
    move_heads(series, series->irregular);
    return true;
}
