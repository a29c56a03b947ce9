/* MySQL's GTIDs: a source is a uuid with or without a tag, and its items are intervals. */
#include "binlog/gtid/gtid_internal.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "common/search.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define ERROR_MYSQL_MALFORMED_ENCODING 1773

#define TAGGED_FORMAT 1 /* in the first and the last byte of a set's count word */
/* Up to this many intervals are merged one by one, which leaves the others where they are. */
#define FEW_INTERVALS 16

static struct source_key key_of(const struct gtid *gtid)
{
    struct source_key key = {0};
    memcpy(key.bytes, gtid->uuid, UUID_SIZE);
    if (gtid->tag[0])
        memcpy(key.bytes + UUID_SIZE, gtid->tag, strnlen(gtid->tag, GTID_TAG_MAX));
    return key;
}

/* It has no NUL if it is as long as a tag can be. */
static const char *tag_of(const struct gtid_source *source)
{
    return (const char *)source->key.bytes + UUID_SIZE;
}

/* Intervals. No number is above GTID_MYSQL_MAX_NUMBER, so `last + 1` is safe. */

static bool ends_below(const void *interval, const void *number)
{
    return ((const struct gtid_interval *)interval)->last < *(const uint64_t *)number;
}

/* The index of the first interval that ends at or after the number. Mostly that is the last. */
static size_t search_interval(const struct gtid_source *source, uint64_t number)
{
    size_t count = source->count;
    if (count && source->intervals[count - 1].first <= number)
        return source->intervals[count - 1].last < number ? count : count - 1;
    return lower_bound(source->intervals, count, sizeof *source->intervals, &number, ends_below);
}

static void insert_interval(struct gtid_source *source, size_t index, struct gtid_interval interval)
{
    *(struct gtid_interval *)gtid_source_insert(source, index, sizeof interval) = interval;
}

static void add_interval(struct gtid_source *source, struct gtid_interval added)
{
    size_t start = search_interval(source, added.first - 1), end = start;
    while (end < source->count && source->intervals[end].first <= added.last + 1)
        end++;
    if (end == start) {
        insert_interval(source, start, added);
        return;
    }
    struct gtid_interval *joined = &source->intervals[start];
    joined->first = MIN(joined->first, added.first);
    joined->last = MAX(source->intervals[end - 1].last, added.last);
    if (end > start + 1) {
        memmove(joined + 1, source->intervals + end, (source->count - end) * sizeof *joined);
        source->count -= end - start - 1;
    }
}

static void add(struct gtid_source *source, const struct gtid *last, uint64_t first)
{
    add_interval(source, (struct gtid_interval){first, last->number});
}

static int compare_intervals(const void *a, const void *b)
{
    const struct gtid_interval *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

static void merge(struct gtid_source *source, const struct gtid_source *other)
{
    if (other->count <= FEW_INTERVALS) {
        for (size_t i = 0; i < other->count; i++)
            add_interval(source, other->intervals[i]);
        return;
    }
    size_t total = source->count + other->count;
    struct gtid_interval *all = gtid_source_reserve(source, total, sizeof *all);
    memcpy(all + source->count, other->intervals, other->count * sizeof *all);
    size_t kept = gtid_merge_tail(all, source->count, total, sizeof *all, compare_intervals);
    for (size_t i = kept; i < total; i++) {
        if (kept && all[i].first <= all[kept - 1].last + 1)
            all[kept - 1].last = MAX(all[kept - 1].last, all[i].last);
        else
            all[kept++] = all[i];
    }
    source->intervals = all;
    source->count = kept;
}

static bool has_interval(const struct gtid_source *source, struct gtid_interval wanted)
{
    size_t index = search_interval(source, wanted.last);
    return index < source->count && source->intervals[index].first <= wanted.first;
}

static bool has(const struct gtid_source *source, const struct gtid *gtid)
{
    return has_interval(source, (struct gtid_interval){gtid->number, gtid->number});
}

bool gtid_set_has_any(const struct gtid_set *set, const struct gtid *last, uint64_t first)
{
    struct source_key key = key_of(last);
    const struct gtid_source *source =
        set->flavour == FLAVOUR_MYSQL ? gtid_find_source(set, &key) : NULL;
    if (!source)
        return false;
    size_t index = search_interval(source, first);
    return index < source->count && source->intervals[index].first <= last->number;
}

static bool covers(const struct gtid_source *source, const struct gtid_source *other)
{
    /* The newest numbers are the likeliest to be missing. */
    for (size_t i = other->count; i-- > 0;)
        if (!has_interval(source, other->intervals[i]))
            return false;
    return true;
}

static bool equal(const struct gtid_source *a, const struct gtid_source *b)
{
    return a->count == b->count &&
           memcmp(a->intervals, b->intervals, a->count * sizeof *a->intervals) == 0;
}

static void put_missing(const struct gtid_source *source, const struct gtid_source *other,
                        struct gtid_source *missing)
{
    for (size_t i = 0; i < other->count; i++) {
        struct gtid_interval rest = other->intervals[i];
        for (size_t j = search_interval(source, rest.first);
             j < source->count && source->intervals[j].first <= rest.last; j++) {
            struct gtid_interval held = source->intervals[j];
            if (held.first > rest.first)
                insert_interval(missing, missing->count,
                                (struct gtid_interval){rest.first, held.first - 1});
            rest.first = held.last + 1;
        }
        if (rest.first <= rest.last)
            insert_interval(missing, missing->count, rest);
    }
}

static void get_range(const struct gtid_source *source, size_t index, struct gtid_range *range)
{
    struct gtid_interval interval = source->intervals[index];
    *range = (struct gtid_range){
        .gtid.number = interval.last, .first = interval.first, .highest = interval.last};
    memcpy(range->gtid.uuid, source->key.bytes, UUID_SIZE);
    memcpy(range->gtid.tag, tag_of(source), GTID_TAG_MAX);
}

/* Text */

static bool has_dash_before(size_t byte)
{
    return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

struct uuid_text uuid_format(const uint8_t uuid[UUID_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    struct uuid_text out = {0};
    char *at = out.text;
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (has_dash_before(i))
            *at++ = '-';
        *at++ = digits[uuid[i] >> 4];
        *at++ = digits[uuid[i] & 0xf];
    }
    return out;
}

static bool scan_uuid(const char **at, uint8_t uuid[UUID_SIZE])
{
    const char *next = *at;
    for (size_t i = 0; i < UUID_SIZE; i++, next += 2) {
        if (has_dash_before(i) && *next++ != '-')
            return false;
        if (!isxdigit((unsigned char)next[0]) || !isxdigit((unsigned char)next[1]))
            return false;
        uuid[i] = (uint8_t)strtoul((char[]){next[0], next[1], '\0'}, NULL, 16);
    }
    *at = next;
    return true;
}

bool uuid_parse(const char *text, uint8_t uuid[UUID_SIZE])
{
    return scan_uuid(&text, uuid) && !*text;
}

/* Takes a tag of letters, digits and underscores, in lower case as the server keeps it. */
static bool scan_tag(const char **at, char tag[GTID_TAG_MAX + 1])
{
    size_t length = 0;
    while (isalnum((unsigned char)(*at)[length]) || (*at)[length] == '_')
        length++;
    if (length == 0 || length > GTID_TAG_MAX || isdigit((unsigned char)**at))
        return false;
    memset(tag, 0, GTID_TAG_MAX + 1);
    for (size_t i = 0; i < length; i++)
        tag[i] = (char)tolower((unsigned char)*(*at)++);
    return true;
}

static bool scan_number(const char **at, uint64_t least, uint64_t *number)
{
    const char *end = *at;
    if (!gtid_scan_number(&end, GTID_MYSQL_MAX_NUMBER, number) || *number < least)
        return false;
    *at = end;
    return true;
}

static bool scan_gtid(const char **at, struct gtid *gtid)
{
    *at = gtid_skip_space(*at);
    return scan_uuid(at, gtid->uuid) && gtid_scan_char(at, ':') &&
           (!scan_tag(at, gtid->tag) || gtid_scan_char(at, ':')) &&
           scan_number(at, 1, &gtid->number);
}

static bool scan_interval(const char **at, uint64_t *first, uint64_t *last)
{
    if (!scan_number(at, 1, first))
        return false;
    *last = *first;
    return !gtid_scan_char(at, '-') || scan_number(at, *first, last);
}

static bool parse(const char *text, UNUSED enum gtid_style style, struct gtid_builder *builder,
                  struct error *err)
{
    for (const char *at = gtid_skip_space(text); *at;) {
        if (gtid_scan_char(&at, ','))
            continue;
        struct gtid last = {0};
        if (!scan_uuid(&at, last.uuid))
            return gtid_fail_text(&gtid_mysql, text, at, err);
        while (gtid_scan_char(&at, ':')) {
            uint64_t first;
            if (scan_tag(&at, last.tag))
                continue;
            if (!scan_interval(&at, &first, &last.number))
                return gtid_fail_text(&gtid_mysql, text, at, err);
            if (!gtid_builder_add(builder, &last, first, err))
                return false;
        }
        if (*at && *at != ',')
            return gtid_fail_text(&gtid_mysql, text, at, err);
    }
    return true;
}

static void format_gtid(const struct gtid *gtid, struct gtid_text *out)
{
    snprintf(out->text, sizeof out->text, "%s:%s%s%" PRIu64, uuid_format(gtid->uuid).text,
             gtid->tag, gtid->tag[0] ? ":" : "", gtid->number);
}

static void format(const struct gtid_set *set, enum gtid_style style, size_t limit, struct buf *out)
{
    for (size_t i = 0; i < set->count && out->len <= limit; i++) {
        const struct gtid_source *source = &set->sources[i];
        if (i == 0 || memcmp(source[-1].key.bytes, source->key.bytes, UUID_SIZE) != 0) {
            if (i > 0)
                buf_put_text(out, style == GTID_AS_BRIEF ? "," : ",\n");
            buf_put_text(out, uuid_format(source->key.bytes).text);
        }
        if (*tag_of(source))
            buf_printf(out, ":%.*s", GTID_TAG_MAX, tag_of(source));
        for (size_t j = 0; j < source->count && out->len <= limit; j++) {
            struct gtid_interval interval = source->intervals[j];
            buf_printf(out, ":%" PRIu64, interval.first);
            if (interval.last > interval.first)
                buf_printf(out, "-%" PRIu64, interval.last);
        }
    }
}

/* The body of PREVIOUS_GTIDS. Older servers cannot read the tagged form, so only tags get it. */

static void put_name(const struct gtid_source *source, bool with_tag, struct buf *out)
{
    buf_put(out, source->key.bytes, UUID_SIZE);
    if (with_tag) {
        size_t length = strnlen(tag_of(source), GTID_TAG_MAX);
        buf_put_varint(out, length);
        buf_put(out, tag_of(source), length);
    }
}

bool gtid_read_tag(struct reader *in, struct gtid *gtid)
{
    char given[GTID_TAG_MAX + 1] = "";
    uint64_t length = read_varint(in);
    const uint8_t *bytes = read_bytes(in, length);
    if (!bytes || length > GTID_TAG_MAX)
        return false;
    memcpy(given, bytes, length);
    memset(gtid->tag, 0, sizeof gtid->tag);
    const char *at = given;
    return length == 0 || (scan_tag(&at, gtid->tag) && at == given + length);
}

static bool read_name(struct reader *in, bool with_tag, struct gtid *gtid)
{
    const uint8_t *uuid = read_bytes(in, UUID_SIZE);
    if (!uuid)
        return false;
    *gtid = (struct gtid){0};
    memcpy(gtid->uuid, uuid, UUID_SIZE);
    return !with_tag || gtid_read_tag(in, gtid);
}

static void put_wire(const struct gtid_set *set, struct buf *out)
{
    bool is_tagged = false;
    for (size_t i = 0; i < set->count; i++)
        is_tagged |= *tag_of(&set->sources[i]) != '\0';
    uint64_t count = set->count;
    buf_put_u64(out,
                is_tagged ? TAGGED_FORMAT | count << 8 | (uint64_t)TAGGED_FORMAT << 56 : count);

    for (size_t i = 0; i < set->count; i++) {
        const struct gtid_source *source = &set->sources[i];
        put_name(source, is_tagged, out);
        buf_put_u64(out, source->count);
        for (size_t j = 0; j < source->count; j++) {
            buf_put_u64(out, source->intervals[j].first);
            buf_put_u64(out, source->intervals[j].last + 1);
        }
    }
}

static bool fail_wire(const char *fault, struct error *err)
{
    return fail_code(err, ERROR_MYSQL_MALFORMED_ENCODING, "the encoded GTID set %s", fault);
}

static bool read_wire(struct reader *in, struct gtid_builder *builder, struct error *err)
{
    uint64_t count = read_u64(in);
    bool is_tagged = count >> 56 == TAGGED_FORMAT;
    if (is_tagged)
        count = count << 8 >> 16;

    for (; count > 0 && !in->failed; count--) {
        struct gtid last;
        if (!read_name(in, is_tagged, &last))
            return fail_wire(in->failed ? "is cut short" : "has a malformed tag", err);
        for (uint64_t intervals = read_u64(in); intervals > 0; intervals--) {
            uint64_t first = read_u64(in);
            last.number = read_u64(in) - 1;
            if (in->failed)
                break;
            if (first == 0 || first > last.number || last.number > GTID_MYSQL_MAX_NUMBER)
                return fail_wire("has an impossible interval", err);
            if (!gtid_builder_add(builder, &last, first, err))
                return false;
        }
    }
    return !in->failed || fail_wire("is cut short", err);
}

/*
 * The relay's form: uuid, tag and the count of intervals. Then for each the distance from the
 * least number that it could start at, and from its first number to its last.
 */

static void encode(const struct gtid_source *source, struct buf *out)
{
    put_name(source, true, out);
    buf_put_varint(out, source->count);
    uint64_t least = 1;
    for (size_t i = 0; i < source->count; i++) {
        struct gtid_interval interval = source->intervals[i];
        buf_put_varint(out, interval.first - least);
        buf_put_varint(out, interval.last - interval.first);
        least = interval.last + 2;
    }
}

static bool decode(struct gtid_source *source, struct reader *in)
{
    struct gtid name;
    if (!read_name(in, true, &name))
        return false;
    source->key = key_of(&name);

    uint64_t least = 1;
    for (uint64_t count = read_varint(in); count > 0; count--) {
        struct gtid_interval interval = {.first = least + read_varint(in)};
        interval.last = interval.first + read_varint(in);
        if (in->failed || interval.first < least || interval.last < interval.first ||
            interval.last > GTID_MYSQL_MAX_NUMBER)
            return false;
        insert_interval(source, source->count, interval);
        least = interval.last + 2;
    }
    return true;
}

const struct gtid_flavour gtid_mysql = {
    .item_size = sizeof(struct gtid_interval),
    .min_number = 1,
    .max_number = GTID_MYSQL_MAX_NUMBER,
    .example = "3e11fa47-71ca-11e1-9e33-c80aa9429562:23",
    .text_error = ERROR_MYSQL_MALFORMED_GTIDS,
    .key_of = key_of,
    .format_gtid = format_gtid,
    .scan_gtid = scan_gtid,
    .add = add,
    .merge = merge,
    .unite = merge,
    .has = has,
    .position_has = has,
    .covers = covers,
    .position_covers = covers,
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
