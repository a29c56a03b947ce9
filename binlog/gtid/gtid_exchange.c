/* GTIDs in the forms that servers and people exchange: text, and the servers' binary form. */
#include "binlog/gtid/gtid_internal.h"

#include "common/mem.h"

#include <ctype.h>

/*
 * Sets from outside. Adding out of order moves memory, so ranges go into a small set, and full
 * ones are merged like the carries of a binary counter.
 */

#define BUILDER_BATCH 256
/* Far above any real history. It bounds the memory that a few bytes for each source can claim. */
#define BUILDER_MAX_SOURCES 100000

struct gtid_builder {
    struct gtid_set *batch;
    size_t batch_size;
    struct gtid_set *levels[64]; /* a higher level holds earlier ranges, and twice as many */
};

static struct gtid_set *join(struct gtid_set **earlier, struct gtid_set *later)
{
    struct gtid_set *both = *earlier;
    *earlier = NULL;
    gtid_set_merge(both, later);
    gtid_set_free(later);
    return both;
}

static bool check_size(const struct gtid_set *set, struct error *err)
{
    return set->count <= BUILDER_MAX_SOURCES ||
           fail(err, "the GTID set names more than %d sources", BUILDER_MAX_SOURCES);
}

bool gtid_builder_add(struct gtid_builder *builder, const struct gtid *last, uint64_t first,
                      struct error *err)
{
    gtid_set_add_range(builder->batch, last, first);
    if (++builder->batch_size < BUILDER_BATCH)
        return true;

    struct gtid_set *carry = builder->batch;
    builder->batch = gtid_set_new(carry->flavour);
    builder->batch_size = 0;
    size_t level = 0;
    while (builder->levels[level])
        carry = join(&builder->levels[level++], carry);
    builder->levels[level] = carry;
    return check_size(carry, err);
}

static struct gtid_set *builder_finish(struct gtid_builder *builder, bool ok, struct error *err)
{
    struct gtid_set *set = builder->batch;
    for (size_t level = 0; level < ARRAY_LEN(builder->levels); level++)
        if (builder->levels[level])
            set = join(&builder->levels[level], set);
    if (ok && check_size(set, err))
        return set;
    gtid_set_free(set);
    return NULL;
}

/* Text */

const char *gtid_skip_space(const char *at)
{
    return at + strspn(at, " \t\n\v\f\r");
}

bool gtid_scan_char(const char **at, char wanted)
{
    *at = gtid_skip_space(*at);
    if (**at != wanted)
        return false;
    *at = gtid_skip_space(*at + 1);
    return true;
}

bool gtid_scan_number(const char **at, uint64_t max, uint64_t *number)
{
    *at = gtid_skip_space(*at);
    const char *end = *at;
    for (*number = 0; isdigit((unsigned char)*end); end++) {
        unsigned digit = (unsigned)(*end - '0');
        if (*number > (max - digit) / 10)
            return false;
        *number = *number * 10 + digit;
    }
    if (end == *at)
        return false;
    *at = gtid_skip_space(end);
    return true;
}

bool gtid_fail_text(const struct gtid_flavour *flavour, const char *text, const char *at,
                    struct error *err)
{
    if (!*at)
        return fail_code(err, flavour->text_error, "the GTID text ends too early; write it like %s",
                         flavour->example);
    return fail_code(err, flavour->text_error,
                     "the GTID text is malformed at character %td, near '%.40s'; write it like %s",
                     at - text + 1, at, flavour->example);
}

struct gtid_text gtid_format(enum flavour flavour, const struct gtid *gtid)
{
    struct gtid_text text;
    gtid_flavours[flavour]->format_gtid(gtid, &text);
    return text;
}

bool gtid_parse(enum flavour flavour, const char *text, struct gtid *gtid, struct error *err)
{
    const char *at = text;
    *gtid = (struct gtid){0};
    return (gtid_flavours[flavour]->scan_gtid(&at, gtid) && !*at) ||
           gtid_fail_text(gtid_flavours[flavour], text, at, err);
}

static struct gtid_set *parse_as(enum flavour flavour, const char *text, enum gtid_style style,
                                 struct error *err)
{
    struct gtid_builder builder = {.batch = gtid_set_new(flavour)};
    bool ok = gtid_flavours[flavour]->parse(text, style, &builder, err);
    return builder_finish(&builder, ok, err);
}

struct gtid_set *gtid_set_parse(enum flavour flavour, const char *text, struct error *err)
{
    return parse_as(flavour, text, GTID_AS_POSITION, err);
}

struct gtid_set *gtid_set_parse_state(enum flavour flavour, const char *text, struct error *err)
{
    return parse_as(flavour, text, GTID_AS_STATE, err);
}

static char *format_as(const struct gtid_set *set, enum gtid_style style, size_t limit)
{
    struct buf out = {0};
    flavour_of(set)->format(set, style, limit, &out);
    return buf_take_text(&out);
}

char *gtid_set_format(const struct gtid_set *set)
{
    return format_as(set, GTID_AS_POSITION, SIZE_MAX);
}

char *gtid_set_format_state(const struct gtid_set *set)
{
    return format_as(set, GTID_AS_STATE, SIZE_MAX);
}

struct gtid_set_text gtid_set_brief(const struct gtid_set *set)
{
    struct gtid_set_text brief;
    char *text = format_as(set, GTID_AS_BRIEF, sizeof brief.text);
    text_copy(brief.text, sizeof brief.text, text);
    if (strlen(text) >= sizeof brief.text)
        memcpy(brief.text + sizeof brief.text - sizeof "...", "...", sizeof "...");
    free(text);
    return brief;
}

/* The servers' binary form */

void gtid_set_put_wire(const struct gtid_set *set, struct buf *out)
{
    flavour_of(set)->put_wire(set, out);
}

struct gtid_set *gtid_set_read_wire(enum flavour flavour, struct reader *in, struct error *err)
{
    struct gtid_builder builder = {.batch = gtid_set_new(flavour)};
    bool ok = gtid_flavours[flavour]->read_wire(in, &builder, err);
    return builder_finish(&builder, ok, err);
}

struct gtid_set *gtid_set_parse_owned(const char *text)
{
    struct buf plain = {0};
    while (*text) {
        size_t length = strcspn(text, "#");
        buf_put(&plain, text, length);
        text += length;
        text += strspn(text, "#0123456789");
    }
    struct error ignored;
    struct gtid_set *owned = gtid_set_parse(FLAVOUR_MYSQL, buf_text(&plain), &ignored);
    buf_free(&plain);
    return owned ? owned : gtid_set_new(FLAVOUR_MYSQL);
}
