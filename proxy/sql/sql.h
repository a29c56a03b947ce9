/* The statement language, as a connection sees it. The same on the port and on the admin socket. */
#pragma once

#include "common/error.h"

struct session;
struct sql_session;
struct timeline;

/* What a connection's statements have set. Freeing it abandons a statement that still runs. */
MUST_CHECK struct sql_session *sql_session_new(void);
void sql_session_free(struct sql_session *sql); /* NULL is fine */

/* Answers through proxy/wire/reply.h exactly once, now or later. The text is copied. */
void sql_execute(struct session *session, const char *text, size_t size);

/*
 * The name is without its @, in any case. NULL if the variable is unset or NULL; numbers are given
 * as text. Valid until the session's next statement.
 */
const char *sql_user_variable(const struct sql_session *sql, const char *name);
/* The same for a system variable that this session has set, such as skip_replication ("1"). */
const char *sql_session_variable(const struct sql_session *sql, const char *name);

/*
 * The timeline in which this session's file names lie: the one that @binrelay_timeline names, or
 * else the current one. Fails if there is no such timeline, or none yet.
 */
MUST_CHECK struct timeline *sql_timeline(const struct session *session, struct error *err);
