/* The layout of binlog events, and decoding of the few that the relay looks into. No I/O. */
#pragma once

#include "binlog/gtid/gtid.h"
#include "common/bytes.h"

#define BINLOG_MAGIC "\xfe\x62\x69\x6e"
#define BINLOG_MAGIC_SIZE 4
#define BINLOG_NAME_MAX 255

#define EVENT_HEADER_SIZE 19
#define EVENT_CHECKSUM_SIZE 4
/* The number that opens a TABLE_MAP event, and by which row events refer to it. */
#define TABLE_ID_SIZE 6
/* The servers' largest packet, and the allowance that they make for an event's header. */
#define EVENT_SIZE_MAX (GIB + MIB)
/* An event up to this size is in memory whole. Of a larger one, at least this much is. */
#define EVENT_WHOLE_MAX (72 * KIB)
/* Bounds the events that open a file, of which only the GTID set can be large. */
#define BINLOG_HEADER_MAX (16 * MIB)

enum event_field {
    EVENT_TIME_AT = 0,
    EVENT_TYPE_AT = 4,
    EVENT_SERVER_ID_AT = 5,
    EVENT_SIZE_AT = 9,
    EVENT_LOG_POS_AT = 13,
    EVENT_FLAGS_AT = 17,
    FORMAT_CREATED_AT = 71,
};

enum event_type {
    EVENT_START_V3 = 1, /* opens the files of MySQL 4.1 and older */
    EVENT_QUERY = 2,
    EVENT_STOP = 3,
    EVENT_ROTATE = 4,
    EVENT_INTVAR = 5,
    EVENT_APPEND_BLOCK = 9,
    EVENT_DELETE_FILE = 11,
    EVENT_RAND = 13,
    EVENT_USER_VAR = 14,
    EVENT_FORMAT = 15,
    EVENT_XID = 16,
    EVENT_BEGIN_LOAD_QUERY = 17,
    EVENT_EXECUTE_LOAD_QUERY = 18,
    EVENT_TABLE_MAP = 19,
    EVENT_WRITE_ROWS_V1 = 23,
    EVENT_UPDATE_ROWS_V1 = 24,
    EVENT_DELETE_ROWS_V1 = 25,
    EVENT_INCIDENT = 26,
    EVENT_HEARTBEAT = 27,
    /* MySQL's own */
    EVENT_IGNORABLE = 28,
    EVENT_ROWS_QUERY = 29,
    EVENT_WRITE_ROWS = 30,
    EVENT_UPDATE_ROWS = 31,
    EVENT_DELETE_ROWS = 32,
    EVENT_MYSQL_GTID = 33,
    EVENT_ANONYMOUS_GTID = 34,
    EVENT_PREVIOUS_GTIDS = 35,
    EVENT_TRANSACTION_CONTEXT = 36,
    EVENT_VIEW_CHANGE = 37,
    EVENT_XA_PREPARE = 38, /* MariaDB writes it too */
    EVENT_PARTIAL_UPDATE_ROWS = 39,
    EVENT_TRANSACTION_PAYLOAD = 40,
    EVENT_HEARTBEAT_V2 = 41,
    EVENT_TAGGED_GTID = 42,
    /* MariaDB's own */
    EVENT_ANNOTATE_ROWS = 160,
    EVENT_BINLOG_CHECKPOINT = 161,
    EVENT_MARIADB_GTID = 162,
    EVENT_GTID_LIST = 163,
    EVENT_START_ENCRYPTION = 164,
    EVENT_QUERY_COMPRESSED = 165,
    EVENT_WRITE_ROWS_COMPRESSED_V1 = 166,
    EVENT_UPDATE_ROWS_COMPRESSED_V1 = 167,
    EVENT_DELETE_ROWS_COMPRESSED_V1 = 168,
    EVENT_WRITE_ROWS_COMPRESSED = 169,
    EVENT_UPDATE_ROWS_COMPRESSED = 170,
    EVENT_DELETE_ROWS_COMPRESSED = 171,
    EVENT_ROWS_FRAGMENT = 172, /* a piece of a row event that is too large for a packet; 12.3 */
};

enum event_flag {
    EVENT_FLAG_IN_USE = 0x01,
    EVENT_FLAG_SUPPRESS_USE = 0x08,
    EVENT_FLAG_ARTIFICIAL = 0x20,
    EVENT_FLAG_SKIP_REPLICATION = 0x8000,
};

/*
 * An event in someone else's buffer. `held` counts the bytes that are in memory, and is below
 * `size` only for an event larger than EVENT_WHOLE_MAX.
 */
struct binlog_event {
    const uint8_t *bytes;
    uint32_t size, held;
    bool has_checksum;
};

static inline bool event_is_query(uint8_t type)
{
    return type == EVENT_QUERY || type == EVENT_QUERY_COMPRESSED ||
           type == EVENT_EXECUTE_LOAD_QUERY;
}

static inline bool event_may_name_tables(uint8_t type)
{
    return type == EVENT_TABLE_MAP || type == EVENT_TRANSACTION_PAYLOAD || event_is_query(type);
}

static inline uint32_t event_time(const uint8_t *header)
{
    return load_u32(header + EVENT_TIME_AT);
}

static inline uint8_t event_type(const uint8_t *header)
{
    return header[EVENT_TYPE_AT];
}

static inline uint32_t event_server_id(const uint8_t *header)
{
    return load_u32(header + EVENT_SERVER_ID_AT);
}

static inline uint32_t event_size(const uint8_t *header)
{
    return load_u32(header + EVENT_SIZE_AT);
}

/* The offset after the event. It wraps at 4 GiB and may be 0, so the relay only checks it. */
static inline uint32_t event_log_pos(const uint8_t *header)
{
    return load_u32(header + EVENT_LOG_POS_AT);
}

static inline uint16_t event_flags(const uint8_t *header)
{
    return load_u16(header + EVENT_FLAGS_AT);
}

static inline bool event_size_is_valid(uint32_t size, bool has_checksum)
{
    return size >= EVENT_HEADER_SIZE + (has_checksum ? EVENT_CHECKSUM_SIZE : 0U) &&
           size <= EVENT_SIZE_MAX;
}

/* Whether the header agrees that the event ends at this offset of its file. */
static inline bool event_ends_at(const uint8_t *header, uint64_t end)
{
    return event_log_pos(header) == (uint32_t)end || event_log_pos(header) == 0;
}

/* Whether an event of this type opens a transaction. */
static inline bool event_is_gtid(uint8_t type)
{
    return type == EVENT_MARIADB_GTID || type == EVENT_MYSQL_GTID || type == EVENT_TAGGED_GTID ||
           type == EVENT_ANONYMOUS_GTID;
}

/* The bytes of the body that are in memory, without the checksum. */
struct reader event_body(const struct binlog_event *event);
/* For a whole event that ends in a checksum. */
bool event_checksum_matches(const uint8_t *bytes, size_t size);
void event_set_checksum(uint8_t *bytes, size_t size);

/* What a GTID event says of the transaction that it opens. */
struct txn_opening {
    struct gtid gtid;
    bool is_anonymous;
    bool is_standalone;               /* MariaDB: one statement, with no COMMIT */
    bool is_ddl;                      /* MariaDB */
    uint32_t length_at, length_width; /* where the event has that length */
    uint64_t length; /* of the whole transaction, this event included; 0 before MySQL 8.0.2 */
};
MUST_CHECK bool event_read_gtid(const struct binlog_event *event, struct txn_opening *opening,
                                struct error *err);
/* Makes a GTID event state a shorter length, in the same bytes. The checksum is then wrong. */
void event_shorten_txn(uint8_t *bytes, const struct txn_opening *opening, uint64_t length);
/* The id of the connection that has made the transaction, which MariaDB logs from 11.5 on; or 0. */
uint32_t event_read_gtid_thread(const struct binlog_event *event);
/*
 * Whether a GTID event is of the same source as an earlier one, and `distance` numbers after it.
 * It reads 44 bytes of each, and may say no when it cannot tell cheaply.
 */
static inline bool event_gtid_follows(const uint8_t *event, const uint8_t *earlier,
                                      uint64_t distance)
{
    const uint8_t *body = event + EVENT_HEADER_SIZE, *earlier_body = earlier + EVENT_HEADER_SIZE;
    if (event_type(event) != event_type(earlier))
        return false;
    if (event_type(event) == EVENT_MARIADB_GTID)
        return load_u64(body) == load_u64(earlier_body) + distance &&
               load_u32(body + 8) == load_u32(earlier_body + 8) &&
               event_server_id(event) == event_server_id(earlier);
    return event_type(event) == EVENT_MYSQL_GTID &&
           memcmp(body + 1, earlier_body + 1, UUID_SIZE) == 0 &&
           load_u64(body + 1 + UUID_SIZE) == load_u64(earlier_body + 1 + UUID_SIZE) + distance;
}

/* The part of a QUERY event's text that is in memory. */
MUST_CHECK bool event_read_query(const struct binlog_event *event, struct reader *text);
/* False for an event that is no QUERY. */
bool event_query_is(const struct binlog_event *event, const char *text);
bool event_query_begins_with(const struct binlog_event *event, const char *text);
/* The names point into the event. */
MUST_CHECK bool event_read_table_map(const struct binlog_event *event, struct reader *database,
                                     struct reader *table);
/* Whether events of this type change rows of a table that an earlier TABLE_MAP event has named. */
bool event_has_rows(uint8_t type);
MUST_CHECK bool event_read_rotate(const struct binlog_event *event, char name[BINLOG_NAME_MAX + 1],
                                  uint64_t *offset, struct error *err);

/* The checksum of an event that comes in pieces. Feed it all the event's bytes, in order. */
struct event_checker {
    uint32_t left; /* starts as the event's size */
    uint32_t crc;
};
void event_checker_feed(struct event_checker *checker, const uint8_t *bytes, size_t size);
/* Once `left` is 0. */
bool event_checker_matches(const struct event_checker *checker);

/* The CRC32 of any bytes that are followed by their own CRC32. */
#define CRC32_RESIDUE 0x2144df1cU

/* Builds an event that no file holds: begin, append the body to `out`, then finish. */
struct event_draft {
    uint8_t type;
    uint32_t time, server_id, log_pos;
    uint16_t flags;
};
size_t event_begin(struct buf *out, struct event_draft draft);
void event_finish(struct buf *out, size_t begun_at, bool with_checksum);

/* What the events that open a file say: its format description, up to its opening GTID set. */
struct binlog_header {
    enum flavour flavour;
    char version[51];
    bool has_checksums;
    bool was_encrypted; /* on the primary; the mirror is plaintext */
    /* MySQL 5.5, 5.6 without GTIDs, or MariaDB 5.5. `opening` is then empty, and means nothing. */
    bool predates_gtids;
    uint32_t server_id, time;
    bool follows_restart; /* `created` is set, which makes a replica drop its temporary tables */
    uint32_t format_size; /* of the format description, which lies at offset 4 */
    uint64_t end;         /* the offset after the opening set */
    struct gtid_set *opening; /* the caller's to free */
};

enum parse_status { PARSE_OK, PARSE_NEED_MORE, PARSE_MALFORMED };

/* Parses and verifies the first bytes of a file, magic included. More may follow the header. */
MUST_CHECK enum parse_status binlog_header_parse(const uint8_t *bytes, size_t size,
                                                 struct binlog_header *header, struct error *err);

/* Whether the name is "<base>.<number>", and safe as a file's name. */
MUST_CHECK bool binlog_name_parse(const char *name, uint32_t *number);
/* The name of the file that a server begins after this one. False if there can be none. */
MUST_CHECK bool binlog_name_after(const char *name, char next[BINLOG_NAME_MAX + 1]);
