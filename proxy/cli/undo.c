/* binrelay undo --config FILE [--tables PATTERNS] [--format sql|binlog] GTIDS */
#include "proxy/cli/cli.h"

#include "changes/undo/undo.h"
#include "common/mem.h"
#include "proxy/upstream/server/choice.h"
#include "store/snapshot/tool_source.h"

#include <getopt.h>
#include <inttypes.h>
#include <string.h>

#define EXIT_INCOMPLETE 1
#define EXIT_ERROR 2

static void warn(void *arg UNUSED, const char *message)
{
    cli_complain("%s", message);
}

static bool write_undo(struct undo_request request, const struct config *config,
                       struct undo_result *result, struct error *err)
{
    struct choice choice = {0};
    struct tls_options tls;
    struct tool_source source;
    bool ok = tool_source_open(&source, config, err) && choice_peek(&choice, config, err);
    struct sql_login login = choice_reader_login(&choice, config, &tls);
    request.data_dir = source.data_dir;
    request.archive = source.archive;
    request.disk = (struct scratch_disk){.folder = tool_temporary_folder()};
    request.login = config->archive.read_only ? NULL : &login;
    ok = ok && undo_write(&request, result, err);
    choice_free(&choice);
    tool_source_close(&source);
    return ok;
}

static int run(struct undo_request request, const char *config_path)
{
    struct config *config = cli_load_config_with_secrets(config_path);
    if (!config)
        return EXIT_ERROR;
    struct undo_result result;
    struct error err;
    bool ok = write_undo(request, config, &result, &err);
    config_free(config);
    if (!ok) {
        cli_complain("cannot undo: %s", err.message);
        return EXIT_ERROR;
    }
    fprintf(stderr,
            "The script undoes %" PRIu64 " row change%s of %" PRIu64 " transaction%s. It is %s.\n",
            result.rows, plural(result.rows), result.transactions, plural(result.transactions),
            result.is_complete ? "complete" : "incomplete");
    return result.is_complete ? EXIT_SUCCESS : EXIT_INCOMPLETE;
}

/* Cuts `patterns` apart in place, at its commas. */
static bool add_tables(struct texts *tables, char *patterns, struct error *err)
{
    for (char *pattern; (pattern = strsep(&patterns, ","));) {
        pattern += strspn(pattern, " ");
        if (!table_pattern_check(pattern, err))
            return false;
        texts_add(tables, xstrdup(pattern));
    }
    return true;
}

static int parse_and_run(int argc, char **argv, struct undo_request *request)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"tables", required_argument, NULL, 't'},
        {"format", required_argument, NULL, 'f'},
        {0},
    };
    const char *config_path = NULL, *format = "sql";
    struct error err;
    for (int letter; (letter = getopt_long(argc, argv, ":c:", options, NULL)) != -1;) {
        if (letter == 'c')
            config_path = optarg;
        else if (letter == 'f')
            format = optarg;
        else if (letter != 't')
            return cli_option_error("undo", letter, argv);
        else if (!add_tables(&request->tables, optarg, &err))
            return cli_usage_error("undo", "--tables: %s", err.message);
    }
    if (strcmp(format, "binlog") == 0)
        request->format = UNDO_AS_BINLOG;
    else if (strcmp(format, "sql") != 0)
        return cli_usage_error("undo", "--format takes sql or binlog");
    if (argc - optind != 1)
        return cli_usage_error("undo", "name the transactions in one argument, with commas");
    request->gtids = argv[optind];
    return run(*request, config_path);
}

int cli_undo(int argc, char **argv)
{
    struct undo_request request = {.out = stdout, .warn = warn};
    int status = parse_and_run(argc, argv, &request);
    texts_free(&request.tables);
    return status;
}
