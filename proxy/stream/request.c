/* Parses COM_BINLOG_DUMP and COM_BINLOG_DUMP_GTID, with the variables that go with them. */
#include "proxy/stream/request.h"

#include "common/mem.h"
#include "common/protocol/packet.h"

#include <strings.h>

/* A forwarded session sets its variables on the primary, and only these are fetched from there. */
#define COMMON_NAMES                                                               \
    "source_binlog_checksum", "master_binlog_checksum", "source_heartbeat_period", \
        "master_heartbeat_period", "rpl_semi_sync_replica", "rpl_semi_sync_slave", \
        "binrelay_timeline"

const char *const *const request_variable_names[FLAVOUR_COUNT] = {
    [FLAVOUR_MARIADB] =
        (const char *const[]){COMMON_NAMES, "mariadb_slave_capability", "@skip_replication",
                              "slave_gtid_strict_mode", "slave_gtid_ignore_duplicates",
                              "slave_connect_state", "slave_gtid_until_before_gtids",
                              "slave_until_gtid", NULL},
    [FLAVOUR_MYSQL] = (const char *const[]){COMMON_NAMES, "replica_uuid", "slave_uuid", NULL},
};

/* MySQL has two spellings of most names. `other` may be NULL. */
static const char *text_of(struct session_variables variables, const char *name, const char *other)
{
    const char *value = variables.get(variables.arg, name);
    return value || !other ? value : variables.get(variables.arg, other);
}

static uint64_t number_of(struct session_variables variables, const char *name, const char *other)
{
    const char *text = text_of(variables, name, other);
    double value = text ? strtod(text, NULL) : 0;
    return value >= 1 ? (uint64_t)MIN(value, 1e18) : 0;
}

/* Clients pad the name with NULs, and some send the path that a server's index file holds. */
static void read_name(struct stream_request *request, struct reader *packet, size_t size)
{
    const char *name = (const char *)read_bytes(packet, size);
    if (!name)
        return;
    size = strnlen(name, size);
    const char *slash = memrchr(name, '/', size);
    size_t start = slash && slash + 1 < name + size ? (size_t)(slash + 1 - name) : 0;
    memcpy(request->file, name + start, MIN(size - start, BINLOG_NAME_MAX));
}

static uint16_t read_plain_dump(struct stream_request *request, struct reader *packet)
{
    request->offset = read_u32(packet);
    uint16_t flags = read_u16(packet);
    request->server_id = read_u32(packet);
    read_name(request, packet, packet->left);
    return flags;
}

static bool read_gtid_dump(struct stream_request *request, struct reader *packet, uint16_t *flags,
                           struct error *err)
{
    *flags = read_u16(packet);
    request->server_id = read_u32(packet);
    read_name(request, packet, read_u32(packet));
    request->offset = read_u64(packet);
    uint32_t size = read_u32(packet);
    struct reader set = reader_over(read_bytes(packet, size), size);
    if (packet->failed)
        return true;
    request->gtids =
        size ? gtid_set_read_wire(FLAVOUR_MYSQL, &set, err) : gtid_set_new(FLAVOUR_MYSQL);
    err->code = ERROR_MYSQL_MALFORMED_GTIDS;
    return request->gtids || fail_wrap(err, "the GTID set of the dump request is malformed");
}

static bool read_position(struct session_variables variables, const char *name,
                          struct gtid_set **position, struct error *err)
{
    const char *text = text_of(variables, name, NULL);
    if (!text)
        return true;
    *position = gtid_set_parse(FLAVOUR_MARIADB, text, err);
    return *position || fail_wrap(err, "the GTID position in @%s is malformed", name);
}

static bool read_mariadb_options(struct stream_request *request, uint16_t flags,
                                 struct session_variables variables, struct error *err)
{
    uint64_t capability = number_of(variables, "mariadb_slave_capability", NULL);
    request->capability = (enum replica_capability)MIN(capability, CAPABILITY_GTID);
    request->wants_annotations = flags & DUMP_FLAVOUR_OPTION;
    request->skips_marked = number_of(variables, "@skip_replication", NULL);
    request->is_strict = number_of(variables, "slave_gtid_strict_mode", NULL);
    request->ignores_duplicates = number_of(variables, "slave_gtid_ignore_duplicates", NULL);
    if (!read_position(variables, "slave_connect_state", &request->gtids, err))
        return false;
    if (!request->gtids)
        return true;
    request->file[0] = '\0'; /* a GTID replica still sends the last one that it knew */
    request->stops_before_until = number_of(variables, "slave_gtid_until_before_gtids", NULL);
    return read_position(variables, "slave_until_gtid", &request->until, err);
}

static bool read_mysql_options(struct stream_request *request, uint16_t flags,
                               struct session_variables variables, struct error *err UNUSED)
{
    request->capability = CAPABILITY_GTID;
    request->wants_annotations = true;
    request->wants_heartbeat_v2 = flags & DUMP_FLAVOUR_OPTION;
    const char *uuid = text_of(variables, "replica_uuid", "slave_uuid");
    text_copy(request->uuid, sizeof request->uuid, uuid ? uuid : "");
    return true;
}

static bool stops_at_end(uint16_t flags, uint32_t server_id)
{
    return (flags & DUMP_NON_BLOCKING) || server_id == 0;
}

struct request_head request_peek(struct reader packet)
{
    uint32_t offset = read_u8(&packet) == COMMAND_BINLOG_DUMP ? read_u32(&packet) : 0;
    uint16_t flags = read_u16(&packet);
    return (struct request_head){offset, stops_at_end(flags, read_u32(&packet))};
}

static void read_common_options(struct stream_request *request, uint16_t flags,
                                struct session_variables variables)
{
    const char *checksum = text_of(variables, "source_binlog_checksum", "master_binlog_checksum");
    request->knows_checksums = checksum != NULL;
    request->first_has_checksum = checksum && strcasecmp(checksum, "CRC32") == 0;
    uint64_t period_ns = number_of(variables, "source_heartbeat_period", "master_heartbeat_period");
    request->heartbeat_ms = (period_ns + 999999) / 1000000;
    request->is_semi_sync = number_of(variables, "rpl_semi_sync_replica", "rpl_semi_sync_slave");
    request->stops_at_end = stops_at_end(flags, request->server_id);
    uint64_t timeline = number_of(variables, "binrelay_timeline", NULL);
    request->timeline = (uint32_t)MIN(timeline, UINT32_MAX);
}

bool request_parse(struct stream_request *request, enum flavour flavour, struct reader packet,
                   struct session_variables variables, struct error *err)
{
    *request = (struct stream_request){.flavour = flavour};
    uint16_t flags = 0;
    if (read_u8(&packet) != COMMAND_BINLOG_DUMP_GTID)
        flags = read_plain_dump(request, &packet);
    else if (flavour != FLAVOUR_MYSQL)
        return fail_code(err, ERROR_UNKNOWN_COMMAND,
                         "COM_BINLOG_DUMP_GTID is MySQL's, and this relay mirrors a MariaDB");
    else if (!read_gtid_dump(request, &packet, &flags, err))
        return false;
    if (packet.failed)
        return fail_code(err, ERROR_MALFORMED_PACKET, "the dump request is cut short");

    read_common_options(request, flags, variables);
    return flavour == FLAVOUR_MYSQL ? read_mysql_options(request, flags, variables, err)
                                    : read_mariadb_options(request, flags, variables, err);
}

void request_free(struct stream_request *request)
{
    gtid_set_free(request->gtids);
    gtid_set_free(request->until);
}
