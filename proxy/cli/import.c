/* binrelay import: hands older binlogs to the running relay, from the newest to the oldest. */
#include "proxy/cli/cli.h"

#include "common/client/sql_text.h"
#include "common/clock.h"
#include "common/mem.h"
#include "proxy/cli/admin_client.h"
#include "store/import/sources.h"
#include "store/import/staging.h"

#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With an archive, the local disk takes this much before the import waits for it to be freed. */
#define BATCH_BYTES GIB
#define FREEING_POLL_MS 50
#define FREEING_DEADLINE_MS (10 * 60 * 1000ULL)

struct import_run {
    const struct config *config;
    struct admin_client *client;
    struct staging staging;
    struct import_sources sources;
    char oldest[BINLOG_NAME_MAX + 1]; /* the relay's oldest file at the start */

    struct progress progress;
    uint64_t read_bytes, total_bytes; /* of the sources */
    uint64_t imported, batch_bytes;
    const char *last_name;
};

static const char *first_text(const json_t *rows, const char *column)
{
    return row_text(json_array_get(rows, 0), column);
}

static bool find_oldest(struct import_run *run, struct error *err)
{
    json_t *rows =
        admin_client_query(run->client, "SHOW TIMELINES WHERE First_File <> '' LIMIT 1", err);
    text_copy(run->oldest, sizeof run->oldest, first_text(rows, "First_File"));
    json_decref(rows);
    return rows &&
           (run->oldest[0] || fail(err, "the relay has no binlog yet; let it reach the primary"));
}

static bool has_oldests_base(const struct import_run *run, const struct import_source *source)
{
    size_t length = (size_t)(strrchr(source->name, '.') - source->name) + 1;
    return strncmp(source->name, run->oldest, length) == 0;
}

/* Leaves out what cannot be older than the history. A server's folder holds its relay logs too. */
static bool is_wanted(const struct import_run *run, const struct import_source *source)
{
    uint32_t oldest;
    return has_oldests_base(run, source) && binlog_name_parse(run->oldest, &oldest) &&
           source->number < oldest;
}

static uint64_t name_foreign_files(const struct import_run *run)
{
    uint64_t count = 0;
    for (size_t i = run->sources.count; i-- > 0;) {
        const struct import_source *source = &run->sources.items[i];
        if (has_oldests_base(run, source))
            continue;
        cli_complain("left out %s: it is a foreign file, since the history begins with %s",
                     source->path, run->oldest);
        count++;
    }
    return count;
}

static bool run_statement(struct import_run *run, const char *statement, struct error *err)
{
    json_t *rows = admin_client_query(run->client, statement, err);
    json_decref(rows);
    return rows;
}

/* Until retention wants no file gone, or something other than its own work holds that file. */
static bool await_freeing(struct import_run *run, struct error *err)
{
    for (uint64_t deadline_ms = steady_ms() + FREEING_DEADLINE_MS; steady_ms() < deadline_ms;) {
        json_t *rows = admin_client_query(run->client, "SHOW RETENTION", err);
        bool is_freeing = *first_text(rows, "Due_To") && !*first_text(rows, "Held_By");
        json_decref(rows);
        if (!is_freeing)
            return rows;
        poll(NULL, 0, FREEING_POLL_MS);
    }
    return true;
}

static bool archive_batch(struct import_run *run, struct error *err)
{
    run->batch_bytes = 0;
    return !run->config->archive.url ||
           (run_statement(run, "FLUSH ARCHIVE", err) && await_freeing(run, err));
}

static void show_progress(void *arg, uint64_t bytes)
{
    struct import_run *run = arg;
    progress_show(&run->progress, "Importing", run->read_bytes + bytes, run->total_bytes);
}

static bool import_one(struct import_run *run, const struct import_source *source,
                       struct error *err)
{
    struct staged_copy copy = {source->path, source->name, show_progress, .arg = run};
    struct buf statement = {0};
    buf_put_text(&statement, "IMPORT BINARY LOG ");
    sql_put_string(&statement, source->name);
    bool ok =
        staging_put(&run->staging, &copy, err) && run_statement(run, buf_text(&statement), err);
    buf_free(&statement);
    if (!ok)
        return fail_wrap(err, "cannot import %s", source->path);
    run->imported++;
    run->last_name = source->name;
    run->read_bytes += source->size;
    run->batch_bytes += copy.size;
    return run->batch_bytes < BATCH_BYTES || archive_batch(run, err);
}

static bool import_all(struct import_run *run, struct error *err)
{
    const struct import_source *first = run->sources.items, *end = first + run->sources.count;
    for (const struct import_source *source = first; source < end; source++)
        run->total_bytes += is_wanted(run, source) ? source->size : 0;
    for (const struct import_source *source = first; source < end; source++) {
        if (is_wanted(run, source) && !import_one(run, source, err))
            return false;
    }
    return archive_batch(run, err);
}

static int import_into(struct import_run *run)
{
    const struct config *config = run->config;
    struct error err;
    if (!(run->client = admin_client_open(config->data_dir, &err)) || !find_oldest(run, &err)) {
        cli_complain("%s", err.message);
        return EXIT_FAILURE;
    }
    uint64_t foreign = name_foreign_files(run);
    bool ok = staging_open(&run->staging, config->data_dir, config->retention.min_free, &err) &&
              import_all(run, &err);
    staging_close(&run->staging);
    progress_clear(&run->progress);
    if (!ok)
        cli_complain("%s", err.message);
    printf("Imported %" PRIu64 " file%s. The history begins with %s.\n", run->imported,
           plural(run->imported), run->imported ? run->last_name : run->oldest);
    return ok && !foreign ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int import_paths(const struct config *config, char **paths)
{
    struct import_run run = {.config = config};
    struct error err;
    bool ok = true;
    while (ok && *paths)
        ok = import_sources_add(&run.sources, *paths++, &err);
    int status = EXIT_FAILURE;
    if (ok && import_sources_sort(&run.sources, &err))
        status = import_into(&run);
    else
        cli_complain("%s", err.message);
    admin_client_close(run.client);
    import_sources_free(&run.sources);
    return status;
}

int cli_import(int argc, char **argv)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'}, {0}};
    const char *config_path = NULL;
    for (int letter; (letter = getopt_long(argc, argv, ":c:", options, NULL)) != -1;) {
        if (letter != 'c')
            return cli_option_error("import", letter, argv);
        config_path = optarg;
    }
    if (optind == argc)
        return cli_usage_error("import", "name the binlogs, or their folder");
    struct config *config = cli_load_config(config_path);
    if (!config)
        return EXIT_USAGE;
    int status = import_paths(config, argv + optind);
    config_free(config);
    return status;
}
