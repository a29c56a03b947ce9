/*
 * How to run statements. They run for a caller, which is a role and a place for the answer, so they
 * need no socket: a port, the admin socket and a test all use these same calls.
 */
#pragma once

#include "common/error.h"
#include "config/user.h"
#include "proxy/sql/value.h"

struct language;
struct session;
struct sql_session;

/*
 * Takes the answers. Each statement gets exactly one, at once or on a later turn of the loop:
 *
 *     ok      or      error      or      columns, the cells row by row, and then end or error
 *
 * None of these functions may call back into proxy/sql.
 */
struct result_sink {
    void (*ok)(void *arg);
    void (*error)(void *arg, const struct error *failure);
    void (*columns)(void *arg, const struct heading *columns, size_t count);
    void (*cell)(void *arg, const char *text); /* valid UTF-8, or NULL */
    void (*end)(void *arg);

    /* Whether so much is unread that the statement should yield after this row. */
    bool (*is_congested)(void *arg);
    /* The statement has more to do. Call sql_resume on a later turn, once the rows are read. */
    void (*yield)(void *arg);
};

/* On whose behalf statements run. All but `name` is borrowed until sql_session_free. */
struct caller {
    enum role role;
    const struct result_sink *sink;
    void *arg;

    const char *name;                   /* for the log */
    const char *user, *host, *database; /* the last is "" if there is none */
    struct session *session;            /* its connection, or NULL; proxy/sql never looks inside */
};

/* Holds a caller's variables and its running statement. Freeing it abandons that statement. */
MUST_CHECK struct sql_session *sql_session_new(const struct language *language,
                                               const struct caller *caller);
void sql_session_free(struct sql_session *sql); /* NULL is fine */
void sql_set_role(struct sql_session *sql, enum role role);

/* Starts a statement, while no other runs. The text is copied. */
void sql_execute(struct sql_session *sql, const char *text, size_t size);
/* The same for a statement with a question mark for each of these values, which are copied too. */
void sql_execute_prepared(struct sql_session *sql, const char *text, size_t size,
                          const struct value *parameters, size_t count);
/* Goes on with a statement that has yielded. */
void sql_resume(struct sql_session *sql);
/* Ends the running statement, if there is one. The sink hears no more of it. */
void sql_abandon(struct sql_session *sql);
/* The running statement as statement_describe gives it, or NULL. The caller frees it. */
MUST_CHECK char *sql_describe_running(const struct sql_session *sql);

struct statement_shape {
    size_t parameter_count;
    struct heading *columns; /* only of a SELECT; the caller frees them and their names */
    size_t column_count;
};
/*
 * Looks at a statement that is to be executed with parameters, and runs nothing. Of a SELECT it
 * checks all the syntax, and of others the first words. The sink hears nothing.
 */
MUST_CHECK bool sql_prepare(struct sql_session *sql, const char *text, size_t size,
                            struct statement_shape *shape, struct error *err);

/* About how many bytes the session's variables and its running statement hold. */
size_t sql_memory(const struct sql_session *sql);
/* For a session that will run no more statements. Values as short as a uuid stay readable. */
void sql_drop_long_variables(struct sql_session *sql);

/*
 * The name is without its @, in any case. NULL if the variable is unset or NULL; numbers are given
 * as text. Valid until the session's next statement.
 */
const char *sql_user_variable(const struct sql_session *sql, const char *name);
/* The same for a system variable that this session has set, such as skip_replication ("1"). */
const char *sql_session_variable(const struct sql_session *sql, const char *name);
/* Sets what those two give. The name is a user variable's, or @ and a system variable's. */
MUST_CHECK bool sql_set_variable(struct sql_session *sql, const char *name, const char *text,
                                 struct error *err);
