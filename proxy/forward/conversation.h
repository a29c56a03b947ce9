/*
 * Follows the packets between a client and a server, to know whose turn it is. It looks only at the
 * first bytes of a packet, so packets of any size pass in pieces of any size. No I/O.
 *
 * It knows the protocol with EOF packets, which is the only one that the relay's greeting offers.
 */
#pragma once

#include "common/protocol/packet.h"

/* An OK packet's status flags lie within so many bytes. */
#define CONVERSATION_PEEK 21

enum conversation_phase {
    CONVERSATION_IDLE,
    CONVERSATION_REQUEST,
    CONVERSATION_FILE, /* the client sends the content for LOAD DATA LOCAL */

    CONVERSATION_ONE_PACKET,
    CONVERSATION_RESULT, /* an OK, an error, a request for a file, or a count of columns */
    CONVERSATION_COLUMNS,
    CONVERSATION_ROWS,
    CONVERSATION_PREPARED,    /* the first packet of the answer to COM_STMT_PREPARE */
    CONVERSATION_DEFINITIONS, /* of its parameters or its columns */

    /* The server has spoken out of turn, as it does before it hangs up. Nothing can follow. */
    CONVERSATION_OVER,
};

/* A zeroed one is idle. */
struct conversation {
    enum conversation_phase phase;
    uint16_t status; /* the last flags that the server has sent */
    bool renumbers;  /* the client's packets, which it numbers otherwise under compression */

    uint8_t command;
    bool wants_cursor;
    bool has_out_parameters; /* the rows under way are those of a procedure */
    unsigned lists_left;     /* of definitions */
    uint8_t sequence;        /* of the next packet */

    struct {
        size_t left; /* of the packet under way */
        bool continues, is_last;
    } client;
    struct {
        uint8_t head[PACKET_HEADER_SIZE + CONVERSATION_PEEK];
        size_t head_size, left;
        bool continues;
    } server;
};

/* Whether it knows the form of the answer to this command. */
bool conversation_can_follow(unsigned command);
/* Begins such a command, while it is idle. `payload` is its first bytes: six, if it has so many. */
void conversation_begin(struct conversation *conversation, const uint8_t *payload, size_t size);

/* Returns how many of the client's next bytes belong to its present turn. */
size_t conversation_take_request(struct conversation *conversation, uint8_t *bytes, size_t size);
void conversation_take_answer(struct conversation *conversation, const uint8_t *bytes, size_t size);

static inline bool conversation_awaits_client(const struct conversation *conversation)
{
    return conversation->phase == CONVERSATION_REQUEST || conversation->phase == CONVERSATION_FILE;
}

/* Whether it is in that phase, and no packet of the server is under way. */
static inline bool conversation_has_reached(const struct conversation *conversation,
                                            enum conversation_phase phase)
{
    return conversation->phase == phase && !conversation->server.head_size &&
           !conversation->server.left;
}
