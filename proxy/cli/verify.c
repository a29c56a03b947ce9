/* binrelay verify: of a data folder, or of the archive. */
#include "proxy/cli/cli.h"

#include "index/verify/verify.h"
#include "store/archive/inspect.h"
#include "store/data_folder.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_damage(void *progress, const char *message)
{
    progress_clear(progress);
    cli_complain("%s", message);
}

static void show_progress(void *progress, uint64_t done, uint64_t total)
{
    progress_show(progress, "Verifying", done, total);
}

static int verify_data_dir(const char *data_dir)
{
    struct progress progress = {0};
    struct verify_totals totals;
    struct error err;
    bool ok =
        folder_check_format(data_dir, &err) &&
        verify_folder(data_dir, (struct verify_listener){print_damage, show_progress, &progress},
                      &totals, &err);
    progress_clear(&progress);
    if (!ok) {
        cli_complain("cannot verify %s: %s", data_dir, err.message);
        return EXIT_FAILURE;
    }
    printf("Checked %" PRIu64 " file%s, %" PRIu64 " bytes, %" PRIu64 " transaction%s and %" PRIu64
           " index record%s: ",
           totals.files, plural(totals.files), totals.bytes, totals.transactions,
           plural(totals.transactions), totals.index_records, plural(totals.index_records));
    if (totals.damages)
        printf("damage in %" PRIu64 " place%s.\n", totals.damages, plural(totals.damages));
    else if (totals.unreadable_files)
        printf("%" PRIu64 " of them could not be read.\n", totals.unreadable_files);
    else
        puts("no damage.");
    return totals.damages || totals.unreadable_files ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int verify_archive(const struct archive_config *config)
{
    if (!config->url)
        return cli_usage_error("verify", "the configuration has no archive.url");
    struct progress progress = {0};
    struct inspection_totals totals;
    struct error err;
    bool ok =
        archive_verify(config, (struct inspection_listener){print_damage, show_progress, &progress},
                       &totals, &err);
    progress_clear(&progress);
    if (!ok) {
        cli_complain("cannot verify the archive: %s", err.message);
        return EXIT_FAILURE;
    }
    printf("Checked %" PRIu64 " file%s, %" PRIu64 " bytes, in %" PRIu64 " object%s of %" PRIu64
           " bytes: ",
           totals.files, plural(totals.files), totals.log_bytes, totals.objects,
           plural(totals.objects), totals.stored_bytes);
    if (totals.damages)
        printf("damage in %" PRIu64 " place%s.\n", totals.damages, plural(totals.damages));
    else
        puts("no damage.");
    return totals.damages ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int verify_by_config(const char *path, bool of_archive)
{
    struct config *config = of_archive ? cli_load_config_for_archive(path) : cli_load_config(path);
    if (!config)
        return EXIT_USAGE;
    int status = of_archive ? verify_archive(&config->archive) : verify_data_dir(config->data_dir);
    config_free(config);
    return status;
}

int cli_verify(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"archive", no_argument, NULL, 'a'}, {0}};
    const char *config_path = NULL;
    bool of_archive = false;
    for (int letter; (letter = getopt_long(argc, argv, ":c:", options, NULL)) != -1;) {
        if (letter == '?' || letter == ':')
            return cli_option_error("verify", letter, argv);
        if (letter == 'c')
            config_path = optarg;
        of_archive |= letter == 'a';
    }
    bool needs_config = config_path || of_archive;
    if (argc - optind != !needs_config)
        return cli_usage_error("verify", "give one data folder, or else --config FILE");
    return needs_config ? verify_by_config(config_path, of_archive) : verify_data_dir(argv[optind]);
}
