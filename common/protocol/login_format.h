/* The constants of a login, which the relay needs both as a server and as a client. */
#pragma once

#include <stdint.h>

#define GREETING_PROTOCOL 10 /* the greeting's first byte */
#define UTF8MB4_GENERAL_CI 45
#define NONCE_SIZE 20
#define NONCE_FIRST_PART 8 /* the greeting carries the nonce in two parts */

/* MariaDB 10 greets with this before its version, which old replicas would otherwise take for 1. */
#define MARIADB_VERSION_PREFIX "5.5.5-"

#define METHOD_NATIVE "mysql_native_password"
#define METHOD_CACHING_SHA2 "caching_sha2_password"

/* The flags by which both ends agree on the protocol. Connector/C has taken the CLIENT_ names. */
enum login_capability {
    CAN_BE_MYSQL = 1 << 0, /* MariaDB's servers clear it */
    CAN_COUNT_FOUND_ROWS = 1 << 1,
    CAN_LONG_FLAGS = 1 << 2,
    CAN_NAME_DATABASE = 1 << 3,
    CAN_ZLIB = 1 << 5,
    CAN_SEND_FILES = 1 << 7, /* for LOAD DATA LOCAL */
    CAN_IGNORE_SPACE = 1 << 8,
    CAN_PROTOCOL_41 = 1 << 9,
    CAN_BE_INTERACTIVE = 1 << 10,
    CAN_TLS = 1 << 11,
    CAN_TRANSACTIONS = 1 << 13,
    CAN_SECURE_LOGIN = 1 << 15,
    CAN_MULTI_STATEMENTS = 1 << 16,
    CAN_MULTI_RESULTS = 1 << 17,
    CAN_PREPARED_MULTI_RESULTS = 1 << 18,
    CAN_SWITCH_METHOD = 1 << 19,
    CAN_SEND_ATTRIBUTES = 1 << 20,
    CAN_ZSTD = 1 << 26,
};

/* The flags that change what statements do on a server, and leave the form of packets alone. */
#define SESSION_CAPABILITIES                                                         \
    (CAN_COUNT_FOUND_ROWS | CAN_SEND_FILES | CAN_IGNORE_SPACE | CAN_BE_INTERACTIVE | \
     CAN_MULTI_STATEMENTS | CAN_MULTI_RESULTS | CAN_PREPARED_MULTI_RESULTS)

#define LOGIN_DATABASE_MAX 192

/* How a client wants its session on a server to begin. */
struct login_wishes {
    uint32_t capabilities; /* among SESSION_CAPABILITIES */
    uint8_t collation;
    char database[LOGIN_DATABASE_MAX + 1];
};
