/* Sizes and flags inside event bodies, which only the decoders in this folder may use. */
#pragma once

#include "common/reader.h"

#define SERVER_VERSION_SIZE 50

enum mariadb_gtid_flag {
    MARIADB_GTID_STANDALONE = 0x01,
    MARIADB_GTID_HAS_COMMIT_ID = 0x02,
    MARIADB_GTID_DDL = 0x20,
    MARIADB_GTID_XA_START = 0x40,
    MARIADB_GTID_XA_END = 0x80,
};

enum mariadb_gtid_extra {
    MARIADB_EXTRA_ENGINES = 0x01,
    MARIADB_EXTRA_ALTER_ENDS = 0x0c,
    MARIADB_EXTRA_THREAD = 0x10,
};

/* The codes of a QUERY event's status variables. */
enum query_status_code {
    STATUS_FLAGS = 0,
    STATUS_SQL_MODE = 1,
    STATUS_AUTO_INCREMENT = 3,
    STATUS_CHARSET = 4,
    STATUS_TIME_ZONE = 5,
    STATUS_CATALOG = 6,
    STATUS_TIME_NAMES = 7,
    STATUS_DATABASE_CHARSET = 8,
    STATUS_UPDATED_TABLES = 9,
    STATUS_DATA_WRITTEN = 10,
    STATUS_INVOKER = 11,
    STATUS_DATABASES = 12,
    STATUS_MICROSECONDS = 13,
    STATUS_EXPLICIT_DEFAULTS = 16,
    STATUS_DDL_XID = 17,
};
/* Moves `status` to the value of that variable. False if it is not found. In query.c. */
bool query_find_status(struct reader *status, enum query_status_code wanted);
