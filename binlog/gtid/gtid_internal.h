/* What the gtid*.c files share. Nothing else includes this. */
#pragma once

#include "binlog/gtid/gtid.h"

/* Names a source so that memcmp sorts it: a uuid and a padded tag, or a big-endian domain. */
struct source_key {
    uint8_t bytes[UUID_SIZE + GTID_TAG_MAX];
};

struct gtid_interval {
    uint64_t first, last;
};

struct gtid_writer {
    uint64_t lowest, last, highest;
    uint32_t server_id;
};

/* One run of numbers: a uuid and tag, or a domain. Its items are sorted, and never none. */
struct gtid_source {
    struct source_key key;
    union {
        void *items;
        struct gtid_interval *intervals; /* MySQL: no two touch */
        struct gtid_writer *writers;     /* MariaDB */
    };
    size_t count, capacity; /* a capacity of 1 is a place in one of the set's slabs */
    uint32_t newest_server; /* MariaDB */
};

struct gtid_set {
    enum flavour flavour;
    /* Sorted by key. The slots from count to capacity keep their arrays for reuse. */
    struct gtid_source *sources;
    size_t count, capacity;
    struct gtid_slab *slabs;
    size_t recent; /* where the last addition went: only a guess */
};

/* Takes ranges from outside, in any order, at O(log n) each. */
struct gtid_builder;
MUST_CHECK bool gtid_builder_add(struct gtid_builder *builder, const struct gtid *last,
                                 uint64_t first, struct error *err);

enum gtid_style { GTID_AS_POSITION, GTID_AS_STATE, GTID_AS_BRIEF };

typedef void source_merge_fn(struct gtid_source *source, const struct gtid_source *other);
typedef bool source_test_fn(const struct gtid_source *source, const struct gtid_source *other);

struct gtid_flavour {
    size_t item_size;
    uint64_t min_number, max_number;
    const char *example;
    int text_error;

    struct source_key (*key_of)(const struct gtid *gtid);
    void (*format_gtid)(const struct gtid *gtid, struct gtid_text *out);
    /* Each scan function moves *at past what it took, or to the place of the fault. */
    bool (*scan_gtid)(const char **at, struct gtid *gtid);

    void (*add)(struct gtid_source *source, const struct gtid *last, uint64_t first);
    source_merge_fn *merge, *unite;
    bool (*has)(const struct gtid_source *source, const struct gtid *gtid);
    bool (*position_has)(const struct gtid_source *source, const struct gtid *gtid);
    source_test_fn *covers, *position_covers, *equal;
    void (*put_missing)(const struct gtid_source *source, const struct gtid_source *other,
                        struct gtid_source *missing);
    void (*get_range)(const struct gtid_source *source, size_t index, struct gtid_range *range);

    bool (*parse)(const char *text, enum gtid_style style, struct gtid_builder *builder,
                  struct error *err);
    /* It may stop once the text is longer than `limit`. */
    void (*format)(const struct gtid_set *set, enum gtid_style style, size_t limit,
                   struct buf *out);
    void (*put_wire)(const struct gtid_set *set, struct buf *out);
    bool (*read_wire)(struct reader *in, struct gtid_builder *builder, struct error *err);
    void (*encode)(const struct gtid_source *source, struct buf *out);
    bool (*decode)(struct gtid_source *source, struct reader *in);
};

extern const struct gtid_flavour gtid_mariadb, gtid_mysql;
extern const struct gtid_flavour *const gtid_flavours[FLAVOUR_COUNT];

static inline const struct gtid_flavour *flavour_of(const struct gtid_set *set)
{
    return gtid_flavours[set->flavour];
}

const struct gtid_source *gtid_find_source(const struct gtid_set *set,
                                           const struct source_key *key);
/* Makes room for that many items, and returns the array. */
void *gtid_source_reserve(struct gtid_source *source, size_t count, size_t item_size);
/* Makes a place for one more item at `index`, and returns it. */
void *gtid_source_insert(struct gtid_source *source, size_t index, size_t item_size);
/*
 * Sorts an array whose first `head` items and whose other items are each sorted already. It works
 * from the end, and returns how many items at the front it did not have to touch.
 */
size_t gtid_merge_tail(void *items, size_t head, size_t count, size_t item_size,
                       int (*compare)(const void *, const void *));

/* These two pass the white space on both sides of what they take. */
bool gtid_scan_char(const char **at, char wanted);
bool gtid_scan_number(const char **at, uint64_t max, uint64_t *number);
const char *gtid_skip_space(const char *at);
/* Says where a text stops being a GTID or a set of them, and returns false. */
bool gtid_fail_text(const struct gtid_flavour *flavour, const char *text, const char *at,
                    struct error *err);
