/* binrelay diff: has the running relay compare a replica, and perhaps repair it, and sums up. */
#include "proxy/cli/cli.h"

#include "common/client/sql_text.h"
#include "common/mem.h"
#include "proxy/cli/admin_client.h"
#include "proxy/wire/codec/escape.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define POLL_US 50000
#define PERMILLE 1000

enum { EXIT_EQUAL, EXIT_DIFFERENT, EXIT_UNSURE };

struct diff_watch {
    struct admin_client *client;
    json_int_t id;
    bool repairs;
    struct progress progress;
    char *last_notice;
};

/* A table's name may hold anything, also what a terminal would obey. */
static void print_escaped(FILE *to, const char *before, const char *text, const char *after)
{
    struct buf line = {0};
    escape_as_cell(&line, text, strlen(text));
    fprintf(to, "%s%s%s", before, buf_text(&line), after);
    buf_free(&line);
}

/* Takes the statement. */
static json_t *ask(struct diff_watch *watch, char *statement)
{
    struct error err;
    json_t *rows = admin_client_query(watch->client, statement, &err);
    free(statement);
    if (!rows) {
        progress_clear(&watch->progress);
        cli_complain("%s", err.message);
    }
    return rows;
}

static void show_progress(struct diff_watch *watch, const json_t *job)
{
    const char *notice = row_text(job, *row_text(job, "Error") ? "Error" : "Paused_While");
    if (*notice && (!watch->last_notice || strcmp(notice, watch->last_notice) != 0)) {
        progress_clear(&watch->progress);
        print_escaped(stderr, "binrelay: waiting: ", notice, "\n");
        free(watch->last_notice);
        watch->last_notice = xstrdup(notice);
    }
    char label[96];
    if (*row_text(job, "Repair_State"))
        snprintf(label, sizeof label, "repairing, %lld rows", row_number(job, "Repaired_Rows"));
    else
        snprintf(label, sizeof label, "%s, %lld rows%s", row_text(job, "State"),
                 row_number(job, "Rows_Compared"),
                 row_number(job, "Has_Mismatch") ? ", DIFFERENT" : "");
    double percentage = json_number_value(json_object_get(job, "Progress"));
    progress_show(&watch->progress, label, (uint64_t)(percentage * PERMILLE / 100), PERMILLE);
}

/* The job's last row of SHOW DIFFS, or NULL. */
static json_t *await_end(struct diff_watch *watch)
{
    for (json_t *rows; (rows = ask(watch, xasprintf("SHOW DIFFS WHERE Id = %lld", watch->id)));) {
        json_t *job = json_incref(json_array_get(rows, 0));
        json_decref(rows);
        const char *state = row_text(job, "State");
        if (strcmp(state, "pending") != 0 && strcmp(state, "started") != 0) {
            progress_clear(&watch->progress);
            if (!job)
                cli_complain("diff %lld was deleted", watch->id);
            return job;
        }
        show_progress(watch, job);
        json_decref(job);
        usleep(POLL_US);
    }
    return NULL;
}

static void print_table(const json_t *table)
{
    static const char *const findings[][2] = {{"Mismatched_Rows", "mismatched"},
                                              {"Extra_Rows_Source", "only on the source"},
                                              {"Extra_Rows_Target", "only on the target"},
                                              {"Unverified_Rows", "unverified"}};
    print_escaped(stdout, "", row_text(table, "Table"), ": ");
    long long compared = row_number(table, "Rows_Compared");
    printf("%lld row%s compared", compared, plural((uint64_t)compared));
    for (size_t i = 0; i < ARRAY_LEN(findings); i++) {
        if (row_number(table, findings[i][0]))
            printf(", %lld %s", row_number(table, findings[i][0]), findings[i][1]);
    }
    const char *error = row_text(table, "Error");
    print_escaped(stdout, *error ? "; " : "", error, "\n");
}

static void print_omission(const json_t *omission)
{
    print_escaped(stdout, "Not compared: ", row_text(omission, "Name"), ": ");
    puts(row_text(omission, "Reason"));
}

static void print_repair(const json_t *table)
{
    if (!row_number(table, "Repaired_Rows") && !row_number(table, "Unrepaired_Rows"))
        return;
    print_escaped(stdout, "", row_text(table, "Table"), ": ");
    long long count = row_number(table, "Repaired_Rows");
    printf("%lld row%s repaired", count, plural((uint64_t)count));
    const char *error = row_text(table, "Repair_Error");
    print_escaped(stdout, *error ? "; " : "", error, "\n");
}

static void print_view(struct diff_watch *watch, const char *view, void (*print)(const json_t *row))
{
    json_t *rows = ask(watch, xasprintf("SHOW DIFF %lld %s", watch->id, view));
    for (size_t i = 0; i < json_array_size(rows); i++)
        print(json_array_get(rows, i));
    json_decref(rows);
}

/* Prints the job's error, and its state unless that is "completed". */
static bool has_completed(const struct diff_watch *watch, const json_t *job, const char *what)
{
    const char *state = row_text(job, "State");
    if (*row_text(job, "Error"))
        print_escaped(stderr, "binrelay: ", row_text(job, "Error"), "\n");
    if (strcmp(state, "completed") == 0)
        return true;
    printf("%s %lld did not complete: its state is %s. RESUME DIFF %lld goes on with it.\n", what,
           watch->id, state, watch->id);
    return false;
}

static int sum_up_repair(struct diff_watch *watch, const json_t *job)
{
    print_view(watch, "", print_repair);
    if (!has_completed(watch, job, "The repair of diff"))
        return EXIT_UNSURE;
    if (row_number(job, "Unrepaired_Rows") || *row_text(job, "Error")) {
        printf("Not all is repaired. See SHOW DIFF %lld.\n", watch->id);
        return EXIT_DIFFERENT;
    }
    if (!row_number(job, "Verified")) {
        printf("The rows that were found are repaired, but not all was verified. See SHOW DIFF "
               "%lld.\n",
               watch->id);
        return EXIT_UNSURE;
    }
    puts("Repaired.");
    return EXIT_EQUAL;
}

static int repair(struct diff_watch *watch)
{
    fflush(stdout);
    json_t *started = ask(watch, xasprintf("REPAIR DIFF %lld", watch->id));
    json_t *job = started ? await_end(watch) : NULL;
    int status = job ? sum_up_repair(watch, job) : EXIT_UNSURE;
    json_decref(started);
    json_decref(job);
    return status;
}

static int sum_up(struct diff_watch *watch, const json_t *job)
{
    print_view(watch, "", print_table);
    print_view(watch, "OMITTED WHERE Kind <> 'system_schema'", print_omission);
    if (!has_completed(watch, job, "Diff"))
        return EXIT_UNSURE;
    if (row_number(job, "Has_Mismatch") && watch->repairs)
        return repair(watch);
    if (row_number(job, "Has_Mismatch")) {
        printf("Different. See SHOW DIFF %lld ROWS and SHOW DIFF %lld REPAIR.\n", watch->id,
               watch->id);
        return EXIT_DIFFERENT;
    }
    if (!row_number(job, "Verified")) {
        printf("No difference was found, but not all was verified. See SHOW DIFF %lld LOG.\n",
               watch->id);
        return EXIT_UNSURE;
    }
    const char *omitted = row_text(job, "Omitted");
    printf("Equal%s%s.\n", *omitted ? ", leaving out " : "", omitted);
    return EXIT_EQUAL;
}

static int run_diff(struct diff_watch *watch, char *create)
{
    json_t *created = ask(watch, create);
    if (!created)
        return EXIT_UNSURE;
    watch->id = row_number(json_array_get(created, 0), "Id");
    json_decref(created);
    json_t *job = await_end(watch);
    int status = job ? sum_up(watch, job) : EXIT_UNSURE;
    json_decref(job);
    return status;
}

static char *create_statement(char **arguments, int count, struct buf *with)
{
    struct buf sql = {0};
    for (int i = 0; i < count; i++) {
        buf_put_text(&sql, i == 0 ? "CREATE DIFF ON " : i == 1 ? " TABLES " : ", ");
        sql_put_string(&sql, arguments[i]);
    }
    buf_put_text(&sql, buf_text(with));
    return buf_take_text(&sql);
}

static void add_option(struct buf *with, const char *setting)
{
    size_t length = strcspn(setting, "=");
    char *name = xstrndup(setting, length);
    buf_put_text(with, with->len ? ", " : " WITH ");
    sql_put_name(with, name);
    buf_put_text(with, " = ");
    sql_put_string(with, setting[length] ? setting + length + 1 : "true");
    free(name);
}

struct diff_flags {
    const char *config_path;
    struct buf with;
    bool repairs;
};

static int connect_and_run(struct diff_flags *flags, char **arguments, int count)
{
    struct config *config = cli_load_config(flags->config_path);
    if (!config)
        return EXIT_USAGE;
    struct error err;
    struct diff_watch watch = {.client = admin_client_open(config->data_dir, &err),
                               .repairs = flags->repairs};
    config_free(config);
    if (!watch.client) {
        cli_complain("%s", err.message);
        return EXIT_UNSURE;
    }
    int status = run_diff(&watch, create_statement(arguments, count, &flags->with));
    admin_client_close(watch.client);
    free(watch.last_notice);
    return status;
}

int cli_diff(int argc, char **argv)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"with", required_argument, NULL, 'w'},
                                            {"repair", no_argument, NULL, 'r'},
                                            {0}};
    struct diff_flags flags = {0};
    int letter;
    while ((letter = getopt_long(argc, argv, ":c:", options, NULL)) == 'c' || letter == 'w' ||
           letter == 'r') {
        if (letter == 'c')
            flags.config_path = optarg;
        else if (letter == 'w')
            add_option(&flags.with, optarg);
        else
            flags.repairs = true;
    }
    int status = letter != -1     ? cli_option_error("diff", letter, argv)
                 : optind == argc ? cli_usage_error("diff", "name the replica, as HOST:PORT")
                                  : connect_and_run(&flags, argv + optind, argc - optind);
    buf_free(&flags.with);
    return status;
}
