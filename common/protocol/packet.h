/*
 * The packets of the MySQL client protocol, as both ends of a connection build and read them.
 * A packet is a 3-byte length, a sequence number and a payload. Nothing here does I/O.
 */
#pragma once

#include "common/buf.h"
#include "common/bytes.h"
#include "common/error.h"

#define PACKET_HEADER_SIZE 4
/* A payload of this size or more goes on in the next packet, which may be empty. */
#define PACKET_PAYLOAD_MAX ((size_t)0xffffff)

/* The first byte of a server's answer. */
enum packet_mark { PACKET_OK = 0x00, PACKET_EOF = 0xfe, PACKET_ERROR = 0xff };

/* The first byte of a client's request. Connector/C has taken the names that begin with COM_. */
enum packet_command {
    COMMAND_SLEEP = 0x00, /* never sent: what an idle session is said to run */
    COMMAND_QUIT = 0x01,
    COMMAND_INIT_DB = 0x02,
    COMMAND_QUERY = 0x03,
    COMMAND_FIELD_LIST = 0x04,
    COMMAND_REFRESH = 0x07,
    COMMAND_SHUTDOWN = 0x08,
    COMMAND_STATISTICS = 0x09,
    COMMAND_PROCESS_INFO = 0x0a,
    COMMAND_CONNECT = 0x0b, /* never sent: a session that has not logged in */
    COMMAND_PROCESS_KILL = 0x0c,
    COMMAND_DEBUG = 0x0d,
    COMMAND_PING = 0x0e,
    COMMAND_BINLOG_DUMP = 0x12,
    COMMAND_REGISTER_SLAVE = 0x15,
    COMMAND_STMT_PREPARE = 0x16,
    COMMAND_STMT_EXECUTE = 0x17,
    COMMAND_STMT_SEND_LONG_DATA = 0x18,
    COMMAND_STMT_CLOSE = 0x19,
    COMMAND_STMT_RESET = 0x1a,
    COMMAND_SET_OPTION = 0x1b,
    COMMAND_STMT_FETCH = 0x1c,
    COMMAND_BINLOG_DUMP_GTID = 0x1e,
    COMMAND_RESET_CONNECTION = 0x1f,
};

/* The flags of COMMAND_BINLOG_DUMP and COMMAND_BINLOG_DUMP_GTID. */
enum dump_flag {
    DUMP_NON_BLOCKING = 0x01,
    /* MariaDB: send ANNOTATE_ROWS. MySQL: use the second form of heartbeat. */
    DUMP_FLAVOUR_OPTION = 0x02,
};

/* The servers' error numbers. Connector/C has taken the names that begin with ER_. */
enum error_code {
    ERROR_TOO_MANY_CONNECTIONS = 1040,
    ERROR_BAD_HANDSHAKE = 1043,
    ERROR_DATABASE_DENIED = 1044,
    ERROR_ACCESS_DENIED = 1045,
    ERROR_UNKNOWN_COMMAND = 1047,
    ERROR_UNKNOWN_DATABASE = 1049,
    ERROR_SERVER_SHUTDOWN = 1053,
    ERROR_UNKNOWN_COLUMN = 1054,
    ERROR_SYNTAX = 1064,
    ERROR_EMPTY_QUERY = 1065,
    ERROR_NO_SUCH_THREAD = 1094,
    ERROR_KILL_DENIED = 1095,
    ERROR_UNKNOWN = 1105,
    ERROR_MISPLACED_SUM = 1111,
    ERROR_NO_SUCH_TABLE = 1146,
    ERROR_PACKET_TOO_LARGE = 1153,
    ERROR_PACKETS_OUT_OF_ORDER = 1156,
    ERROR_UNKNOWN_VARIABLE = 1193,
    ERROR_REPLICA_RUNNING = 1198,
    ERROR_WRONG_ARGUMENTS = 1210,
    ERROR_COMMAND_FAILED = 1220,
    ERROR_PRIVILEGE_NEEDED = 1227,
    ERROR_WRONG_VALUE_FOR_VARIABLE = 1231,
    ERROR_NOT_SUPPORTED = 1235,
    ERROR_BINLOG_FATAL = 1236, /* stops a replica for good */
    ERROR_READ_ONLY_VARIABLE = 1238,
    ERROR_UNKNOWN_STATEMENT = 1243,
    ERROR_OLD_CLIENT = 1251,
    ERROR_NO_SUCH_FUNCTION = 1305,
    ERROR_INTERRUPTED = 1317,
    ERROR_UNKNOWN_BINLOG = 1373,
    ERROR_NO_CURSOR = 1421,
    ERROR_FOREIGN_SERVER_AWAY = 1429,
    ERROR_TOO_MANY_STATEMENTS = 1461,
    ERROR_STRING_TOO_LONG = 1470,
    ERROR_WRONG_ARGUMENT_COUNT = 1582,
    ERROR_MYSQL_MALFORMED_GTIDS = 1772,
    ERROR_MALFORMED_PACKET = 1835,
    ERROR_MARIADB_MALFORMED_GTIDS = 1941,
    ERROR_MARIADB_DUPLICATE_DOMAIN = 1943,
    ERROR_TLS_REQUIRED = 3159,
    ERROR_MARIADB_SAME_SERVER_ID = 4052,
};

/* The state of a session, in OK and EOF packets. */
#define PACKET_STATUS_IN_TRANSACTION 0x0001
#define PACKET_STATUS_AUTOCOMMIT 0x0002
#define PACKET_STATUS_MORE_RESULTS 0x0008
#define PACKET_STATUS_CURSOR_EXISTS 0x0040
#define PACKET_STATUS_NO_BACKSLASH_ESCAPES 0x0200
#define PACKET_STATUS_OUT_PARAMETERS 0x1000
#define PACKET_STATUS_IN_READ_ONLY_TRANSACTION 0x2000
#define PACKET_STATUS_ANSI_QUOTES 0x8000

static inline void packet_save_header(uint8_t *at, size_t payload_size, uint8_t sequence)
{
    save_u32(at, (uint32_t)payload_size | (uint32_t)sequence << 24);
}

/*
 * Between these two the caller appends a payload of any size to `out`. packet_end takes what
 * packet_begin returned, and counts *sequence up for each packet that the payload needs.
 */
size_t packet_begin(struct buf *out);
void packet_end(struct buf *out, size_t begin, uint8_t *sequence);

/* Each of these appends whole packets, headers included, and counts *sequence up. */
void packet_put(struct buf *out, uint8_t *sequence, const void *payload, size_t size);
/* `info` is a line for the user, or "". */
void packet_put_ok(struct buf *out, uint8_t *sequence, uint16_t status, const char *info);
void packet_put_eof(struct buf *out, uint8_t *sequence);
/* The same, for a session that may be in another state than PACKET_STATUS_AUTOCOMMIT. */
void packet_put_eof_with(struct buf *out, uint8_t *sequence, uint16_t status);
/* A code of 0 is sent as ERROR_UNKNOWN. The message is cut to what clients accept. */
void packet_put_error(struct buf *out, uint8_t *sequence, int code, const char *message);

static inline bool packet_is_eof(const uint8_t *payload, size_t size)
{
    return size >= 1 && size < 9 && payload[0] == PACKET_EOF;
}

/* The status flags of an OK packet, or 0 if it is cut short. */
uint16_t packet_ok_status(const uint8_t *payload, size_t size);

/* Puts the number and the message of an error packet, well formed or not, into `err`. */
void packet_parse_error(const uint8_t *payload, size_t size, struct error *err);

/* As in SHOW PROCESSLIST: "Query", "Binlog Dump". NULL for a byte that is no command. */
const char *packet_command_name(unsigned command);
