/* The two families of servers. Each layer keeps what differs in one table, indexed by this. */
#pragma once

#include <string.h>

enum flavour { FLAVOUR_MARIADB, FLAVOUR_MYSQL };
#define FLAVOUR_COUNT 2

static inline enum flavour flavour_of_version(const char *version)
{
    return strcasestr(version, "mariadb") ? FLAVOUR_MARIADB : FLAVOUR_MYSQL;
}

static inline const char *flavour_name(enum flavour flavour)
{
    return flavour == FLAVOUR_MARIADB ? "MariaDB" : "MySQL";
}
