/* TLS on a link to a server. These calls block, and any thread may make them. */
#pragma once

#include "common/error.h"
#include "common/protocol/tls_options.h"

#include <openssl/types.h>

/* The state for one connection. It reads the files of `options` only if they are new or changed. */
MUST_CHECK SSL *sql_tls_new(const struct tls_options *options, struct error *err);
/* Shakes hands on the non-blocking socket `fd`, and makes the checks that `mode` asks for. */
MUST_CHECK bool sql_tls_connect(SSL *tls, int fd, enum tls_mode mode, const char *host,
                                struct error *err);
/* Whether a link could use the files of `options`. */
MUST_CHECK bool sql_tls_check_files(const struct tls_options *options, struct error *err);
