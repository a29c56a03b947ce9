/* binrelay promote: has the running relay carry out a promotion, and prints each step. */
#include "proxy/cli/cli.h"

#include "common/client/sql_text.h"
#include "proxy/cli/admin_client.h"
#include "proxy/wire/codec/escape.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum step_column { STEP, SERVER, STATEMENT, RESULT };

struct promote_arguments {
    const char *config_path, *timeout;
    bool is_dry_run, only_prepares, is_forced;
    struct address candidate;
};

static const char *cell(const json_t *values, enum step_column column)
{
    return cell_text(json_array_get(values, column));
}

/* A server's error may hold anything, also what a terminal would obey. */
static void put_escaped(struct buf *line, const char *text)
{
    escape_as_cell(line, text, strlen(text));
}

static void print_step(void *arg UNUSED, const json_t *names UNUSED, const json_t *values)
{
    if (!values)
        return;
    struct buf line = {0};
    buf_printf(&line, "%-8s  %s  ", cell(values, STEP), cell(values, SERVER));
    put_escaped(&line, cell(values, STATEMENT));
    buf_put_text(&line, *cell(values, STATEMENT) ? ": " : "");
    put_escaped(&line, cell(values, RESULT));
    puts(buf_text(&line));
    fflush(stdout);
    buf_free(&line);
}

static char *promote_statement(const struct promote_arguments *arguments)
{
    struct buf sql = {0};
    buf_put_text(&sql, "PROMOTE ");
    sql_put_string(&sql, address_format(&arguments->candidate).text);
    buf_printf(&sql, " WITH dry_run = %d, prepare = %d, force = %d", arguments->is_dry_run,
               arguments->only_prepares, arguments->is_forced);
    if (arguments->timeout) {
        buf_put_text(&sql, ", timeout = ");
        sql_put_string(&sql, arguments->timeout);
    }
    return buf_take_text(&sql);
}

static void sum_up(const struct promote_arguments *arguments)
{
    struct address_text candidate = address_format(&arguments->candidate);
    if (arguments->is_dry_run)
        puts("This was a dry run. Nothing was changed.");
    else if (arguments->only_prepares)
        printf("%s has every commit. Run promote without --prepare to finish.\n", candidate.text);
    else
        printf("%s is the primary.\n", candidate.text);
}

static int promote(const struct promote_arguments *arguments)
{
    struct config *config = cli_load_config(arguments->config_path);
    if (!config)
        return EXIT_USAGE;
    struct error err;
    struct admin_client *client = admin_client_open(config->data_dir, &err);
    char *statement = promote_statement(arguments);
    bool ok = client && admin_client_run(client, statement, print_step, NULL, &err);
    if (ok)
        sum_up(arguments);
    else if (client && !err.code)
        cli_complain("%s. Run this command again, on any relay", err.message);
    else
        cli_complain("%s", err.message);
    free(statement);
    admin_client_close(client);
    config_free(config);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int cli_promote(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},  {"dry-run", no_argument, NULL, 'n'},
        {"prepare", no_argument, NULL, 'p'},       {"force", no_argument, NULL, 'f'},
        {"timeout", required_argument, NULL, 't'}, {0},
    };
    struct promote_arguments arguments = {0};
    for (int letter; (letter = getopt_long(argc, argv, ":c:", options, NULL)) != -1;) {
        if (letter == '?' || letter == ':')
            return cli_option_error("promote", letter, argv);
        if (letter == 'c')
            arguments.config_path = optarg;
        if (letter == 't')
            arguments.timeout = optarg;
        arguments.is_dry_run |= letter == 'n';
        arguments.only_prepares |= letter == 'p';
        arguments.is_forced |= letter == 'f';
    }
    struct error err;
    uint64_t timeout_ms;
    if (argc - optind != 1)
        return cli_usage_error("promote", "name one server, as HOST:PORT");
    if (!address_parse(argv[optind], SERVER_PORT, &arguments.candidate, &err) ||
        (arguments.timeout && !duration_parse(arguments.timeout, &timeout_ms, &err)))
        return cli_usage_error("promote", "%s", err.message);
    return promote(&arguments);
}
