/* A server's address as people write it: "db1:3306", "10.0.0.1:3306" or "[::1]:3306". */
#pragma once

#include "common/error.h"

#include <stdint.h>

#define HOST_MAX 255
#define SERVER_PORT 3306 /* of a server whose address names none */

struct address {
    char host[HOST_MAX + 1]; /* without brackets */
    uint16_t port;
};

struct address_text {
    char text[HOST_MAX + sizeof "[]:65535"];
};

/* With a `default_port` of 0 the text must name a port. */
MUST_CHECK bool address_parse(const char *text, uint16_t default_port, struct address *address,
                              struct error *err);
struct address_text address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
