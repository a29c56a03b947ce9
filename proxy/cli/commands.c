/* The table of subcommands, with the help and the usage errors that they share. */
#include "proxy/cli/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *arguments, *help;
};

/* Those without a name are main's own. */
static const struct subcommand subcommands[] = {
    {NULL, NULL, "--config FILE",
     "Runs the relay in the foreground. SIGTERM stops it, SIGHUP reloads, SIGUSR2 restarts."},
    {NULL, NULL, "--config FILE --check [--connect]",
     "Validates the file. With --connect, also names what the primary or the archive lacks."},
    {"admin", cli_admin, "--config FILE [--json | --raw] 'STATEMENT'",
     "Sends one statement to the running relay. Try 'SHOW HELP'."},
    {"diff", cli_diff, "--config FILE [--with NAME=VALUE]... [--repair] HOST:PORT [TABLE...]",
     "Compares a replica with the primary. Exits with 0 if equal, 1 if not, 2 if unsure."},
    {"export", cli_export,
     "--config FILE --from GTIDS [--to GTIDS | --until TIME] [--skip GTIDS] DIR",
     "Writes that range as binlog files for stock tools, each transaction once."},
    {"import", cli_import, "--config FILE PATH...",
     "Adds older binlogs, also as .gz or .zst, in front of the running relay's history."},
    {"promote", cli_promote,
     "--config FILE [--dry-run] [--prepare] [--force] [--timeout TIME] HOST:PORT",
     "Makes that server the primary: a switchover, or a failover if the primary is gone."},
    {"status", cli_status, "--config FILE | --all [DIR]",
     "Says whether all is well. Exits with 0 if so, 1 on an alert, 2 without an answer."},
    {"undo", cli_undo, "--config FILE [--tables PATTERNS] [--format sql|binlog] GTIDS",
     "Prints what reverses those transactions. Exits with 0 if complete, 1 if not, 2 on error."},
    {"verify", cli_verify, "DATA_DIR | --config FILE [--archive]",
     "Checks every stored event and the index, or reads the whole archive back."},
    {NULL, NULL, "--help | --version", "Prints this text, or the version."},
};

/* A NULL `name` selects all. */
static void print_usage(FILE *out, const char *name, bool with_help)
{
    const char *lead = "usage:";
    for (size_t i = 0; i < ARRAY_LEN(subcommands); i++) {
        const struct subcommand *row = &subcommands[i];
        if (name && (!row->name || strcmp(row->name, name) != 0))
            continue;
        fprintf(out, "%6s binrelay %s%s%s\n", lead, row->name ? row->name : "",
                row->name ? " " : "", row->arguments);
        if (with_help)
            fprintf(out, "           %s\n", row->help);
        lead = "";
    }
}

int cli_help(const char *command)
{
    if (!command)
        puts("binrelay mirrors the binlogs of a MariaDB or MySQL primary, and serves replicas.\n");
    print_usage(stdout, command, true);
    return EXIT_SUCCESS;
}

int cli_run(int argc, char **argv)
{
    if (strcmp(argv[0], "help") == 0)
        return cli_help(NULL);
    for (size_t i = 0; i < ARRAY_LEN(subcommands); i++) {
        const struct subcommand *row = &subcommands[i];
        if (!row->name || strcmp(row->name, argv[0]) != 0)
            continue;
        bool asks_help = argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"));
        return asks_help ? cli_help(row->name) : row->run(argc, argv);
    }
    return cli_usage_error(NULL, "there is no command '%s'", argv[0]);
}

static void complain(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
static void complain(const char *format, va_list arguments)
{
    fputs("binrelay: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void cli_complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
}

int cli_usage_error(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
    print_usage(stderr, command, false);
    return EXIT_USAGE;
}

int cli_option_error(const char *command, int result, char **argv)
{
    const char *word = argv[optind - 1];
    if (result == ':')
        return cli_usage_error(command, "%s needs a value", word);
    /* With -uroot, getopt stops inside the word, so `word` is the one before it. */
    bool is_inside_word =
        optopt && argv[optind] && argv[optind][0] == '-' && argv[optind][1] == optopt;
    /* What follows the option's name may be a password, given as the servers' tools take it. */
    if (!is_inside_word && strncmp(word, "--", 2) == 0)
        return cli_usage_error(command, "cannot use the option %.*s", (int)strcspn(word, "="),
                               word);
    return cli_usage_error(command, "cannot use the option -%c", optopt);
}

static struct config *load_config(const char *path,
                                  struct config *(*load)(const char *path, struct error *err))
{
    if (!path) {
        cli_complain("--config FILE is missing");
        return NULL;
    }
    struct error err;
    struct config *config = load(path, &err);
    if (!config)
        fprintf(stderr, "%s\n", err.message);
    return config;
}

struct config *cli_load_config(const char *path)
{
    return load_config(path, config_load_without_secrets);
}

struct config *cli_load_config_with_secrets(const char *path)
{
    return load_config(path, config_load);
}

struct config *cli_load_config_for_archive(const char *path)
{
    struct config *config = cli_load_config(path);
    if (!config || !config->archive.url)
        return config;
    config_free(config);
    return cli_load_config_with_secrets(path);
}
