/*
 * The life of a statement. It is a series of steps, the first of which picks the command, and then
 * perhaps a listing. advance() runs them until the answer is complete, or until the statement has
 * to wait: for statement_done, for the client to read, or for its next turn on the loop.
 */
#include "proxy/sql/expr.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "proxy/admin/tables.h"
#include "proxy/relay.h"
#include "proxy/sql/sql.h"
#include "proxy/wire/reply.h"
#include "proxy/wire/session.h"

#include <ctype.h>

#define TURN_US 1000
#define DESCRIPTION_MAX 1000

struct statement *statement_new(const char *text, size_t size, struct dialect dialect)
{
    struct statement *statement = xcalloc(1, sizeof *statement);
    statement->waiting_tail = &statement->waiting;
    statement->result.to_send = UINT64_MAX;
    statement->has_failed = !tokenize(text, size, dialect, &statement->tokens, &statement->failure);
    if (!statement->has_failed && size > 0)
        statement->text = statement_own(statement, xmemdup(text, size));
    return statement;
}

void statement_free(struct statement *statement)
{
    result_free(&statement->result);
    exprs_free(statement->exprs);
    tokens_free(&statement->tokens);
    buf_free(&statement->expected);
    for (size_t i = 0; i < statement->owned_count; i++)
        free(statement->owned[i]);
    free(statement->owned);
    free(statement);
}

void *statement_own(struct statement *statement, void *memory)
{
    statement->owned = array_grow(statement->owned, &statement->owned_capacity,
                                  statement->owned_count + 1, sizeof memory);
    return statement->owned[statement->owned_count++] = memory;
}

struct relay *statement_relay(const struct statement *statement)
{
    return statement->relay;
}

struct session *statement_session(const struct statement *statement)
{
    return statement->session;
}

bool statement_said(const struct statement *statement, const char *word)
{
    for (size_t i = statement->words_start; i < statement->words_end; i++)
        if (strcasecmp(statement->tokens.items[i].text, word) == 0)
            return true;
    return false;
}

char *statement_describe(const struct statement *statement)
{
    struct buf text = {0};
    const struct token *first = statement->tokens.items;
    for (const struct token *token = first; token->kind != TOKEN_END; token++) {
        if (token > first && token->is_secret && token[-1].is_secret)
            continue;
        if (token > first && token->start > token[-1].end)
            buf_put_u8(&text, ' ');
        if (token->is_secret)
            buf_put_text(&text, "<secret>");
        else
            buf_put(&text, statement->text + token->start,
                    MIN(token->end - token->start, DESCRIPTION_MAX + 1));
        if (text.len > DESCRIPTION_MAX) {
            text.len = DESCRIPTION_MAX;
            while ((text.data[text.len] & 0xc0) == 0x80 && text.len > 0)
                text.len--;
            buf_put_text(&text, "...");
            break;
        }
    }
    return buf_take_text(&text);
}

void statement_log_change(struct statement *statement)
{
    if (statement->is_logged)
        return;
    statement->is_logged = true;
    char *text = statement_describe(statement);
    log_info("%s sent: %s", session_name(statement->session).text, text);
    free(text);
}

static enum role least_role(enum access access)
{
    static const enum role roles[] = {
        [ACCESS_READ] = ROLE_MONITOR, [ACCESS_LOG] = ROLE_REPLICA, [ACCESS_ADMIN] = ROLE_ADMIN};
    return roles[access];
}

const char *access_name(enum access access)
{
    return access == ACCESS_READ ? "any" : role_name(least_role(access));
}

bool statement_require(const struct statement *statement, enum access access, const char *action,
                       struct error *err)
{
    const struct session *session = statement->session;
    return session->role >= least_role(access) ||
           fail_code(err, ERROR_PRIVILEGE_NEEDED,
                     "Access denied; %s needs the %s role, and '%s' has the %s role", action,
                     access_name(access), session->user, role_name(session->role));
}

bool statement_dispatch(struct statement *statement, struct error *err)
{
    if (statement->tokens.count == 1)
        return true; /* only comments, which the mysql shell sends as a query of their own */

    const struct command *chosen = NULL;
    size_t most = 0;
    for (size_t i = 0; command_tables[i]; i++) {
        for (const struct command *command = command_tables[i]; command->words; command++) {
            size_t taken = match_words(statement, command->words);
            if (taken > most) {
                most = taken;
                chosen = command;
            }
        }
    }
    if (!chosen) {
        error_set_syntax(statement, err);
        return fail_wrap(err, "The relay has no such statement (see SHOW HELP)");
    }
    statement->words_start = statement->at;
    statement->words_end = statement->at += most;

    if (chosen->changes)
        statement_log_change(statement);
    return statement_require(statement, chosen->access, chosen->words, err) &&
           chosen->run(statement, err);
}

void statement_then(struct statement *statement, statement_step_fn *step)
{
    statement->next_step = step;
}

struct statement *statement_defer(struct statement *statement)
{
    statement->is_deferred = true;
    return statement;
}

void statement_on_cancel(struct statement *statement, void (*cancel)(void *arg), void *arg)
{
    statement->cancel = cancel;
    statement->cancel_arg = arg;
}

void statement_abandon(void *arg)
{
    struct statement *statement = arg;
    statement->session->sql->running = NULL;
    statement->session = NULL;
    if (statement->is_advancing || (statement->is_deferred && !statement->cancel))
        return; /* advance() frees it */
    if (statement->is_deferred)
        statement->cancel(statement->cancel_arg);
    statement_free(statement);
}

static void conclude(struct statement *statement)
{
    struct session *session = statement->session;
    struct error *failure = &statement->failure;
    if (!statement->has_failed)
        result_finish(statement);

    if (statement->has_failed) {
        failure->code = failure->code ? failure->code : ERROR_UNKNOWN;
        session->sql->last_error = *failure;
        reply_failure(session, failure);
        if (statement->is_logged)
            log_info("the statement of %s failed: %s", session_name(session).text,
                     failure->message);
    } else if (!statement->keeps_last_error) {
        session->sql->last_error.code = 0;
    }
    session->sql->running = NULL;
    statement_free(statement);
}

static bool has_work(const struct statement *statement)
{
    return statement->session && !statement->has_failed && !statement->is_deferred &&
           (statement->next_step || result_wants_more(statement));
}

static void stop_waiting(struct statement *statement, const struct error *failure)
{
    statement->is_deferred = false;
    statement->cancel = NULL;
    if (failure && !statement->has_failed) {
        statement->has_failed = true;
        statement->failure = *failure;
    }
}

static void take_step(struct statement *statement)
{
    struct result *result = &statement->result;
    statement_step_fn *step = statement->next_step;
    statement->next_step = NULL;
    statement->work = 0;
    struct error err = {0};
    if (step && !step(statement, &err))
        stop_waiting(statement, &err);
    else if (!step && !result->more(statement, result->cursor))
        result->more = NULL;
}

static void advance(void *arg)
{
    struct statement *statement = arg;
    uint64_t turn_ends = steady_us() + TURN_US;
    statement->is_advancing = true;
    while (has_work(statement)) {
        take_step(statement);
        if (statement->session &&
            (reply_is_congested(statement->session) || steady_us() >= turn_ends))
            break;
    }
    statement->is_advancing = false;

    struct session *session = statement->session;
    if (!session) {
        if (!statement->is_deferred)
            statement_free(statement);
    } else if (!statement->is_deferred && !has_work(statement)) {
        conclude(statement);
    } else if (session->state == SESSION_CLOSED) {
        statement_abandon(statement);
    } else {
        reply_defer(session, statement_abandon, statement);
        if (!statement->is_deferred)
            reply_when_drained(session, advance);
    }
}

void statement_done(void *arg, const struct error *failure)
{
    struct statement *statement = arg;
    stop_waiting(statement, failure);
    if (!statement->is_advancing)
        advance(statement);
}

static bool is_blank(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] && text[i] != ';' && !isspace((unsigned char)text[i]))
            return false;
    return true;
}

static bool refuse_as_empty(struct statement *statement UNUSED, struct error *err)
{
    return fail_code(err, ERROR_EMPTY_QUERY, "Query was empty");
}

void sql_execute(struct session *session, const char *text, size_t size)
{
    struct statement *statement =
        statement_new(text, size, dialect_of_version(relay_version(session->relay)));
    statement->relay = session->relay;
    statement->session = session;
    session->sql->running = statement;
    statement_then(statement, is_blank(text, size) ? refuse_as_empty : statement_dispatch);
    advance(statement);
}
