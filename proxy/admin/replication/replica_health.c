/* SHOW REPLICA HEALTH. */
#include "proxy/admin/tables.h"

#include "common/mem.h"
#include "proxy/health/health.h"

#include <string.h>

struct health_listing {
    struct health_survey *survey; /* NULL before the first step */
    struct replica_health row;
};

/* The server's own words follow the error's number. They can quote a row or a statement. */
static void add_error(struct statement *statement, const struct replica_health *row)
{
    const char *text = row->error.message, *number = strstr(text, " with error ");
    const char *quote = number && strstr(text, "SQL thread") ? strchr(number, ':') : NULL;
    if (quote && statement_caller(statement)->role == ROLE_MONITOR)
        result_printf(statement, "%.*s", (int)(quote - text), text);
    else
        result_text(statement, text);
}

static void add_row(struct statement *statement, const struct replica_health *row)
{
    result_text(statement, address_format(&row->key.address).text);
    result_uint_if(statement, row->server_id != 0, row->server_id);
    result_text(statement, replica_state_name(row->state));
    result_take(statement, row->applied ? gtid_set_format(row->applied) : NULL);
    result_uint_if(statement, row->has_lag, row->seconds_behind);
    result_take(statement, row->errant ? gtid_set_format_state(row->errant) : NULL);
    result_take(statement, row->verified ? gtid_set_format(row->verified) : NULL);
    result_uint_if(statement, row->is_watched, row->drifted_rows);
    add_error(statement, row);
}

/* Only an admin may have the primary's password sent to an address that a client has registered. */
static bool may_log_in(const struct statement *statement)
{
    return statement_caller(statement)->role == ROLE_ADMIN ||
           diffs_have_own_account(statement_config(statement));
}

static void close_survey(void *arg)
{
    struct health_listing *listing = arg;
    if (listing->survey)
        health_survey_close(listing->survey);
    listing->survey = NULL;
}

static bool list_next(struct statement *statement, void *arg)
{
    struct health_listing *listing = arg;
    struct health *health = statement_host(statement)->health;
    if (!listing->survey) {
        listing->survey = health_survey_open(health, may_log_in(statement), statement_done,
                                             statement_defer(statement));
        statement_on_cancel(statement, close_survey, listing);
        return true;
    }
    if (!health_next(health, &listing->row))
        return false;
    add_row(statement, &listing->row);
    return true;
}

static void release_listing(void *listing)
{
    close_survey(listing);
    free(listing);
}

static bool show_health(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Address", VALUE_TEXT},       {"Server_Id", VALUE_UINT},      {"State", VALUE_TEXT},
        {"Applied_Gtid", VALUE_TEXT},  {"Seconds_Behind", VALUE_UINT}, {"Errant_Gtid", VALUE_TEXT},
        {"Verified_Gtid", VALUE_TEXT}, {"Drifted_Rows", VALUE_UINT},   {"Error", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, list_next, release_listing,
                    xcalloc(1, sizeof(struct health_listing)));
    return true;
}

const struct command replica_health_commands[] = {
    {"SHOW REPLICA HEALTH", NULL, ACCESS_READ, false,
     "What each replica has applied, its lag, and what is wrong with it.", show_health},
    {0},
};
