/* Names and describes each type of event, in the words of the servers' SHOW BINLOG EVENTS. */
#include "binlog/event_text.h"

#include "binlog/event_layout.h"
#include "common/mem.h"

#include <inttypes.h>

struct description {
    const struct binlog_event *event;
    struct reader body;
    struct buf text;
};

static void put_text(struct description *it, uint64_t size)
{
    const uint8_t *bytes = read_bytes(&it->body, size);
    for (size_t at = 0; bytes && at < size; at++) {
        size_t run = strnlen((const char *)bytes + at, size - at);
        buf_put(&it->text, bytes + at, run);
        at += run;
        if (at < size)
            buf_put_text(&it->text, "\\0");
    }
}

static void put_rest(struct description *it)
{
    put_text(it, it->body.left);
    if (it->event->held < it->event->size)
        buf_put_text(&it->text, "...");
}

static void put_name(struct description *it, uint64_t size)
{
    buf_put_u8(&it->text, '`');
    for (; size > 0 && !it->body.failed; size--) {
        if (it->body.left > 0 && *it->body.at == '`')
            buf_put_u8(&it->text, '`');
        put_text(it, 1);
    }
    buf_put_u8(&it->text, '`');
}

static void put_hex(struct description *it, uint64_t size)
{
    const uint8_t *bytes = read_bytes(&it->body, size);
    buf_put_text(&it->text, "X'");
    for (size_t i = 0; bytes && i < size; i++)
        buf_printf(&it->text, "%02x", bytes[i]);
    buf_put_u8(&it->text, '\'');
}

static void put_xa_id(struct description *it, size_t length_width)
{
    uint32_t format = read_u32(&it->body);
    uint64_t global_size = read_uint(&it->body, length_width);
    uint64_t branch_size = read_uint(&it->body, length_width);
    put_hex(it, global_size);
    buf_put_u8(&it->text, ',');
    put_hex(it, branch_size);
    buf_printf(&it->text, ",%" PRIu32, format);
}

/* MySQL notes the xid of an atomic DDL among a query's status variables. */
static bool find_ddl_xid(struct reader status, uint64_t *xid)
{
    if (!query_find_status(&status, STATUS_DDL_XID))
        return false;
    *xid = read_u64(&status);
    return !status.failed;
}

static void describe_query(struct description *it)
{
    read_bytes(&it->body, 8); /* thread and duration */
    uint8_t database_size = read_u8(&it->body);
    read_u16(&it->body); /* error */
    uint16_t status_size = read_u16(&it->body);
    const uint8_t *status = read_bytes(&it->body, status_size);

    if (database_size > 0 && !(event_flags(it->event->bytes) & EVENT_FLAG_SUPPRESS_USE)) {
        buf_put_text(&it->text, "use ");
        put_name(it, database_size);
        buf_put_text(&it->text, "; ");
        database_size = 0;
    }
    read_bytes(&it->body, database_size + 1U);
    put_rest(it);
    uint64_t xid;
    if (status && find_ddl_xid(reader_over(status, status_size), &xid))
        buf_printf(&it->text, " /* xid=%" PRIu64 " */", xid);
}

static void describe_rotate(struct description *it)
{
    uint64_t offset = read_u64(&it->body);
    put_rest(it);
    buf_printf(&it->text, ";pos=%" PRIu64, offset);
}

static void describe_intvar(struct description *it)
{
    const char *name = read_u8(&it->body) == 1 ? "LAST_INSERT_ID" : "INSERT_ID";
    buf_printf(&it->text, "%s=%" PRIu64, name, read_u64(&it->body));
}

static void describe_rand(struct description *it)
{
    buf_printf(&it->text, "rand_seed1=%" PRIu64, read_u64(&it->body));
    buf_printf(&it->text, ",rand_seed2=%" PRIu64, read_u64(&it->body));
}

/* A string comes without its collation, and a decimal as its packed bytes. */
static void describe_user_variable(struct description *it)
{
    enum { REAL = 1, INTEGER = 2 };
    buf_put_u8(&it->text, '@');
    put_name(it, read_u32(&it->body));
    buf_put_u8(&it->text, '=');
    if (read_u8(&it->body)) {
        buf_put_text(&it->text, "NULL");
        return;
    }
    uint8_t type = read_u8(&it->body);
    read_u32(&it->body); /* collation */
    uint32_t size = read_u32(&it->body);
    if (type != REAL && type != INTEGER) {
        put_hex(it, MIN(size, it->body.left));
        return;
    }
    uint64_t bits = read_u64(&it->body);
    double real;
    memcpy(&real, &bits, sizeof real);
    if (type == REAL)
        buf_printf(&it->text, "%.15g", real);
    else if (it->body.left > 0 && read_u8(&it->body))
        buf_printf(&it->text, "%" PRIu64, bits);
    else
        buf_printf(&it->text, "%" PRId64, (int64_t)bits);
}

static void describe_format(struct description *it)
{
    unsigned format = read_u16(&it->body);
    const uint8_t *version = read_bytes(&it->body, SERVER_VERSION_SIZE);
    if (version)
        buf_printf(&it->text, "Server ver: %.*s, Binlog ver: %u", SERVER_VERSION_SIZE, version,
                   format);
}

static void describe_xid(struct description *it)
{
    buf_printf(&it->text, "COMMIT /* xid=%" PRIu64 " */", read_u64(&it->body));
}

static uint16_t put_table_id(struct description *it)
{
    buf_printf(&it->text, "table_id: %" PRIu64, read_uint(&it->body, TABLE_ID_SIZE));
    return read_u16(&it->body); /* the flags */
}

static void describe_table_map(struct description *it)
{
    put_table_id(it);
    buf_put_text(&it->text, " (");
    put_text(it, read_u8(&it->body));
    read_u8(&it->body);
    buf_put_u8(&it->text, '.');
    put_text(it, read_u8(&it->body));
    buf_put_u8(&it->text, ')');
}

static void describe_rows(struct description *it)
{
    if (put_table_id(it) & 1)
        buf_put_text(&it->text, " flags: STMT_END_F");
}

static void describe_fragment(struct description *it)
{
    uint32_t count = read_u32(&it->body), number = read_u32(&it->body);
    buf_printf(&it->text, "Fragment %" PRIu32 " of %" PRIu32, number, count);
}

static void describe_incident(struct description *it)
{
    buf_printf(&it->text, "#%u (LOST_EVENTS)", read_u16(&it->body));
}

static void describe_rows_query(struct description *it)
{
    read_u8(&it->body); /* a length too short to be of use */
    buf_put_text(&it->text, "# ");
    put_rest(it);
}

static void describe_mysql_gtid(struct description *it)
{
    struct txn_opening opening;
    struct error ignored;
    if (event_read_gtid(it->event, &opening, &ignored))
        buf_printf(&it->text, "SET @@SESSION.GTID_NEXT= '%s'",
                   opening.is_anonymous ? "ANONYMOUS"
                                        : gtid_format(FLAVOUR_MYSQL, &opening.gtid).text);
}

static void put_gtid_set(struct description *it, enum flavour flavour)
{
    struct error ignored;
    struct gtid_set *set = gtid_set_read_wire(flavour, &it->body, &ignored);
    if (!set) {
        it->body.failed = true;
        return;
    }
    char *text = gtid_set_format_state(set);
    buf_put_text(&it->text, text);
    free(text);
    gtid_set_free(set);
}

static void describe_previous_gtids(struct description *it)
{
    put_gtid_set(it, FLAVOUR_MYSQL);
}

static void describe_xa_prepare(struct description *it)
{
    bool is_one_phase = read_u8(&it->body);
    buf_put_text(&it->text, is_one_phase ? "XA COMMIT " : "XA PREPARE ");
    put_xa_id(it, 4);
    buf_put_text(&it->text, is_one_phase ? " ONE PHASE" : "");
}

static void describe_payload(struct description *it)
{
    enum { END = 0, COMPRESSION = 2, FULL_SIZE = 3, ZSTD = 0 };
    for (uint64_t field; (field = read_lenenc(&it->body)) != END;) {
        read_lenenc(&it->body); /* the value's length */
        uint64_t value = read_lenenc(&it->body);
        if (field == COMPRESSION)
            buf_printf(&it->text, "compression='%s'", value == ZSTD ? "ZSTD" : "NONE");
        else if (field == FULL_SIZE)
            buf_printf(&it->text, ", decompressed_size=%" PRIu64 " bytes", value);
    }
}

static void describe_checkpoint(struct description *it)
{
    put_text(it, read_u32(&it->body));
}

static void describe_mariadb_gtid(struct description *it)
{
    struct gtid gtid = {.server_id = event_server_id(it->event->bytes)};
    gtid.number = read_u64(&it->body);
    gtid.domain = read_u32(&it->body);
    uint8_t flags = read_u8(&it->body);
    uint64_t commit_id = flags & MARIADB_GTID_HAS_COMMIT_ID ? read_u64(&it->body) : 0;
    if (flags & MARIADB_GTID_XA_START) {
        buf_put_text(&it->text, "XA START ");
        put_xa_id(it, 1);
        buf_put_u8(&it->text, ' ');
    } else if (!(flags & MARIADB_GTID_STANDALONE)) {
        buf_put_text(&it->text, "BEGIN ");
    }
    buf_printf(&it->text, "GTID %s", gtid_format(FLAVOUR_MARIADB, &gtid).text);
    if (flags & MARIADB_GTID_HAS_COMMIT_ID)
        buf_printf(&it->text, " cid=%" PRIu64, commit_id);
}

static void describe_gtid_list(struct description *it)
{
    buf_put_u8(&it->text, '[');
    put_gtid_set(it, FLAVOUR_MARIADB);
    buf_put_u8(&it->text, ']');
}

static const struct {
    const char *name;
    void (*describe)(struct description *it);
} types[UINT8_MAX + 1] = {
    [EVENT_QUERY] = {"Query", describe_query},
    [EVENT_STOP] = {"Stop", NULL},
    [EVENT_ROTATE] = {"Rotate", describe_rotate},
    [EVENT_INTVAR] = {"Intvar", describe_intvar},
    [EVENT_APPEND_BLOCK] = {"Append_block", NULL},
    [EVENT_DELETE_FILE] = {"Delete_file", NULL},
    [EVENT_RAND] = {"RAND", describe_rand},
    [EVENT_USER_VAR] = {"User var", describe_user_variable},
    [EVENT_FORMAT] = {"Format_desc", describe_format},
    [EVENT_XID] = {"Xid", describe_xid},
    [EVENT_BEGIN_LOAD_QUERY] = {"Begin_load_query", NULL},
    [EVENT_EXECUTE_LOAD_QUERY] = {"Execute_load_query", NULL},
    [EVENT_TABLE_MAP] = {"Table_map", describe_table_map},
    [EVENT_WRITE_ROWS_V1] = {"Write_rows_v1", describe_rows},
    [EVENT_UPDATE_ROWS_V1] = {"Update_rows_v1", describe_rows},
    [EVENT_DELETE_ROWS_V1] = {"Delete_rows_v1", describe_rows},
    [EVENT_INCIDENT] = {"Incident", describe_incident},
    [EVENT_IGNORABLE] = {"Ignorable", NULL},
    [EVENT_ROWS_QUERY] = {"Rows_query", describe_rows_query},
    [EVENT_WRITE_ROWS] = {"Write_rows", describe_rows},
    [EVENT_UPDATE_ROWS] = {"Update_rows", describe_rows},
    [EVENT_DELETE_ROWS] = {"Delete_rows", describe_rows},
    [EVENT_MYSQL_GTID] = {"Gtid", describe_mysql_gtid},
    [EVENT_ANONYMOUS_GTID] = {"Anonymous_Gtid", describe_mysql_gtid},
    [EVENT_PREVIOUS_GTIDS] = {"Previous_gtids", describe_previous_gtids},
    [EVENT_TRANSACTION_CONTEXT] = {"Transaction_context", NULL},
    [EVENT_VIEW_CHANGE] = {"View_change", NULL},
    [EVENT_XA_PREPARE] = {"XA_prepare", describe_xa_prepare},
    [EVENT_PARTIAL_UPDATE_ROWS] = {"Update_rows_partial", describe_rows},
    [EVENT_TRANSACTION_PAYLOAD] = {"Transaction_payload", describe_payload},
    [EVENT_TAGGED_GTID] = {"Gtid_tagged_log_event", describe_mysql_gtid},
    [EVENT_ANNOTATE_ROWS] = {"Annotate_rows", put_rest},
    [EVENT_BINLOG_CHECKPOINT] = {"Binlog_checkpoint", describe_checkpoint},
    [EVENT_MARIADB_GTID] = {"Gtid", describe_mariadb_gtid},
    [EVENT_GTID_LIST] = {"Gtid_list", describe_gtid_list},
    [EVENT_START_ENCRYPTION] = {"Start_encryption", NULL},
    [EVENT_QUERY_COMPRESSED] = {"Query_compressed", NULL},
    [EVENT_WRITE_ROWS_COMPRESSED_V1] = {"Write_rows_compressed_v1", describe_rows},
    [EVENT_UPDATE_ROWS_COMPRESSED_V1] = {"Update_rows_compressed_v1", describe_rows},
    [EVENT_DELETE_ROWS_COMPRESSED_V1] = {"Delete_rows_compressed_v1", describe_rows},
    [EVENT_WRITE_ROWS_COMPRESSED] = {"Write_rows_compressed", describe_rows},
    [EVENT_UPDATE_ROWS_COMPRESSED] = {"Update_rows_compressed", describe_rows},
    [EVENT_DELETE_ROWS_COMPRESSED] = {"Delete_rows_compressed", describe_rows},
    [EVENT_ROWS_FRAGMENT] = {"Partial_rows", describe_fragment},
};

const char *event_type_name(uint8_t type)
{
    return types[type].name ? types[type].name : "Unknown";
}

char *event_info(const struct binlog_event *event)
{
    struct description it = {.event = event, .body = event_body(event)};
    uint8_t type = event_type(event->bytes);
    if (types[type].describe)
        types[type].describe(&it);
    if (it.body.failed)
        it.text.len = 0;
    return buf_take_text(&it.text);
}
