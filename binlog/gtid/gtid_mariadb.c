/* MariaDB's GTIDs: a source is a domain, and its items are the servers that wrote to it. */
#include "binlog/gtid/gtid_internal.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "common/search.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#define LIST_COUNT_MASK 0x0fffffff /* the four bits above it are flags */
#define LIST_ENTRY_SIZE 16
#define EMPTY_LIST_PADDING 2

static struct source_key key_of_domain(uint32_t domain)
{
    struct source_key key = {0};
    uint32_t sortable = htobe32(domain);
    memcpy(key.bytes, &sortable, sizeof sortable);
    return key;
}

static struct source_key key_of(const struct gtid *gtid)
{
    return key_of_domain(gtid->domain);
}

static uint32_t domain_of(const struct gtid_source *source)
{
    uint32_t sortable;
    memcpy(&sortable, source->key.bytes, sizeof sortable);
    return be32toh(sortable);
}

/* The writers of a domain */

static int compare_u32(uint32_t a, uint32_t b)
{
    return (a > b) - (a < b);
}

static int compare_writers(const void *a, const void *b)
{
    return compare_u32(((const struct gtid_writer *)a)->server_id,
                       ((const struct gtid_writer *)b)->server_id);
}

static bool has_lower_id(const void *writer, const void *server_id)
{
    return ((const struct gtid_writer *)writer)->server_id < *(const uint32_t *)server_id;
}

/* Looks among the first `count` writers. *index is where the server is, or where it belongs. */
static bool search_writer(const struct gtid_source *source, size_t count, uint32_t server_id,
                          size_t *index)
{
    *index = lower_bound(source->writers, count, sizeof *source->writers, &server_id, has_lower_id);
    return *index < count && source->writers[*index].server_id == server_id;
}

static const struct gtid_writer *find_writer(const struct gtid_source *source, uint32_t server_id)
{
    size_t index;
    return search_writer(source, source->count, server_id, &index) ? &source->writers[index] : NULL;
}

static size_t newest_index(const struct gtid_source *source)
{
    size_t index = 0;
    if (source->count > 1)
        search_writer(source, source->count, source->newest_server, &index);
    assert(index < source->count);
    return index;
}

static uint64_t newest_number(const struct gtid_source *source)
{
    return source->writers[newest_index(source)].last;
}

static void insert_writer(struct gtid_source *source, size_t index, struct gtid_writer writer)
{
    *(struct gtid_writer *)gtid_source_insert(source, index, sizeof writer) = writer;
}

static void widen(struct gtid_writer *writer, const struct gtid_writer *other, bool is_later)
{
    writer->lowest = MIN(writer->lowest, other->lowest);
    writer->highest = MAX(writer->highest, other->highest);
    writer->last = is_later ? other->last : MAX(writer->last, other->last);
}

static void add(struct gtid_source *source, const struct gtid *last, uint64_t first)
{
    struct gtid_writer writer = {first, last->number, last->number, last->server_id};
    size_t index;
    if (search_writer(source, source->count, writer.server_id, &index))
        widen(&source->writers[index], &writer, true);
    else
        insert_writer(source, index, writer);
    source->newest_server = writer.server_id;
}

static void combine(struct gtid_source *source, const struct gtid_source *other, bool is_later)
{
    size_t sorted = source->count;
    for (size_t i = 0; i < other->count; i++) {
        size_t index;
        if (search_writer(source, sorted, other->writers[i].server_id, &index))
            widen(&source->writers[index], &other->writers[i], is_later);
        else
            insert_writer(source, source->count, other->writers[i]);
    }
    gtid_merge_tail(source->writers, sorted, source->count, sizeof *source->writers,
                    compare_writers);
}

static void merge(struct gtid_source *source, const struct gtid_source *later)
{
    combine(source, later, true);
    source->newest_server = later->newest_server;
}

static void unite(struct gtid_source *source, const struct gtid_source *other)
{
    if (newest_number(other) > newest_number(source))
        source->newest_server = other->newest_server;
    combine(source, other, false);
}

static bool has(const struct gtid_source *source, const struct gtid *gtid)
{
    const struct gtid_writer *writer = find_writer(source, gtid->server_id);
    return writer && writer->highest >= gtid->number;
}

static bool position_has(const struct gtid_source *source, const struct gtid *gtid)
{
    return newest_number(source) >= gtid->number;
}

/* A server reports only its last numbers, so after a step back an equal one has to be enough. */
static bool has_reached(const struct gtid_source *source, const struct gtid_writer *theirs)
{
    const struct gtid_writer *ours = find_writer(source, theirs->server_id);
    return ours && (ours->highest >= theirs->highest || ours->last == theirs->last);
}

static bool covers(const struct gtid_source *source, const struct gtid_source *other)
{
    for (size_t i = 0; i < other->count; i++)
        if (!has_reached(source, &other->writers[i]))
            return false;
    return true;
}

static bool position_covers(const struct gtid_source *source, const struct gtid_source *other)
{
    uint64_t reached = newest_number(source);
    for (size_t i = 0; i < other->count; i++)
        if (other->writers[i].highest > reached)
            return false;
    return true;
}

static bool equal(const struct gtid_source *a, const struct gtid_source *b)
{
    if (a->count != b->count || a->newest_server != b->newest_server)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->writers[i].server_id != b->writers[i].server_id ||
            a->writers[i].last != b->writers[i].last)
            return false;
    return true;
}

static void put_missing(const struct gtid_source *source, const struct gtid_source *other,
                        struct gtid_source *missing)
{
    uint64_t best = 0;
    for (size_t i = 0; i < other->count; i++) {
        const struct gtid_writer *writer = &other->writers[i];
        if (has_reached(source, writer))
            continue;
        insert_writer(missing, missing->count, *writer);
        if (writer->last >= best) {
            best = writer->last;
            missing->newest_server = writer->server_id;
        }
    }
    if (find_writer(missing, other->newest_server))
        missing->newest_server = other->newest_server;
}

static void get_range(const struct gtid_source *source, size_t index, struct gtid_range *range)
{
    const struct gtid_writer *writer = &source->writers[index];
    *range = (struct gtid_range){
        .gtid = {.number = writer->last,
                 .domain = domain_of(source),
                 .server_id = writer->server_id},
        .first = writer->lowest,
        .highest = writer->highest,
        .is_newest = writer->server_id == source->newest_server,
    };
}

static const struct gtid_source *find_domain(const struct gtid_set *set, uint32_t domain)
{
    struct source_key key = key_of_domain(domain);
    return set->flavour == FLAVOUR_MARIADB ? gtid_find_source(set, &key) : NULL;
}

bool gtid_set_find_server(const struct gtid_set *set, uint32_t domain, uint32_t server_id,
                          struct gtid_range *range)
{
    const struct gtid_source *source = find_domain(set, domain);
    size_t index;
    if (!source || !search_writer(source, source->count, server_id, &index))
        return false;
    get_range(source, index, range);
    return true;
}

bool gtid_set_find_newest(const struct gtid_set *set, uint32_t domain, struct gtid_range *range)
{
    const struct gtid_source *source = find_domain(set, domain);
    if (source)
        get_range(source, newest_index(source), range);
    return source != NULL;
}

/* The writer at a place in the order that servers list them in, which has the newest last. */
static const struct gtid_writer *listed_writer(const struct gtid_source *source, size_t place)
{
    if (source->count == 1)
        return source->writers;
    size_t newest = newest_index(source);
    return &source->writers[place == source->count - 1 ? newest : place + (place >= newest)];
}

/* Text */

static void format_gtid(const struct gtid *gtid, struct gtid_text *out)
{
    snprintf(out->text, sizeof out->text, "%" PRIu32 "-%" PRIu32 "-%" PRIu64, gtid->domain,
             gtid->server_id, gtid->number);
}

static void format(const struct gtid_set *set, enum gtid_style style, size_t limit, struct buf *out)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct gtid_source *source = &set->sources[i];
        size_t place = style == GTID_AS_POSITION ? source->count - 1 : 0;
        for (; place < source->count && out->len <= limit; place++) {
            const struct gtid_writer *writer = listed_writer(source, place);
            struct gtid gtid = {.number = writer->last,
                                .domain = domain_of(source),
                                .server_id = writer->server_id};
            buf_printf(out, "%s%s", out->len ? "," : "", gtid_format(FLAVOUR_MARIADB, &gtid).text);
        }
    }
}

static bool scan_gtid(const char **at, struct gtid *gtid)
{
    uint64_t domain, server_id;
    if (!gtid_scan_number(at, UINT32_MAX, &domain) || !gtid_scan_char(at, '-') ||
        !gtid_scan_number(at, UINT32_MAX, &server_id) || !gtid_scan_char(at, '-'))
        return false;
    *gtid = (struct gtid){.domain = (uint32_t)domain, .server_id = (uint32_t)server_id};
    return gtid_scan_number(at, UINT64_MAX, &gtid->number);
}

static int compare_domains(const void *a, const void *b)
{
    return compare_u32(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool check_distinct(uint32_t *domains, size_t count, struct error *err)
{
    if (count > 1)
        qsort(domains, count, sizeof *domains, compare_domains);
    for (size_t i = 1; i < count; i++)
        if (domains[i] == domains[i - 1])
            return fail_code(err, ERROR_MARIADB_DUPLICATE_DOMAIN,
                             "the GTID position names domain %" PRIu32
                             " twice; give one GTID for each domain",
                             domains[i]);
    return true;
}

static bool parse(const char *text, enum gtid_style style, struct gtid_builder *builder,
                  struct error *err)
{
    const char *at = gtid_skip_space(text);
    if (!*at)
        return true;

    uint32_t *domains = NULL;
    size_t count = 0, capacity = 0;
    bool ok;
    do {
        struct gtid gtid = {0};
        ok = scan_gtid(&at, &gtid) && (*at == ',' || !*at)
                 ? gtid_builder_add(builder, &gtid, gtid.number, err)
                 : gtid_fail_text(&gtid_mariadb, text, at, err);
        if (ok && style == GTID_AS_POSITION) {
            domains = array_grow(domains, &capacity, count + 1, sizeof *domains);
            domains[count++] = gtid.domain;
        }
    } while (ok && gtid_scan_char(&at, ','));
    ok = ok && check_distinct(domains, count, err);
    free(domains);
    return ok;
}

/* The body of GTID_LIST */

static void put_wire(const struct gtid_set *set, struct buf *out)
{
    size_t total = 0;
    for (size_t i = 0; i < set->count; i++)
        total += set->sources[i].count;
    buf_put_u32(out, (uint32_t)total);
    if (total == 0)
        buf_put_zeros(out, EMPTY_LIST_PADDING);

    /* A replica's start takes one list for each of its domains, so this is written in place. */
    uint8_t *at = buf_reserve(out, total * LIST_ENTRY_SIZE);
    out->len += total * LIST_ENTRY_SIZE;
    for (size_t i = 0, count = set->count; i < count; i++) {
        const struct gtid_source *source = &set->sources[i];
        uint32_t domain = domain_of(source);
        for (size_t place = 0, places = source->count; place < places; place++) {
            const struct gtid_writer *writer = listed_writer(source, place);
            save_u64(at, domain | (uint64_t)writer->server_id << 32);
            save_u64(at + 8, writer->last);
            at += LIST_ENTRY_SIZE;
        }
    }
}

static bool read_wire(struct reader *in, struct gtid_builder *builder, struct error *err)
{
    uint32_t count = read_u32(in) & LIST_COUNT_MASK;
    if (count == 0 && in->left >= EMPTY_LIST_PADDING)
        read_bytes(in, EMPTY_LIST_PADDING);
    for (uint32_t i = 0; i < count && !in->failed; i++) {
        struct gtid gtid = {.domain = read_u32(in)};
        gtid.server_id = read_u32(in);
        gtid.number = read_u64(in);
        if (!gtid_builder_add(builder, &gtid, gtid.number, err))
            return false;
    }
    return !in->failed || fail(err, "the GTID list is cut short");
}

/*
 * The relay's form: the domain, the count of writers and, if there are several, the index of the
 * newest. Then for each its server id, its lowest number, and the distances from there up to the
 * last and on to the highest.
 */

static void encode(const struct gtid_source *source, struct buf *out)
{
    buf_put_varint(out, domain_of(source));
    buf_put_varint(out, source->count);
    if (source->count > 1)
        buf_put_varint(out, newest_index(source));
    for (size_t i = 0; i < source->count; i++) {
        const struct gtid_writer *writer = &source->writers[i];
        buf_put_varint(out, writer->server_id);
        buf_put_varint(out, writer->lowest);
        buf_put_varint(out, writer->last - writer->lowest);
        buf_put_varint(out, writer->highest - writer->last);
    }
}

static bool decode(struct gtid_source *source, struct reader *in)
{
    uint64_t domain = read_varint(in);
    uint64_t count = read_varint(in);
    uint64_t newest = count > 1 ? read_varint(in) : 0;
    if (domain > UINT32_MAX || newest >= count)
        return false;
    source->key = key_of_domain((uint32_t)domain);

    for (size_t i = 0; i < count; i++) {
        uint64_t server_id = read_varint(in);
        struct gtid_writer writer = {.server_id = (uint32_t)server_id, .lowest = read_varint(in)};
        writer.last = writer.lowest + read_varint(in);
        writer.highest = writer.last + read_varint(in);
        if (in->failed || server_id > UINT32_MAX || writer.last < writer.lowest ||
            writer.highest < writer.last || (i && source->writers[i - 1].server_id >= server_id))
            return false;
        insert_writer(source, i, writer);
    }
    source->newest_server = source->writers[newest].server_id;
    return true;
}

const struct gtid_flavour gtid_mariadb = {
    .item_size = sizeof(struct gtid_writer),
    .min_number = 0,
    .max_number = UINT64_MAX,
    .example = "0-1-100 (domain, server id, number)",
    .text_error = ERROR_MARIADB_MALFORMED_GTIDS,
    .key_of = key_of,
    .format_gtid = format_gtid,
    .scan_gtid = scan_gtid,
    .add = add,
    .merge = merge,
    .unite = unite,
    .has = has,
    .position_has = position_has,
    .covers = covers,
    .position_covers = position_covers,
    .equal = equal,
    .put_missing = put_missing,
    .get_range = get_range,
    .parse = parse,
    .format = format,
    .put_wire = put_wire,
    .read_wire = read_wire,
    .encode = encode,
    .decode = decode,
};
