/*
 * The life of a statement. It is a series of steps, the first of which picks the command, and then
 * perhaps a listing. advance() runs them until the answer is complete, or until the statement has
 * to wait: for statement_done, for the client to read, or for its next turn on the loop.
 */
#include "proxy/sql/expr.h"

#include "common/client/sql_text.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "common/protocol/packet.h"

#define TURN_US 1000
#define DESCRIPTION_MAX 1000

struct statement *statement_new(const struct language *language, const char *text, size_t size)
{
    struct token_dialect dialect =
        token_dialect_of(language->flavour(language->host), language->version(language->host));
    struct statement *statement = xcalloc(1, sizeof *statement);
    statement->language = language;
    statement->waiting_tail = &statement->waiting;
    statement->result.to_send = UINT64_MAX;
    STAILQ_INIT(&statement->result.queue);
    STAILQ_INIT(&statement->result.grouping.groups);
    statement->usage.text_bytes = size;
    statement->has_failed = !tokenize(text, size, dialect, &statement->tokens, &statement->failure);
    if (!statement->has_failed && size > 0)
        statement->text = statement_own(statement, xmemdup(text, size));
    return statement;
}

void statement_free(struct statement *statement)
{
    result_free(&statement->result);
    exprs_free(statement->exprs);
    expr_forget_readings(statement);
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

const struct language *statement_language(const struct statement *statement)
{
    return statement->language;
}

const struct caller *statement_caller(const struct statement *statement)
{
    return statement->sql ? &statement->sql->caller : NULL;
}

const char *statement_user_variable(const struct statement *statement, const char *name)
{
    return sql_user_variable(statement->sql, name);
}

bool statement_said(const struct statement *statement, const char *word)
{
    for (size_t i = statement->words_start; i < statement->words_end; i++)
        if (strcasecmp(statement->tokens.items[i].text, word) == 0)
            return true;
    return false;
}

/* A parameter is shown as its value, so that the log says what was changed. */
static void put_token(struct buf *text, const struct statement *statement,
                      const struct token *token)
{
    if (token->is_secret) {
        buf_put_text(text, "<secret>");
    } else if (token->bound.text) {
        char *start = xstrndup(token->bound.text, DESCRIPTION_MAX + 1);
        (value_is_number(&token->bound) ? buf_put_text : sql_put_string)(text, start);
        free(start);
    } else {
        buf_put(text, statement->text + token->start,
                MIN(token->end - token->start, DESCRIPTION_MAX + 1));
    }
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
        put_token(&text, statement, token);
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
    log_info("%s sent: %s", statement->sql->caller.name, text);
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
    const struct caller *caller = &statement->sql->caller;
    return caller->role >= least_role(access) ||
           fail_code(err, ERROR_PRIVILEGE_NEEDED,
                     "Access denied; %s needs the %s role, and '%s' has the %s role", action,
                     access_name(access), caller->user, role_name(caller->role));
}

const struct command *statement_choose(struct statement *statement, struct error *err)
{
    const struct command *chosen = NULL;
    size_t most = 0;
    for (const struct command *const *table = statement->language->commands; *table; table++) {
        for (const struct command *command = *table; command->words; command++) {
            size_t taken = match_words(statement, command->words);
            if (taken > most) {
                most = taken;
                chosen = command;
            }
        }
    }
    if (!chosen) {
        error_set_syntax(statement, err);
        error_wrap(err, "The relay has no such statement (see SHOW HELP)");
        return NULL;
    }
    statement->words_start = statement->at;
    statement->words_end = statement->at += most;
    return chosen;
}

bool statement_dispatch(struct statement *statement, struct error *err)
{
    if (statement->tokens.count == 1)
        return true; /* only comments, which the mysql shell sends as a query of their own */
    const struct command *chosen = statement_choose(statement, err);
    if (!chosen)
        return false;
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

static void leave_to_release(UNUSED void *arg)
{
}

void statement_defer_listing(struct statement *statement)
{
    statement_on_cancel(statement_defer(statement), leave_to_release, NULL);
}

void sql_abandon(struct sql_session *sql)
{
    struct statement *statement = sql->running;
    if (!statement)
        return;
    sql->running = NULL;
    statement->sql = NULL;
    if (statement->is_advancing || (statement->is_deferred && !statement->cancel))
        return; /* advance() frees it */
    if (statement->is_deferred)
        statement->cancel(statement->cancel_arg);
    statement_free(statement);
}

static void conclude(struct statement *statement)
{
    struct sql_session *sql = statement->sql;
    struct error *failure = &statement->failure;
    if (!statement->has_failed)
        result_finish(statement);

    if (statement->has_failed) {
        failure->code = failure->code ? failure->code : ERROR_UNKNOWN;
        sql->last_error = *failure;
        sql->caller.sink->error(sql->caller.arg, failure);
        if (statement->is_logged)
            log_info("the statement of %s failed: %s", sql->caller.name, failure->message);
    } else if (!statement->keeps_last_error) {
        sql->last_error.code = 0;
    }
    sql->running = NULL;
    statement_free(statement);
}

static bool has_work(const struct statement *statement)
{
    return statement->sql && !statement->has_failed && !statement->is_deferred &&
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
    statement_step_fn *step = statement->next_step;
    statement->next_step = NULL;
    statement->usage.step_work = 0;
    struct error err = {0};
    if (step && !step(statement, &err))
        stop_waiting(statement, &err);
    else if (!step)
        result_take_step(statement);
    expr_forget_readings(statement);
}

static void advance(struct statement *statement)
{
    const struct caller *caller = statement_caller(statement);
    uint64_t turn_ends = steady_us() + TURN_US;
    statement->is_advancing = true;
    while (has_work(statement)) {
        take_step(statement);
        if (statement_should_yield(statement) || steady_us() >= turn_ends ||
            (statement->sql && caller->sink->is_congested(caller->arg)))
            break;
    }
    statement->usage.turn_work = 0;
    statement->is_advancing = false;

    if (statement->is_deferred)
        return;
    if (!statement->sql)
        statement_free(statement);
    else if (has_work(statement))
        caller->sink->yield(caller->arg);
    else
        conclude(statement);
}

void statement_done(void *arg, const struct error *failure)
{
    struct statement *statement = arg;
    stop_waiting(statement, failure);
    if (statement->is_advancing)
        return;
    /* Many waits can end in one turn, so what may be costly is left for the caller to schedule. */
    const struct caller *caller = statement_caller(statement);
    if (has_work(statement) || (caller && statement->exprs && statement->result.columns))
        caller->sink->yield(caller->arg);
    else
        advance(statement);
}

void statement_start(struct statement *statement, struct sql_session *sql)
{
    sql->running = statement;
    statement->sql = sql;
    statement_then(statement, statement_dispatch);
    advance(statement);
}

void sql_resume(struct sql_session *sql)
{
    advance(sql->running);
}

char *sql_describe_running(const struct sql_session *sql)
{
    return sql->running ? statement_describe(sql->running) : NULL;
}
