#include "tests/unit/support/binlog_maker.h"

#define SERVER_ID 1
#define ROWS_EVENT 30
#define MYSQL_GTID_BODY_SIZE (42 + 7 + 9 + 4)
#define XID_BODY_SIZE 8

struct binlog_maker maker_new(enum flavour flavour)
{
    return (struct binlog_maker){.flavour = flavour,
                                 .has_checksums = true,
                                 .time = 1700000000,
                                 .state = gtid_set_new(flavour)};
}

void maker_free(struct binlog_maker *maker)
{
    gtid_set_free(maker->state);
    buf_free(&maker->file);
}

struct gtid maker_gtid(enum flavour flavour, uint32_t source, uint32_t server_id, uint64_t number)
{
    if (flavour == FLAVOUR_MARIADB)
        return (struct gtid){.number = number, .domain = source, .server_id = server_id};
    struct gtid gtid = {.number = number, .uuid = {0xaa}};
    save_u32(gtid.uuid + 12, source);
    return gtid;
}

static size_t begin(struct binlog_maker *maker, uint8_t type, uint32_t server_id)
{
    return event_begin(
        &maker->file,
        (struct event_draft){.type = type, .time = maker->time, .server_id = server_id});
}

static void finish(struct binlog_maker *maker, size_t begun_at, bool has_log_pos)
{
    bool has_checksum = maker->has_checksums || begun_at == BINLOG_MAGIC_SIZE;
    size_t end = maker->file.len + (has_checksum ? EVENT_CHECKSUM_SIZE : 0);
    save_u32(maker->file.data + begun_at + EVENT_LOG_POS_AT, has_log_pos ? (uint32_t)end : 0);
    event_finish(&maker->file, begun_at, has_checksum);
}

void maker_begin_file(struct binlog_maker *maker)
{
    bool is_mariadb = maker->flavour == FLAVOUR_MARIADB;
    char version[50] = "8.4.2";
    if (is_mariadb)
        memcpy(version, "10.11.0-MariaDB-log", sizeof "10.11.0-MariaDB-log");
    struct buf *file = &maker->file;
    file->len = 0;
    buf_put(file, BINLOG_MAGIC, BINLOG_MAGIC_SIZE);

    size_t at = begin(maker, EVENT_FORMAT, SERVER_ID);
    buf_put_u16(file, 4);
    buf_put(file, version, sizeof version);
    buf_put_u32(file, 0);
    buf_put_u8(file, EVENT_HEADER_SIZE);
    buf_put_zeros(file, 42); /* the lengths of each type's fixed part, which the relay ignores */
    buf_put_u8(file, maker->has_checksums);
    finish(maker, at, true);

    at = begin(maker, is_mariadb ? EVENT_GTID_LIST : EVENT_PREVIOUS_GTIDS, SERVER_ID);
    gtid_set_put_wire(maker->state, file);
    finish(maker, at, true);
    maker->header_size = file->len;
}

static void add_gtid_event(struct binlog_maker *maker, const struct gtid *gtid, size_t payload)
{
    struct buf *file = &maker->file;
    if (maker->flavour == FLAVOUR_MARIADB) {
        size_t at = begin(maker, EVENT_MARIADB_GTID, gtid->server_id);
        buf_put_u64(file, gtid->number);
        buf_put_u32(file, gtid->domain);
        buf_put_u8(file, 0x0c);
        buf_put_zeros(file, 6);
        finish(maker, at, true);
        return;
    }
    size_t frame = EVENT_HEADER_SIZE + (maker->has_checksums ? EVENT_CHECKSUM_SIZE : 0);
    size_t at = begin(maker, EVENT_MYSQL_GTID, SERVER_ID);
    buf_put_u8(file, 0);
    buf_put(file, gtid->uuid, UUID_SIZE);
    buf_put_u64(file, gtid->number);
    buf_put_u8(file, 2);
    buf_put_zeros(file, 8 + 8 + 7);
    buf_put_u8(file, 0xfe); /* the long form, so that this event's size is fixed */
    buf_put_u64(file, 3 * frame + MYSQL_GTID_BODY_SIZE + payload + XID_BODY_SIZE);
    buf_put_u32(file, 80402);
    finish(maker, at, true);
}

void maker_add_txn(struct binlog_maker *maker, struct gtid gtid, size_t payload)
{
    add_gtid_event(maker, &gtid, payload);
    size_t at = begin(maker, ROWS_EVENT, SERVER_ID);
    memset(buf_reserve(&maker->file, payload), (int)(gtid.number & 0xff), payload);
    maker->file.len += payload;
    finish(maker, at, !maker->omits_log_pos);

    at = begin(maker, EVENT_XID, SERVER_ID);
    buf_put_u64(&maker->file, gtid.number);
    finish(maker, at, true);
    gtid_set_add(maker->state, &gtid);
}

void maker_add_lone(struct binlog_maker *maker, uint8_t type, size_t payload)
{
    size_t at = begin(maker, type, SERVER_ID);
    buf_put_zeros(&maker->file, payload);
    finish(maker, at, true);
}

void maker_add_rotate(struct binlog_maker *maker, const char *next_file)
{
    size_t at = begin(maker, EVENT_ROTATE, SERVER_ID);
    buf_put_u64(&maker->file, BINLOG_MAGIC_SIZE);
    buf_put_text(&maker->file, next_file);
    finish(maker, at, true);
}
