/* Follows the packets between a client and a server, to know whose turn it is. */
#include "proxy/forward/conversation.h"

#include "common/reader.h"

#include <string.h>

#define FILE_REQUEST 0xfb
#define EXECUTE_FLAGS_AT 5
#define EXECUTE_WITH_CURSOR 0x01

/* COM_CHANGE_USER is missing on purpose: it would be a login that the relay has not checked. */
static const struct {
    bool is_known;
    enum conversation_phase answer;
} commands[] = {
    [COMMAND_INIT_DB] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_QUERY] = {true, CONVERSATION_RESULT},
    [COMMAND_FIELD_LIST] = {true, CONVERSATION_ROWS},
    [COMMAND_REFRESH] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_SHUTDOWN] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_STATISTICS] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_PROCESS_INFO] = {true, CONVERSATION_RESULT},
    [COMMAND_PROCESS_KILL] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_DEBUG] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_PING] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_STMT_PREPARE] = {true, CONVERSATION_PREPARED},
    [COMMAND_STMT_EXECUTE] = {true, CONVERSATION_RESULT},
    [COMMAND_STMT_SEND_LONG_DATA] = {true, CONVERSATION_IDLE},
    [COMMAND_STMT_CLOSE] = {true, CONVERSATION_IDLE},
    [COMMAND_STMT_RESET] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_SET_OPTION] = {true, CONVERSATION_ONE_PACKET},
    [COMMAND_STMT_FETCH] = {true, CONVERSATION_ROWS},
    [COMMAND_RESET_CONNECTION] = {true, CONVERSATION_ONE_PACKET},
};

bool conversation_can_follow(unsigned command)
{
    return command < ARRAY_LEN(commands) && commands[command].is_known;
}

void conversation_begin(struct conversation *conversation, const uint8_t *payload, size_t size)
{
    conversation->phase = CONVERSATION_REQUEST;
    conversation->command = payload[0];
    conversation->wants_cursor = payload[0] == COMMAND_STMT_EXECUTE && size > EXECUTE_FLAGS_AT &&
                                 (payload[EXECUTE_FLAGS_AT] & EXECUTE_WITH_CURSOR);
    conversation->has_out_parameters = false;
    conversation->sequence = 0;
}

/* The client's turn */

static void begin_client_packet(struct conversation *conversation, uint8_t *header)
{
    size_t size = load_u24(header);
    if (conversation->renumbers)
        packet_save_header(header, size, conversation->sequence++);
    /* A file ends with an empty packet, but not with the one that only ends a packet of full size.
     */
    conversation->client.is_last = conversation->phase == CONVERSATION_FILE
                                       ? !size && !conversation->client.continues
                                       : size < PACKET_PAYLOAD_MAX;
    conversation->client.continues = size == PACKET_PAYLOAD_MAX;
    conversation->client.left = PACKET_HEADER_SIZE + size;
}

size_t conversation_take_request(struct conversation *conversation, uint8_t *bytes, size_t size)
{
    size_t taken = 0;
    while (taken < size && conversation_awaits_client(conversation)) {
        if (!conversation->client.left) {
            if (size - taken < PACKET_HEADER_SIZE)
                break;
            begin_client_packet(conversation, bytes + taken);
        }
        size_t piece = MIN(conversation->client.left, size - taken);
        taken += piece;
        conversation->client.left -= piece;
        if (!conversation->client.left && conversation->client.is_last)
            conversation->phase = conversation->phase == CONVERSATION_FILE
                                      ? CONVERSATION_RESULT
                                      : commands[conversation->command].answer;
    }
    return taken;
}

/* The server's turn */

static uint16_t eof_status(struct reader packet)
{
    read_bytes(&packet, 1 + 2); /* the mark and the count of warnings */
    return read_u16(&packet);
}

static enum conversation_phase after_result(const struct conversation *conversation)
{
    return conversation->status & PACKET_STATUS_MORE_RESULTS ? CONVERSATION_RESULT
                                                             : CONVERSATION_IDLE;
}

static enum conversation_phase after_prepared(struct conversation *conversation,
                                              struct reader packet)
{
    read_bytes(&packet, 1 + 4); /* the mark and the statement's id */
    conversation->lists_left = read_u16(&packet) != 0;
    conversation->lists_left += read_u16(&packet) != 0;
    return conversation->lists_left ? CONVERSATION_DEFINITIONS : CONVERSATION_IDLE;
}

static enum conversation_phase after_eof(struct conversation *conversation)
{
    if (conversation->phase == CONVERSATION_DEFINITIONS)
        return --conversation->lists_left ? CONVERSATION_DEFINITIONS : CONVERSATION_IDLE;
    /* The procedure's own OK follows its OUT parameters, though MySQL does not announce it. */
    if (conversation->phase == CONVERSATION_ROWS)
        return conversation->has_out_parameters ? CONVERSATION_RESULT : after_result(conversation);
    conversation->has_out_parameters = conversation->status & PACKET_STATUS_OUT_PARAMETERS;
    /* The rows of a cursor come with COM_STMT_FETCH. */
    bool has_cursor =
        conversation->wants_cursor && (conversation->status & PACKET_STATUS_CURSOR_EXISTS);
    return has_cursor ? CONVERSATION_IDLE : CONVERSATION_ROWS;
}

/* `packet` is the first bytes of a payload. */
static enum conversation_phase after_packet(struct conversation *conversation, struct reader packet)
{
    enum conversation_phase phase = conversation->phase;
    if (phase == CONVERSATION_IDLE || phase == CONVERSATION_OVER ||
        conversation_awaits_client(conversation))
        return CONVERSATION_OVER;
    int mark = packet.left ? *packet.at : -1;
    if (mark == PACKET_ERROR)
        return CONVERSATION_IDLE;
    if (phase == CONVERSATION_PREPARED)
        return after_prepared(conversation, packet);
    /* MySQL 8 ends the columns with an OK, if a statement that had a cursor is run without one. */
    if (phase == CONVERSATION_COLUMNS && mark == PACKET_OK)
        phase = CONVERSATION_RESULT;
    if (phase != CONVERSATION_ONE_PACKET && phase != CONVERSATION_RESULT) {
        if (!packet_is_eof(packet.at, packet.left))
            return phase;
        conversation->status = eof_status(packet);
        return after_eof(conversation);
    }
    if (mark == PACKET_OK)
        conversation->status = packet_ok_status(packet.at, packet.left);
    if (phase == CONVERSATION_ONE_PACKET)
        return CONVERSATION_IDLE;
    if (mark == PACKET_OK)
        return after_result(conversation);
    return mark == FILE_REQUEST ? CONVERSATION_FILE : CONVERSATION_COLUMNS;
}

/* The header, and as much of the payload as is looked at. `known` bytes of them are there. */
static size_t whole_head_size(const uint8_t *head, size_t known)
{
    if (known < PACKET_HEADER_SIZE)
        return PACKET_HEADER_SIZE;
    return PACKET_HEADER_SIZE + MIN(load_u24(head), CONVERSATION_PEEK);
}

static void begin_server_packet(struct conversation *conversation, const uint8_t *head,
                                size_t head_size)
{
    size_t size = load_u24(head), peeked = head_size - PACKET_HEADER_SIZE;
    if (!conversation->server.continues)
        conversation->phase =
            after_packet(conversation, reader_over(head + PACKET_HEADER_SIZE, peeked));
    conversation->sequence = head[PACKET_HEADER_SIZE - 1] + 1;
    conversation->server.continues = size == PACKET_PAYLOAD_MAX;
    conversation->server.left = size - peeked;
    conversation->server.head_size = 0;
}

/* Returns how many bytes it has taken. A head that lies in one piece is read in place. */
static size_t take_head(struct conversation *conversation, const uint8_t *bytes, size_t size)
{
    uint8_t *head = conversation->server.head;
    size_t known = conversation->server.head_size;
    if (!known && whole_head_size(bytes, size) <= size) {
        size_t whole = whole_head_size(bytes, size);
        begin_server_packet(conversation, bytes, whole);
        return whole;
    }
    size_t piece = MIN(whole_head_size(head, known) - known, size);
    memcpy(head + known, bytes, piece);
    conversation->server.head_size = known += piece;
    if (known == whole_head_size(head, known))
        begin_server_packet(conversation, head, known);
    return piece;
}

void conversation_take_answer(struct conversation *conversation, const uint8_t *bytes, size_t size)
{
    for (size_t taken = 0; taken < size;) {
        if (!conversation->server.left)
            taken += take_head(conversation, bytes + taken, size - taken);
        size_t piece = MIN(conversation->server.left, size - taken);
        conversation->server.left -= piece;
        taken += piece;
    }
}
