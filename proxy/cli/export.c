/* binrelay export --config FILE --from GTIDS [--to GTIDS | --until TIME] [--skip GTIDS] DIR */
#include "proxy/cli/cli.h"

#include "common/clock.h"
#include "store/export/export.h"
#include "store/snapshot/tool_source.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void show_progress(void *progress, uint64_t done, uint64_t total)
{
    progress_show(progress, "Exporting", done, total);
}

static void print_result(const struct export_request *request, const struct export_result *result)
{
    printf("Wrote %" PRIu64 " transaction%s in %" PRIu32 " file%s to %s.\n", result->transactions,
           plural(result->transactions), result->files, plural(result->files), request->folder);
    if (result->skipped)
        printf("Left out %" PRIu64 " transaction%s.\n", result->skipped, plural(result->skipped));
    if (result->transactions)
        printf("The last is of %s UTC.\n", utc_format(result->last_time).text);
    if (request->until != EXPORT_FOREVER && !result->met_until)
        printf("The relay holds nothing from %s UTC on, so it may lack some from before.\n",
               utc_format(request->until).text);
    printf("Position after them: %s\n", result->position);
}

static int run(struct export_request request, const char *config_path)
{
    struct config *config = cli_load_config_for_archive(config_path);
    if (!config)
        return EXIT_USAGE;
    struct progress progress = {0};
    request.progress = show_progress;
    request.arg = &progress;

    struct export_result result = {0};
    struct error err;
    struct tool_source source;
    bool ok = tool_source_open(&source, config, &err);
    request.data_dir = source.data_dir;
    request.archive = source.archive;
    ok = ok && export_range(&request, &result, &err);
    tool_source_close(&source);
    progress_clear(&progress);
    if (ok)
        print_result(&request, &result);
    else
        cli_complain("cannot export: %s", err.message);
    free(result.position);
    config_free(config);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int cli_export(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"from", required_argument, NULL, 'f'},
        {"to", required_argument, NULL, 't'},     {"until", required_argument, NULL, 'u'},
        {"skip", required_argument, NULL, 's'},   {0},
    };
    struct export_request request = {.until = EXPORT_FOREVER};
    const char *config_path = NULL, *until = NULL;
    for (int option; (option = getopt_long(argc, argv, ":c:", options, NULL)) != -1;) {
        if (option == 'c')
            config_path = optarg;
        else if (option == 'f')
            request.from = optarg;
        else if (option == 't')
            request.to = optarg;
        else if (option == 'u')
            until = optarg;
        else if (option == 's' && request.skip)
            return cli_usage_error("export", "give --skip once, with commas between the GTIDs");
        else if (option == 's')
            request.skip = optarg;
        else
            return cli_option_error("export", option, argv);
    }
    if (!request.from)
        return cli_usage_error("export", "--from is missing: give the GTID position of the backup, "
                                         "or '' for the very beginning");
    if (request.to && until)
        return cli_usage_error("export", "give --to or --until, not both");
    if (until && !utc_parse(until, &request.until))
        return cli_usage_error("export",
                               "--until takes a time in UTC, as in '2026-01-31 23:59:59'");
    if (argc - optind != 1)
        return cli_usage_error("export", "give one folder to write to");
    request.folder = argv[optind];
    return run(request, config_path);
}
