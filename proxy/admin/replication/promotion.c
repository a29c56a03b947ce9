/* PROMOTE: its options, and its steps as rows. */
#include "proxy/failover/promotion.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/admin/arguments.h"
#include "proxy/admin/tables.h"

#define TIMEOUT_MIN_MS 100
#define TIMEOUT_MAX_MS (24 * 3600 * 1000ULL)

static bool read_switch(const char *name, const char *value, bool *is_on, struct error *err)
{
    *is_on = !strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "on");
    return *is_on || !strcmp(value, "0") || !strcasecmp(value, "false") ||
           !strcasecmp(value, "off") ||
           fail_code(err, ERROR_WRONG_ARGUMENTS, "%s must be true or false", name);
}

static bool set_option(struct promotion_options *options, const char *name, const char *value,
                       struct error *err)
{
    if (strcasecmp(name, "dry_run") == 0)
        return read_switch(name, value, &options->is_dry_run, err);
    if (strcasecmp(name, "prepare") == 0)
        return read_switch(name, value, &options->only_prepares, err);
    if (strcasecmp(name, "force") == 0)
        return read_switch(name, value, &options->is_forced, err);
    if (strcasecmp(name, "timeout") != 0)
        return fail_code(
            err, ERROR_WRONG_ARGUMENTS,
            "PROMOTE has no option '%.64s'; it has dry_run, prepare, force and timeout", name);
    return (duration_parse(value, &options->timeout_ms, err) &&
            options->timeout_ms >= TIMEOUT_MIN_MS && options->timeout_ms <= TIMEOUT_MAX_MS) ||
           fail_code(err, ERROR_WRONG_ARGUMENTS,
                     "timeout must be a duration from 100ms to 1d, such as '5m'");
}

static bool read_options(struct statement *statement, struct promotion_options *options,
                         struct error *err)
{
    const char *name, *value;
    do {
        if (!expect_option(statement, &name, &value, err) || !set_option(options, name, value, err))
            return false;
    } while (accept_symbol(statement, ","));
    return true;
}

/* The answer waits between its rows, so that each is sent when its step is done. */
struct promotion_listing {
    struct statement *statement;
    struct promotion *promotion; /* NULL once it has ended */
    bool is_waiting, has_failed;
    struct error failure;
};

static void wake(struct promotion_listing *listing)
{
    if (!listing->is_waiting)
        return;
    listing->is_waiting = false;
    statement_done(listing->statement, NULL);
}

static void on_row(void *arg, const char *step, const char *server, const char *text,
                   const char *result)
{
    struct promotion_listing *listing = arg;
    result_text(listing->statement, step);
    result_text(listing->statement, server);
    result_text(listing->statement, text);
    result_text(listing->statement, result);
    wake(listing);
}

static void on_promoted(void *arg, const struct error *failure)
{
    struct promotion_listing *listing = arg;
    listing->promotion = NULL;
    listing->has_failed = failure;
    if (failure)
        listing->failure = *failure;
    wake(listing);
}

static void stop_waiting(void *listing)
{
    ((struct promotion_listing *)listing)->is_waiting = false;
}

static bool more_steps(struct statement *statement, void *cursor)
{
    struct promotion_listing *listing = cursor;
    if (listing->promotion) {
        listing->is_waiting = true;
        statement_on_cancel(statement_defer(statement), stop_waiting, listing);
    } else if (listing->has_failed) {
        statement_done(statement_defer(statement), &listing->failure);
    }
    return listing->promotion || listing->has_failed;
}

static void release_listing(void *cursor)
{
    struct promotion_listing *listing = cursor;
    if (listing->promotion)
        promotion_abandon(listing->promotion);
    free(listing);
}

static bool promote(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {{"Step", VALUE_TEXT},
                                             {"Server", VALUE_TEXT},
                                             {"Statement", VALUE_TEXT},
                                             {"Result", VALUE_TEXT}};
    struct promotion_options options = {.timeout_ms =
                                            statement_config(statement)->failover.timeout_ms};
    const char *candidate;
    if (!expect_string(statement, "a server's 'host:port'", &candidate, err) ||
        !address_parse(candidate, SERVER_PORT, &options.candidate, err) ||
        (accept_words(statement, "WITH") && !read_options(statement, &options, err)) ||
        !expect_end(statement, err))
        return false;
    struct promotion_listing *listing = xcalloc(1, sizeof *listing);
    listing->statement = statement;
    listing->promotion =
        promotion_start(statement_host(statement)->failover, &options,
                        (struct promotion_observer){on_row, on_promoted, listing}, err);
    if (!listing->promotion) {
        free(listing);
        return false;
    }
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, more_steps, release_listing, listing);
    return true;
}

const struct command promotion_commands[] = {
    {"PROMOTE", "'host:port' [WITH name = value, ...]", ACCESS_ADMIN, true,
     "Makes that server the primary. The options are dry_run, prepare, force and timeout.",
     promote},
    {0},
};
