/* Keeps GTID sets as sorted lists of sources. Each flavour's file handles a source's items. */
#include "binlog/gtid/gtid_internal.h"

#include "common/bytes.h"
#include "common/mem.h"

#include <assert.h>

const struct gtid_flavour *const gtid_flavours[FLAVOUR_COUNT] = {
    [FLAVOUR_MARIADB] = &gtid_mariadb,
    [FLAVOUR_MYSQL] = &gtid_mysql,
};

bool gtid_equal(const struct gtid *a, const struct gtid *b)
{
    return a->number == b->number && a->domain == b->domain && a->server_id == b->server_id &&
           memcmp(a->uuid, b->uuid, UUID_SIZE) == 0 && strcmp(a->tag, b->tag) == 0;
}

/* Sorted arrays */

/* Most sources never have a second item, so the first ones are allocated together. */
struct gtid_slab {
    struct gtid_slab *next;
    uint64_t items[];
};

void *gtid_source_reserve(struct gtid_source *source, size_t count, size_t item_size)
{
    if (count <= source->capacity)
        return source->items;
    void *own = source->capacity == 1 ? xmemdup(source->items, item_size) : source->items;
    source->items = array_grow(own, &source->capacity, count, item_size);
    return source->items;
}

void *gtid_source_insert(struct gtid_source *source, size_t index, size_t item_size)
{
    char *place =
        (char *)gtid_source_reserve(source, source->count + 1, item_size) + index * item_size;
    if (index < source->count)
        memmove(place + item_size, place, (source->count - index) * item_size);
    source->count++;
    return place;
}

size_t gtid_merge_tail(void *items, size_t head, size_t count, size_t item_size,
                       int (*compare)(const void *, const void *))
{
    char *base = items;
    size_t left = count - head;
    if (!head || !left || compare(base + (head - 1) * item_size, base + head * item_size) <= 0)
        return head;

    char *tail = xmemdup(base + head * item_size, left * item_size);
    while (left) {
        const char *from = tail + (left - 1) * item_size;
        if (head && compare(base + (head - 1) * item_size, from) > 0)
            from = base + --head * item_size;
        else
            left--;
        memcpy(base + (head + left) * item_size, from, item_size);
    }
    free(tail);
    return head;
}

/* Sources */

/* As memcmp. Nearly all keys differ within two words, and a call would cost more than those. */
static inline int compare_keys(const struct source_key *a, const struct source_key *b)
{
    for (size_t at = 0; at < sizeof a->bytes; at += sizeof(uint64_t)) {
        uint64_t ours = load_u64(a->bytes + at), theirs = load_u64(b->bytes + at);
        if (ours != theirs)
            return __builtin_bswap64(ours) < __builtin_bswap64(theirs) ? -1 : 1;
    }
    return 0;
}

static int compare_sources(const void *a, const void *b)
{
    return compare_keys(&((const struct gtid_source *)a)->key,
                        &((const struct gtid_source *)b)->key);
}

/* Looks among the first `count` sources. *index is where the key is, or where it belongs. */
static bool search_source(const struct gtid_set *set, size_t count, const struct source_key *key,
                          size_t *index)
{
    size_t low = 0, high = count;
    while (low < high) {
        *index = low + (high - low) / 2;
        int order = compare_keys(&set->sources[*index].key, key);
        if (order == 0)
            return true;
        if (order < 0)
            low = *index + 1;
        else
            high = *index;
    }
    *index = low;
    return false;
}

const struct gtid_source *gtid_find_source(const struct gtid_set *set, const struct source_key *key)
{
    size_t index;
    return search_source(set, set->count, key, &index) ? &set->sources[index] : NULL;
}

/* The same with a guess in *index, since keys mostly come in order. */
static bool search_from(const struct gtid_set *set, size_t count, const struct source_key *key,
                        size_t *index)
{
    int order = *index < count ? compare_keys(&set->sources[*index].key, key) : 1;
    bool is_last = *index == count && count && compare_keys(&set->sources[count - 1].key, key) < 0;
    return order == 0 || (!is_last && search_source(set, count, key, index));
}

static void reserve_slots(struct gtid_set *set, size_t count)
{
    if (count <= set->capacity)
        return;
    size_t used = set->capacity, item_size = flavour_of(set)->item_size;
    set->sources = array_grow(set->sources, &set->capacity, count, sizeof *set->sources);
    struct gtid_slab *slab = xmalloc(sizeof *slab + (set->capacity - used) * item_size);
    slab->next = set->slabs;
    set->slabs = slab;
    for (size_t i = used; i < set->capacity; i++)
        set->sources[i] = (struct gtid_source){
            .items = (char *)slab->items + (i - used) * item_size, .capacity = 1};
}

/* The empty slot behind the last source. It joins the set when the caller counts it. */
static struct gtid_source *spare_source(struct gtid_set *set, const struct source_key *key)
{
    reserve_slots(set, set->count + 1);
    struct gtid_source *source = &set->sources[set->count];
    source->key = *key;
    source->count = 0;
    return source;
}

static void append_copy(struct gtid_set *set, const struct gtid_source *original)
{
    size_t item_size = flavour_of(set)->item_size;
    struct gtid_source *copy = spare_source(set, &original->key);
    memcpy(gtid_source_reserve(copy, original->count, item_size), original->items,
           original->count * item_size);
    copy->count = original->count;
    copy->newest_server = original->newest_server;
    set->count++;
}

/* Sets */

struct gtid_set *gtid_set_new(enum flavour flavour)
{
    struct gtid_set *set = xcalloc(1, sizeof *set);
    set->flavour = flavour;
    return set;
}

struct gtid_set *gtid_set_copy(const struct gtid_set *set)
{
    struct gtid_set *copy = gtid_set_new(set->flavour);
    reserve_slots(copy, set->count);
    for (size_t i = 0; i < set->count; i++)
        append_copy(copy, &set->sources[i]);
    return copy;
}

void gtid_set_free(struct gtid_set *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->capacity; i++) {
        if (set->sources[i].capacity > 1)
            free(set->sources[i].items);
    }
    for (struct gtid_slab *slab = set->slabs, *next; slab; slab = next) {
        next = slab->next;
        free(slab);
    }
    free(set->sources);
    free(set);
}

void gtid_set_clear(struct gtid_set *set)
{
    set->count = 0;
}

enum flavour gtid_set_flavour(const struct gtid_set *set)
{
    return set->flavour;
}

bool gtid_set_is_empty(const struct gtid_set *set)
{
    return set->count == 0;
}

void gtid_set_add_range(struct gtid_set *set, const struct gtid *last, uint64_t first)
{
    const struct gtid_flavour *flavour = flavour_of(set);
    if (unlikely(first < flavour->min_number || last->number > flavour->max_number))
        return;
    assert(first <= last->number);

    struct source_key key = flavour->key_of(last);
    bool is_recent =
        set->recent < set->count && compare_keys(&set->sources[set->recent].key, &key) == 0;
    set->recent += !is_recent;
    if (!is_recent && !search_from(set, set->count, &key, &set->recent)) {
        struct gtid_source fresh = *spare_source(set, &key);
        struct gtid_source *place = &set->sources[set->recent];
        memmove(place + 1, place, (set->count++ - set->recent) * sizeof *place);
        *place = fresh;
    }
    flavour->add(&set->sources[set->recent], last, first);
}

void gtid_set_add(struct gtid_set *set, const struct gtid *gtid)
{
    gtid_set_add_range(set, gtid, gtid->number);
}

static void combine(struct gtid_set *set, const struct gtid_set *other, source_merge_fn *merge)
{
    assert(set->flavour == other->flavour);
    if (set == other)
        return;
    size_t sorted = set->count, next = 0;
    for (size_t i = 0; i < other->count; i++) {
        if (search_from(set, sorted, &other->sources[i].key, &next))
            merge(&set->sources[next++], &other->sources[i]);
        else
            append_copy(set, &other->sources[i]);
    }
    gtid_merge_tail(set->sources, sorted, set->count, sizeof *set->sources, compare_sources);
}

void gtid_set_merge(struct gtid_set *set, const struct gtid_set *later)
{
    combine(set, later, flavour_of(set)->merge);
}

void gtid_set_unite(struct gtid_set *set, const struct gtid_set *other)
{
    combine(set, other, flavour_of(set)->unite);
}

static const struct gtid_source *source_of(const struct gtid_set *set, const struct gtid *gtid)
{
    struct source_key key = flavour_of(set)->key_of(gtid);
    return gtid_find_source(set, &key);
}

bool gtid_set_has(const struct gtid_set *set, const struct gtid *gtid)
{
    const struct gtid_source *source = source_of(set, gtid);
    return source && flavour_of(set)->has(source, gtid);
}

bool gtid_position_has(const struct gtid_set *position, const struct gtid *gtid)
{
    const struct gtid_source *source = source_of(position, gtid);
    return source && flavour_of(position)->position_has(source, gtid);
}

static bool holds_for_each(const struct gtid_set *set, const struct gtid_set *other,
                           source_test_fn *test)
{
    assert(set->flavour == other->flavour);
    for (size_t i = 0, next = 0; i < other->count; i++) {
        if (!search_from(set, set->count, &other->sources[i].key, &next) ||
            !test(&set->sources[next++], &other->sources[i]))
            return false;
    }
    return true;
}

bool gtid_set_covers(const struct gtid_set *set, const struct gtid_set *other)
{
    return holds_for_each(set, other, flavour_of(set)->covers);
}

bool gtid_position_covers(const struct gtid_set *position, const struct gtid_set *other)
{
    return holds_for_each(position, other, flavour_of(position)->position_covers);
}

bool gtid_set_equal(const struct gtid_set *a, const struct gtid_set *b)
{
    return a->flavour == b->flavour && a->count == b->count &&
           holds_for_each(a, b, flavour_of(a)->equal);
}

struct gtid_set *gtid_set_missing(const struct gtid_set *set, const struct gtid_set *other)
{
    assert(set->flavour == other->flavour);
    struct gtid_set *missing = gtid_set_new(set->flavour);
    for (size_t i = 0; i < other->count; i++) {
        const struct gtid_source *theirs = &other->sources[i];
        const struct gtid_source *ours = gtid_find_source(set, &theirs->key);
        if (!ours) {
            append_copy(missing, theirs);
            continue;
        }
        struct gtid_source *lacking = spare_source(missing, &theirs->key);
        flavour_of(set)->put_missing(ours, theirs, lacking);
        missing->count += lacking->count > 0;
    }
    return missing;
}

bool gtid_set_next(const struct gtid_set *set, struct gtid_cursor *cursor, struct gtid_range *range)
{
    if (cursor->source >= set->count)
        return false;
    const struct gtid_source *source = &set->sources[cursor->source];
    flavour_of(set)->get_range(source, cursor->range, range);
    if (++cursor->range == source->count)
        *cursor = (struct gtid_cursor){.source = cursor->source + 1};
    return true;
}

/* The relay's own binary form */

void gtid_set_encode(const struct gtid_set *set, struct buf *out)
{
    buf_put_varint(out, set->count);
    for (size_t i = 0; i < set->count; i++)
        flavour_of(set)->encode(&set->sources[i], out);
}

bool gtid_set_decode(struct gtid_set *set, struct reader *in, struct error *err)
{
    gtid_set_clear(set);
    uint64_t count = read_varint(in);
    reserve_slots(set, MIN(count, in->left));
    while (!in->failed && set->count < count) {
        struct gtid_source *source = spare_source(set, &(struct source_key){0});
        if (!flavour_of(set)->decode(source, in) || source->count == 0 ||
            (set->count && compare_sources(source - 1, source) >= 0))
            break;
        set->count++;
    }
    if (!in->failed && set->count == count)
        return true;
    gtid_set_clear(set);
    return fail(err, "a stored GTID set is damaged");
}
