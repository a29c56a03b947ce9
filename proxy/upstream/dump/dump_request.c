/* Builds the statement and the commands that start a dump, for either flavour. */
#include "proxy/upstream/dump/dump_request.h"

#include "common/protocol/packet.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SKIPPING_HEARTBEAT_MS 1

static void put_heartbeat_period(struct buf *setup, uint64_t period_ms)
{
    uint64_t period_ns = period_ms * 1000 * 1000;
    buf_printf(setup, ", @master_heartbeat_period = %" PRIu64, period_ns);
    buf_printf(setup, ", @source_heartbeat_period = %" PRIu64, period_ns);
}

static void put_file_dump(struct buf *out, const struct dump_params *params, uint16_t flags)
{
    buf_put_u8(out, COMMAND_BINLOG_DUMP);
    buf_put_u32(out, params->position ? BINLOG_MAGIC_SIZE : params->offset);
    buf_put_u16(out, flags | (params->identity ? 0 : DUMP_NON_BLOCKING));
    buf_put_u32(out, params->identity ? params->identity->dump_server_id : 0);
    buf_put_text(out, params->position ? "" : params->file);
}

/*
 * For a GTID position a server knows the file at once. But it keeps the name in its output buffer
 * while it reads that file up to the position, which takes 5 s for a gigabyte. So MariaDB is told
 * to stop before the first transaction, and MySQL to send heartbeats while it skips.
 */

/* MariaDB checks this itself, but not when it is given an empty UNTIL. */
static bool has_logged(const struct facts *facts, const struct gtid_set *position)
{
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(position, &cursor, &range);) {
        if (range.is_newest && !gtid_set_has(facts->executed, &range.gtid))
            return false;
    }
    return true;
}

static void ask_mariadb(const struct dump_params *params, const struct facts *facts,
                        struct buf *setup, struct buf *command)
{
    buf_put_text(setup, ", @mariadb_slave_capability = 4");
    if (params->position) {
        char *position = gtid_set_format(params->position);
        buf_printf(setup, ", @slave_connect_state = '%s'", position);
        free(position);
        if (!facts->origin.is_relay && has_logged(facts, params->position))
            buf_put_text(setup, ", @slave_until_gtid = ''");
    }
    put_file_dump(command, params, DUMP_FLAVOUR_OPTION);
}

static void ask_mysql(const struct dump_params *params, const struct facts *facts,
                      struct buf *setup, struct buf *command)
{
    if (params->identity) {
        struct uuid_text uuid = uuid_format(params->identity->uuid);
        buf_printf(setup, ", @slave_uuid = '%s', @replica_uuid = '%s'", uuid.text, uuid.text);
    }
    if (!params->position) {
        put_file_dump(command, params, 0);
        return;
    }
    if (!facts->origin.is_relay)
        put_heartbeat_period(setup, SKIPPING_HEARTBEAT_MS);
    buf_put_u8(command, COMMAND_BINLOG_DUMP_GTID);
    buf_put_u16(command, DUMP_NON_BLOCKING);
    buf_put_u32(command, 0); /* server id */
    buf_put_u32(command, 0); /* no file name */
    buf_put_u64(command, BINLOG_MAGIC_SIZE);
    size_t size_at = command->len;
    buf_put_u32(command, 0);
    gtid_set_put_wire(params->position, command);
    save_u32(command->data + size_at, (uint32_t)(command->len - size_at - sizeof(uint32_t)));
}

static void (*const ask[FLAVOUR_COUNT])(const struct dump_params *, const struct facts *,
                                        struct buf *setup, struct buf *command) = {
    [FLAVOUR_MARIADB] = ask_mariadb,
    [FLAVOUR_MYSQL] = ask_mysql,
};

static void introduce(const struct dump_identity *identity, struct buf *setup, struct buf *out)
{
    put_heartbeat_period(setup, identity->heartbeat_ms);
    if (identity->asks_for_semi_sync)
        buf_put_text(setup, ", @rpl_semi_sync_slave = 1, @rpl_semi_sync_replica = 1");

    buf_put_u8(out, COMMAND_REGISTER_SLAVE);
    buf_put_u32(out, identity->server_id);
    buf_put_u8(out, (uint8_t)strlen(identity->report_address->host));
    buf_put_text(out, identity->report_address->host);
    buf_put_zeros(out, 2); /* no user, no password */
    buf_put_u16(out, identity->report_address->port);
    buf_put_zeros(out, 8); /* rank, primary's id */
}

struct dump_request dump_request_build(const struct dump_params *params, const struct facts *facts)
{
    struct dump_request request = {0};
    buf_put_text(&request.setup,
                 "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32'");
    if (params->relay_timeline)
        buf_printf(&request.setup, ", @binrelay_timeline = %" PRIu32, params->relay_timeline);
    if (params->identity)
        introduce(params->identity, &request.setup, &request.registration);
    ask[facts->origin.flavour](params, facts, &request.setup, &request.command);
    return request;
}

void dump_request_free(struct dump_request *request)
{
    buf_free(&request->setup);
    buf_free(&request->registration);
    buf_free(&request->command);
}
