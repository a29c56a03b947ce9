/* Splits a server's answer to a statement into column names, rows and its end. */
#include "common/client/sql_answer.h"

#include "common/client/sql_handshake.h"
#include "common/mem.h"
#include "common/protocol/packet.h"

#include <errmsg.h>

#define COLUMNS_MAX 65535
#define FIELDS_BEFORE_NAME 4 /* catalogue, database, table, and the table's own name */

char *sql_read_text(struct reader *row)
{
    size_t size;
    const uint8_t *bytes = sql_read_field(row, &size);
    return bytes ? xstrndup((const char *)bytes, size) : NULL;
}

static void skip_fields(struct reader *packet, unsigned count)
{
    size_t size;
    for (unsigned i = 0; i < count; i++)
        sql_read_field(packet, &size);
}

static enum answer_part malformed(struct error *err)
{
    error_set(err, CR_MALFORMED_PACKET, "the server's answer is malformed");
    return ANSWER_FAILED;
}

/* The take_ functions give ANSWER_NEED_MORE for a packet that is of no interest to the caller. */

static enum answer_part take_error(struct reader packet, struct error *err)
{
    sql_fail_as_told(packet, err);
    return ANSWER_FAILED;
}

/* A server's request for a local file (0xfb) is no valid count, so it is refused as malformed. */
static enum answer_part take_opening(struct sql_answer *answer, struct reader packet,
                                     struct error *err)
{
    uint64_t count = read_lenenc(&packet);
    if (packet.failed || count > COLUMNS_MAX)
        return malformed(err);
    answer->column_count = (unsigned)count;
    answer->state = ANSWER_COLUMNS;
    return count == PACKET_OK ? ANSWER_END : ANSWER_NEED_MORE;
}

static enum answer_part take_column(struct sql_answer *answer, struct reader packet,
                                    struct sql_row *name, struct error *err)
{
    skip_fields(&packet, FIELDS_BEFORE_NAME);
    *name = (struct sql_row){.bytes = packet.at, .count = 1};
    size_t size;
    if (!sql_read_field(&packet, &size))
        return malformed(err);
    name->size = (size_t)(packet.at - name->bytes);
    if (++answer->columns_seen == answer->column_count)
        answer->state = ANSWER_COLUMNS_END;
    return ANSWER_NAME;
}

static enum answer_part take_row(const struct sql_answer *answer, struct reader packet,
                                 struct sql_row *row, struct error *err)
{
    if (packet_is_eof(packet.at, packet.left))
        return ANSWER_END;
    *row = (struct sql_row){packet.at, packet.left, answer->column_count};
    skip_fields(&packet, row->count);
    return packet.failed || packet.left ? malformed(err) : ANSWER_ROW;
}

static enum answer_part take_packet(struct sql_answer *answer, uint8_t sequence,
                                    struct reader packet, struct sql_row *row, struct error *err)
{
    bool is_in_turn = sequence == ++answer->last_sequence || answer->is_compressed;
    /* The error with which a server ends an idle connection comes out of turn. */
    if (packet.left && *packet.at == PACKET_ERROR)
        return take_error(packet, err);
    if (!is_in_turn)
        return malformed(err);
    switch (answer->state) {
    case ANSWER_OPENING:
        return take_opening(answer, packet, err);
    case ANSWER_COLUMNS:
        return take_column(answer, packet, row, err);
    case ANSWER_COLUMNS_END:
        answer->state = ANSWER_ROWS;
        return packet_is_eof(packet.at, packet.left) ? ANSWER_NEED_MORE : malformed(err);
    default:
        return take_row(answer, packet, row, err);
    }
}

enum answer_part sql_answer_next(struct sql_answer *answer, struct reader *input,
                                 struct sql_row *row, struct error *err)
{
    enum answer_part part = ANSWER_NEED_MORE;
    while (part == ANSWER_NEED_MORE && input->left >= PACKET_HEADER_SIZE) {
        size_t size = load_u24(input->at);
        if (size == PACKET_PAYLOAD_MAX) {
            error_set(err, CR_NET_PACKET_TOO_LARGE, "the server sent a row of 16 MiB or more");
            return ANSWER_FAILED;
        }
        if (input->left - PACKET_HEADER_SIZE < size)
            break;
        const uint8_t *header = read_bytes(input, PACKET_HEADER_SIZE + size);
        part = take_packet(answer, header[PACKET_HEADER_SIZE - 1],
                           reader_over(header + PACKET_HEADER_SIZE, size), row, err);
    }
    return part;
}
