/*
 * GTIDs and sets of them, for both flavours behind one interface, with no I/O.
 *
 * A MySQL set holds intervals of numbers for each uuid and tag. A MariaDB set is a binlog state:
 * for each domain and server the number seen last and the highest one seen (numbers can go
 * backwards), and for each domain which server wrote last. What a stretch of log adds is a set
 * too, so merging the stretches in order gives the state at their end.
 */
#pragma once

#include "common/buf.h"
#include "common/error.h"
#include "common/flavour.h"
#include "common/reader.h"

#define UUID_SIZE 16
#define GTID_TAG_MAX 32
/* MySQL's numbers run from 1 to this. Adding another one to a set changes nothing. */
#define GTID_MYSQL_MAX_NUMBER ((uint64_t)INT64_MAX - 1)

/* The fields of the other flavour, and the tag's unused bytes, are zero. */
struct gtid {
    uint64_t number;
    uint32_t domain, server_id; /* MariaDB */
    uint8_t uuid[UUID_SIZE];    /* MySQL */
    char tag[GTID_TAG_MAX + 1];
};

struct gtid_text {
    char text[96];
};
struct gtid_text gtid_format(enum flavour flavour, const struct gtid *gtid);
MUST_CHECK bool gtid_parse(enum flavour flavour, const char *text, struct gtid *gtid,
                           struct error *err);
bool gtid_equal(const struct gtid *a, const struct gtid *b);
/* Reads a tag with a varint length in front. False if no server would have written it. */
MUST_CHECK bool gtid_read_tag(struct reader *in, struct gtid *gtid);

/* Whether `next` is of the same source, and one higher. */
static inline bool gtid_is_next(const struct gtid *gtid, const struct gtid *next)
{
    return next->number == gtid->number + 1 && next->domain == gtid->domain &&
           next->server_id == gtid->server_id && memcmp(next->uuid, gtid->uuid, UUID_SIZE) == 0 &&
           next->tag[0] == gtid->tag[0] && (!next->tag[0] || strcmp(next->tag, gtid->tag) == 0);
}

struct uuid_text {
    char text[37];
};
struct uuid_text uuid_format(const uint8_t uuid[UUID_SIZE]);
MUST_CHECK bool uuid_parse(const char *text, uint8_t uuid[UUID_SIZE]);

struct gtid_set;

MUST_CHECK struct gtid_set *gtid_set_new(enum flavour flavour);
MUST_CHECK struct gtid_set *gtid_set_copy(const struct gtid_set *set);
void gtid_set_free(struct gtid_set *set); /* NULL is fine */
void gtid_set_clear(struct gtid_set *set);
enum flavour gtid_set_flavour(const struct gtid_set *set);
bool gtid_set_is_empty(const struct gtid_set *set);

/* Records the GTID as the newest. Constant time when it follows the one added before. */
void gtid_set_add(struct gtid_set *set, const struct gtid *gtid);
/* The same for every number from `first` up to that of `last`. */
void gtid_set_add_range(struct gtid_set *set, const struct gtid *last, uint64_t first);
/* As if every GTID of `later` were added, in its order. */
void gtid_set_merge(struct gtid_set *set, const struct gtid_set *later);
/* The union of two histories in no known order. On MariaDB the higher number counts as newer. */
void gtid_set_unite(struct gtid_set *set, const struct gtid_set *other);

/* On MariaDB: the same domain and server have reached that number. */
bool gtid_set_has(const struct gtid_set *set, const struct gtid *gtid);
/*
 * Whether `set` has every GTID of `other`, by that rule. For two whole states. A MariaDB entry
 * with the same last number counts too, since a server does not report how high it once was.
 */
bool gtid_set_covers(const struct gtid_set *set, const struct gtid_set *other);
/* What `other` has and `set` lacks, by that rule. On MariaDB: the entries that are ahead. */
MUST_CHECK struct gtid_set *gtid_set_missing(const struct gtid_set *set,
                                             const struct gtid_set *other);
/*
 * Whether a server at `position` has passed this GTID, or all of that set. A MariaDB position
 * names one GTID per domain, so there only the domain's number counts, whichever server wrote it.
 * On MySQL these are gtid_set_has and gtid_set_covers.
 */
bool gtid_position_has(const struct gtid_set *position, const struct gtid *gtid);
bool gtid_position_covers(const struct gtid_set *position, const struct gtid_set *other);
/* Whether both would be written the same at the start of a binlog file. */
bool gtid_set_equal(const struct gtid_set *a, const struct gtid_set *b);

/* One MySQL interval, or one MariaDB domain and server. */
struct gtid_range {
    struct gtid gtid; /* MySQL: the interval's last. MariaDB: the one seen last. */
    uint64_t first;   /* MySQL: the interval's first number. MariaDB: the lowest one seen. */
    uint64_t highest;
    bool is_newest; /* MariaDB: this server wrote last in its domain */
};
/* Zero it, then call gtid_set_next until false. Sorted by uuid and tag, or domain and server. */
struct gtid_cursor {
    size_t source, range;
};
bool gtid_set_next(const struct gtid_set *set, struct gtid_cursor *cursor,
                   struct gtid_range *range);
/* MySQL only: whether the set has any number from `first` up to that of `last`. */
bool gtid_set_has_any(const struct gtid_set *set, const struct gtid *last, uint64_t first);
/* MariaDB only. False if the set has no such entry. */
bool gtid_set_find_server(const struct gtid_set *set, uint32_t domain, uint32_t server_id,
                          struct gtid_range *range);
bool gtid_set_find_newest(const struct gtid_set *set, uint32_t domain, struct gtid_range *range);

/*
 * Text as the servers take it. A MariaDB position names each domain once (error codes 1941 and
 * 1943); a state, such as @@gtid_binlog_state, may name one for each server, the newest last.
 */
MUST_CHECK struct gtid_set *gtid_set_parse(enum flavour flavour, const char *text,
                                           struct error *err);
MUST_CHECK struct gtid_set *gtid_set_parse_state(enum flavour flavour, const char *text,
                                                 struct error *err);
/* MySQL's gtid_owned, which reads "uuid:5#12:7#13". Any other text gives the empty set. */
MUST_CHECK struct gtid_set *gtid_set_parse_owned(const char *text);
/* As @@gtid_executed or @@gtid_binlog_pos, and as @@gtid_binlog_state. The caller frees it. */
MUST_CHECK char *gtid_set_format(const struct gtid_set *set);
MUST_CHECK char *gtid_set_format_state(const struct gtid_set *set);
/* The state on one line, cut with "..." if it is long: for messages. */
struct gtid_set_text {
    char text[320];
};
struct gtid_set_text gtid_set_brief(const struct gtid_set *set);

/* The servers' binary form: the body of PREVIOUS_GTIDS or GTID_LIST, and a dump request's set. */
void gtid_set_put_wire(const struct gtid_set *set, struct buf *out);
MUST_CHECK struct gtid_set *gtid_set_read_wire(enum flavour flavour, struct reader *in,
                                               struct error *err);
/* The relay's own compact form, which keeps everything. It does not hold the flavour. */
void gtid_set_encode(const struct gtid_set *set, struct buf *out);
/* Replaces the content of `set`, reusing its memory. */
MUST_CHECK bool gtid_set_decode(struct gtid_set *set, struct reader *in, struct error *err);
