/*
 * Takes a server's answer to a statement apart, in place. No I/O.
 *
 * An answer is an OK packet, or an error, or a count of columns, their definitions, an EOF, the
 * rows, and then an EOF or an error.
 */
#pragma once

#include "common/error.h"
#include "common/reader.h"

/* A row as the server sent it, in someone else's buffer. It holds exactly `count` fields. */
struct sql_row {
    const uint8_t *bytes;
    size_t size;
    unsigned count;
};

#define SQL_NULL_FIELD 0xfb

/* Takes the next field off a row. NULL stands for SQL's NULL, and for one that is not there. */
static inline const uint8_t *sql_read_field(struct reader *row, size_t *size)
{
    if (row->left && *row->at > SQL_NULL_FIELD)
        return read_lenenc_bytes(row, size);
    uint8_t length = read_u8(row);
    const uint8_t *bytes = length == SQL_NULL_FIELD ? NULL : read_bytes(row, length);
    *size = bytes ? length : 0;
    return bytes;
}

/* The same as a C string to free. */
MUST_CHECK char *sql_read_text(struct reader *row);

/* Zero it for each answer, and set `last_sequence` to that of the statement's last packet. */
struct sql_answer {
    enum { ANSWER_OPENING, ANSWER_COLUMNS, ANSWER_COLUMNS_END, ANSWER_ROWS } state;
    unsigned column_count, columns_seen;
    uint8_t last_sequence;
    bool is_compressed; /* then a server numbers its packets after their frames, with jumps */
};

enum answer_part {
    ANSWER_NEED_MORE,
    ANSWER_NAME, /* of a column, as a row of one field */
    ANSWER_ROW,
    ANSWER_END,
    ANSWER_FAILED, /* the code is the server's, or CR_MALFORMED_PACKET or CR_NET_PACKET_TOO_LARGE */
};

/* Moves `input` past the whole packets that it has used. A row must be below 16 MiB. */
MUST_CHECK enum answer_part sql_answer_next(struct sql_answer *answer, struct reader *input,
                                            struct sql_row *row, struct error *err);
