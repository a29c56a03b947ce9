/*
 * What a file of statements needs: the row that declares one, and the calls with which its handler
 * reads the arguments and answers. proxy/admin/tables.h says where a new statement goes.
 *
 * A handler is called after its words have matched and the role has been checked. It reads the
 * rest, calls expect_end before it changes anything, and then does one of these:
 *
 *   - returns false: the client gets `err` (as error 1105 if it has no code);
 *   - returns true: the client gets OK, or the rows that were added since result_begin;
 *   - calls result_continue and returns true: more rows are asked for as the client reads;
 *   - calls statement_defer and returns true: the answer ends with statement_done.
 */
#pragma once

#include "common/error.h"
#include "proxy/sql/sql.h"
#include "proxy/sql/value.h"

struct statement;

enum access {
    ACCESS_READ,  /* every role */
    ACCESS_LOG,   /* it shows the data in the log: the roles that may stream it */
    ACCESS_ADMIN, /* the admin role */
};
/* "any", or the least role that it admits. */
const char *access_name(enum access access);

struct command {
    /*
     * The words that select it, such as "SHOW [ALL] GAPS" or "PURGE BINARY|MASTER LOGS". The row
     * that matches the most words wins. MASTER also matches SOURCE and REPLICATION SOURCE, SLAVE[S]
     * matches REPLICA[S], and the other way round; so does MASTER_HOST match SOURCE_HOST.
     */
    const char *words;
    const char *arguments; /* for HELP, such as "id|LAST"; may be NULL */
    enum access access;
    bool changes; /* logged with who sent it; what follows a word with PASSWORD in it is masked */
    const char *help;
    bool (*run)(struct statement *statement, struct error *err);
};
/* A table is an array of them that ends in {0}. */

const struct language *statement_language(const struct statement *statement);
/* NULL once the caller has gone or the statement was killed, which no handler or listing sees. */
const struct caller *statement_caller(const struct statement *statement);
/* As sql_user_variable. */
const char *statement_user_variable(const struct statement *statement, const char *name);
/* Whether the client wrote exactly this word among those that selected the command. */
bool statement_said(const struct statement *statement, const char *word);

/* For a command that only sometimes needs the admin role, or only sometimes changes something. */
MUST_CHECK bool statement_require(const struct statement *statement, enum access access,
                                  const char *action, struct error *err);
void statement_log_change(struct statement *statement);

/*
 * Reading. An accept_ call takes what it names if that comes next, and otherwise nothing. An
 * expect_ call fails with a syntax error instead, which says where, and lists all that was tried
 * there. `what` names the thing in that list: "a pin's name". Texts hold no NUL, and live as long
 * as the statement.
 */

/* All the words or none, in the notation of command.words. */
bool accept_words(struct statement *statement, const char *words);
bool accept_symbol(struct statement *statement, const char *symbol);
bool accept_string(struct statement *statement, const char *what, const char **text);
/* A bare word, or one in backticks. */
bool accept_name(struct statement *statement, const char *what, const char **name);
bool accept_uint(struct statement *statement, const char *what, uint64_t *number);
/* Any number without a sign, such as 30 or 0.5. */
bool accept_real(struct statement *statement, const char *what, double *number);

MUST_CHECK bool expect_words(struct statement *statement, const char *words, struct error *err);
MUST_CHECK bool expect_symbol(struct statement *statement, const char *symbol, struct error *err);
MUST_CHECK bool expect_string(struct statement *statement, const char *what, const char **text,
                              struct error *err);
MUST_CHECK bool expect_name(struct statement *statement, const char *what, const char **name,
                            struct error *err);
MUST_CHECK bool expect_uint(struct statement *statement, const char *what, uint64_t *number,
                            struct error *err);
/* Any expression that is not NULL, as text: '2026-01-31', 42, @name, NOW() - INTERVAL 3 DAY. */
MUST_CHECK bool expect_value(struct statement *statement, const char *what, const char **text,
                             struct error *err);
MUST_CHECK bool expect_end(struct statement *statement, struct error *err);
/* In place of expect_end before a listing: [LIKE 'first column' | WHERE ...] [LIMIT [n,] n]. */
MUST_CHECK bool expect_filter(struct statement *statement, struct error *err);
/* The syntax error for when every accept_ call has said no, and its form like `fail`. */
void error_set_syntax(struct statement *statement, struct error *err);
#define fail_syntax(statement, err) (error_set_syntax(statement, err), false)

/*
 * Answering with rows. A row is complete once it has a cell for each column. Cells are copied.
 * Rows that come after the statement has had its turn are queued, and filtered on later turns.
 */

void result_begin(struct statement *statement, const struct heading *columns, size_t count);
void result_text(struct statement *statement, const char *text); /* NULL gives NULL */
void result_printf(struct statement *statement, const char *format, ...) PRINTF_LIKE(2, 3);
/* Takes the text, and frees it. */
void result_take(struct statement *statement, char *text);
void result_int(struct statement *statement, int64_t number);
void result_uint(struct statement *statement, uint64_t number);
void result_real(struct statement *statement, double number, unsigned decimals);
void result_time(struct statement *statement, int64_t seconds_since_1970);
void result_null(struct statement *statement);
/* These two give NULL for what is not known. */
void result_uint_if(struct statement *statement, bool is_known, uint64_t number);
void result_time_if(struct statement *statement, bool is_known, int64_t seconds_since_1970);

/*
 * For listings of any length. `more` adds a row or a few, and returns false when no more follow. It
 * is called over many turns of the loop, so `cursor` holds keys and not pointers to what may go
 * away. `release` (often free; may be NULL) is called once, however the listing ends. `more` may
 * call statement_defer, and is then called again after statement_done.
 */
typedef bool result_more_fn(struct statement *statement, void *cursor);
void result_continue(struct statement *statement, result_more_fn *more, void (*release)(void *),
                     void *cursor);
/* Whether the statement has had its turn. A `more` that adds many rows at a time stops then. */
bool statement_should_yield(const struct statement *statement);
/* Says how much the handler or its cursor now holds, if that can be more than a few KiB. */
void statement_set_memory(struct statement *statement, size_t bytes);

/*
 * Answering later. The statement stays valid until statement_done, also if its client goes away,
 * after which rows are dropped. Both fit a call that takes a done_fn and its argument:
 *
 *     state_commit(state, batch, statement_done, statement_defer(statement));
 *
 * A handler that returns false is not waited for, also after this call.
 */
struct statement *statement_defer(struct statement *statement);
/* Ends the statement `arg` as a handler's return does; `failure` is NULL on success. It may also be
 * called inside the handler. */
void statement_done(void *arg, const struct error *failure);
/* If the client goes away or the statement is killed, `cancel` is called in place of waiting for
 * statement_done, which must then not be called. */
void statement_on_cancel(struct statement *statement, void (*cancel)(void *arg), void *arg);
/* statement_defer for a listing whose `release` cancels the wait, so that it needs no `cancel`. */
void statement_defer_listing(struct statement *statement);
