/* The subcommands, and what they share. Each has one row in proxy/cli/commands.c. */
#pragma once

#include "config/config.h"

/* Wrong arguments, or a wrong configuration. */
#define EXIT_USAGE 2

/* argv[0] is the subcommand's name, and getopt starts afresh. They return the exit status. */
int cli_admin(int argc, char **argv);
int cli_diff(int argc, char **argv);
int cli_export(int argc, char **argv);
int cli_import(int argc, char **argv);
int cli_promote(int argc, char **argv);
int cli_status(int argc, char **argv);
int cli_undo(int argc, char **argv);
int cli_verify(int argc, char **argv);
/* --check --connect, on a valid configuration. */
int cli_check_connect(const struct config *config);

/* Runs the subcommand that argv[0] names. */
int cli_run(int argc, char **argv);
/* Prints the help of one subcommand, or with NULL of all, and returns 0. */
int cli_help(const char *command);

/* Prints "binrelay: " and the text on standard error. */
void cli_complain(const char *format, ...) PRINTF_LIKE(1, 2);
/* Complains, prints the usage of that subcommand, and returns EXIT_USAGE. */
int cli_usage_error(const char *command, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same for the '?' or ':' that getopt_long has just returned. Begin its letters with ':'. */
int cli_option_error(const char *command, int result, char **argv);
/* As config_load_without_secrets. Prints the error and gives NULL, also if `path` is NULL. */
MUST_CHECK struct config *cli_load_config(const char *path);
/* The same with the secrets, and with them only if there is an archive, which needs its own. */
MUST_CHECK struct config *cli_load_config_with_secrets(const char *path);
MUST_CHECK struct config *cli_load_config_for_archive(const char *path);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* One line on standard error, drawn only if that is a terminal. Start with a zeroed one. */
struct progress {
    uint64_t started_ms, drawn_ms;
};
/* Cheap enough to call often. It shows the label, a bar, the percentage and the time left. */
void progress_show(struct progress *progress, const char *label, uint64_t done, uint64_t total);
/* Erases the line: before other output, and at the end. */
void progress_clear(struct progress *progress);
