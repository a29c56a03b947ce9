/* `binrelay status`: the status page's first screen in a terminal, or a line for each relay. */
#include "proxy/cli/cli.h"

#include "common/mem.h"
#include "proxy/cli/admin_client.h"
#include "proxy/health/health.h"
#include "proxy/wire/codec/escape.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define CONFIG_FOLDER "/etc/binrelay"
/* A replica or a peer that does not answer holds a statement up for some seconds. */
#define PATIENCE_SECONDS 10
#define LINES_PER_LIST 10

enum { EXIT_WELL, EXIT_ALERT, EXIT_NO_ANSWER };

/* The rows of each statement. */
struct relay_view {
    json_t *summary, *alerts, *replicas, *peers, *archive, *diffs;
};

static bool says(const json_t *row, const char *column, const char *text)
{
    return strcmp(row_text(row, column), text) == 0;
}

/* Servers and clients have chosen much of the text, so it must not steer the terminal. */
static void print_line(const char *format, ...) PRINTF_LIKE(1, 2);
static void print_line(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    text = must_exist(vasprintf(&text, format, arguments) < 0 ? NULL : text);
    va_end(arguments);
    struct buf line = {0};
    escape_as_cell(&line, text, strlen(text));
    puts(buf_text(&line));
    buf_free(&line);
    free(text);
}

/* Asking */

static bool is_rule_of(const json_t *alert, const char *state)
{
    static const char family[] = "BinrelayReplica";
    const char *name = row_text(alert, "Alert");
    return strncmp(name, family, strlen(family)) == 0 &&
           strcasecmp(name + strlen(family), state) == 0;
}

/* The relay has alerts only for expected and watched replicas, so here the rule is put to all. */
static void add_replica_alerts(json_t *firing, const json_t *rule, const json_t *replicas)
{
    const char *summary = row_text(rule, "Summary"), *blank = strstr(summary, "{}");
    for (size_t i = 0; blank && i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);
        if (!is_rule_of(rule, row_text(replica, "State")))
            continue;
        json_t *alert = must_exist(json_deep_copy(rule));
        json_object_set_new(alert, "Summary",
                            json_sprintf("%.*s%s%s", (int)(blank - summary), summary,
                                         row_text(replica, "Address"), blank + strlen("{}")));
        json_object_set(alert, "Detail", json_object_get(replica, "Error"));
        json_array_append_new(firing, alert);
    }
}

static bool is_about_a_state(const json_t *alert)
{
    for (enum replica_state state = 0; state < REPLICA_STATE_COUNT; state++) {
        if (is_rule_of(alert, replica_state_name(state)))
            return true;
    }
    return false;
}

/* Takes the rows of SHOW ALL ALERTS. */
static json_t *select_firing(json_t *all, const json_t *replicas)
{
    json_t *firing = must_exist(json_array());
    for (size_t i = 0; i < json_array_size(all); i++) {
        json_t *alert = json_array_get(all, i);
        if (!row_number(alert, "Firing"))
            add_replica_alerts(firing, alert, replicas);
        else if (!is_about_a_state(alert))
            json_array_append(firing, alert);
    }
    json_decref(all);
    return firing;
}

static bool ask(const char *data_dir, struct relay_view *view, struct error *err)
{
    struct admin_client *client = admin_client_open(data_dir, err);
    if (!client)
        return false;
    admin_client_set_patience(client, PATIENCE_SECONDS);
    bool ok = (view->summary = admin_client_query(client, "SHOW SUMMARY", err)) &&
              (view->replicas = admin_client_query(client, "SHOW REPLICA HEALTH", err)) &&
              (view->alerts = admin_client_query(client, "SHOW ALL ALERTS", err)) &&
              (view->peers = admin_client_query(client, "SHOW PEERS", err)) &&
              (view->archive = admin_client_query(client, "SHOW ARCHIVE STATUS", err)) &&
              (view->diffs = admin_client_query(client, "SHOW DIFFS WHERE State = 'started'", err));
    admin_client_close(client);
    if (ok)
        view->alerts = select_firing(view->alerts, view->replicas);
    return ok;
}

static void view_free(struct relay_view *view)
{
    json_decref(view->summary);
    json_decref(view->alerts);
    json_decref(view->replicas);
    json_decref(view->peers);
    json_decref(view->archive);
    json_decref(view->diffs);
}

static size_t count_ok(const json_t *replicas)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(replicas); i++)
        count += says(json_array_get(replicas, i), "State", "ok");
    return count;
}

struct lag_text {
    char text[48];
};

static struct lag_text lag_of(const json_t *row)
{
    struct lag_text lag = {""};
    if (json_is_number(json_object_get(row, "Seconds_Behind")))
        snprintf(lag.text, sizeof lag.text, ", %lld s behind", row_number(row, "Seconds_Behind"));
    return lag;
}

/* One relay */

static void print_alerts(const json_t *alerts)
{
    size_t count = json_array_size(alerts);
    if (!count)
        puts("All is well.");
    for (size_t i = 0; i < MIN(count, LINES_PER_LIST); i++) {
        const json_t *alert = json_array_get(alerts, i);
        print_line("%-10s%s", says(alert, "Severity", "critical") ? "CRITICAL" : "WARNING",
                   row_text(alert, "Summary"));
        if (*row_text(alert, "Detail"))
            print_line("%-10s%s", "", row_text(alert, "Detail"));
        print_line("%-10sDo: %s", "", row_text(alert, "Advice"));
    }
    if (count > LINES_PER_LIST)
        printf("%-10sand %zu more\n", "", count - LINES_PER_LIST);
}

static void print_log(const json_t *summary, const json_t *archive)
{
    bool has_primary = *row_text(summary, "Primary");
    print_line("%-10s%s%s%s%s%s", "Primary", row_text(summary, "Primary"), has_primary ? ", " : "",
               row_text(summary, "State"), lag_of(summary).text,
               says(summary, "Acknowledging", "Yes") ? ", acknowledging commits" : "");
    if (*row_text(summary, "Oldest_Time"))
        print_line("%-10sback to %s UTC, %.1f MiB on this disk", "History",
                   row_text(summary, "Oldest_Time"),
                   (double)row_number(summary, "Local_Bytes") / MIB);
    else
        print_line("%-10snothing is stored yet", "History");
    print_line("%-10s%s%s", "Archive", row_text(archive, "State"), lag_of(archive).text);
}

/* Those in trouble come first. */
static void print_replicas(const json_t *replicas, const json_t *summary)
{
    size_t count = json_array_size(replicas), printed = 0;
    long long streams = row_number(summary, "Streams");
    print_line("%-10s%zu of %zu ok, %lld stream%s", "Replicas", count_ok(replicas), count, streams,
               plural((uint64_t)streams));
    for (size_t i = 0; i < 2 * count && printed < LINES_PER_LIST; i++) {
        const json_t *replica = json_array_get(replicas, i % count);
        if (says(replica, "State", "ok") != (i >= count))
            continue;
        /* No alert tells of one that is ok only as far as its stream shows. */
        const char *doubt = i >= count ? row_text(replica, "Error") : "";
        print_line("%-10s%s, %s%s%s%s", "", row_text(replica, "Address"),
                   row_text(replica, "State"), lag_of(replica).text, *doubt ? "; " : "", doubt);
        printed++;
    }
    if (count > printed)
        printf("%-10sand %zu more\n", "", count - printed);
}

static void print_screen(const struct relay_view *view)
{
    const json_t *summary = json_array_get(view->summary, 0);
    const char *cluster = row_text(summary, "Cluster");
    print_line("%s%sbinrelay %s on %s, server id %lld", cluster, *cluster ? ": " : "",
               row_text(summary, "Version"), row_text(summary, "Address"),
               row_number(summary, "Server_Id"));
    putchar('\n');
    print_alerts(view->alerts);
    putchar('\n');
    print_log(summary, json_array_get(view->archive, 0));
    for (size_t i = 0; i < json_array_size(view->peers); i++) {
        const json_t *peer = json_array_get(view->peers, i);
        print_line("%-10s%s, %s", i ? "" : "Peers", row_text(peer, "Address"),
                   row_text(peer, "State"));
    }
    print_replicas(view->replicas, summary);
    for (size_t i = 0; i < json_array_size(view->diffs); i++) {
        const json_t *diff = json_array_get(view->diffs, i);
        print_line("%-10s%lld on %s, %lld%% done", i ? "" : "Diffs", row_number(diff, "Id"),
                   row_text(diff, "Target"), row_number(diff, "Progress"));
    }
}

static int verdict_on(const struct relay_view *view)
{
    return json_array_size(view->alerts) ? EXIT_ALERT : EXIT_WELL;
}

static int show_one(const char *path)
{
    struct config *config = cli_load_config(path);
    if (!config)
        return EXIT_USAGE;
    struct relay_view view = {0};
    struct error err;
    int status = ask(config->data_dir, &view, &err) ? verdict_on(&view) : EXIT_NO_ANSWER;
    if (status == EXIT_NO_ANSWER)
        cli_complain("%s", err.message);
    else
        print_screen(&view);
    view_free(&view);
    config_free(config);
    return status;
}

/* All relays */

static void print_brief(const char *name, const struct relay_view *view)
{
    const json_t *summary = json_array_get(view->summary, 0);
    const json_t *worst = json_array_get(view->alerts, 0);
    size_t alerts = json_array_size(view->alerts);
    char more[48] = "";
    if (alerts > 1)
        snprintf(more, sizeof more, " And %zu more.", alerts - 1);
    const char *cluster = row_text(summary, "Cluster");
    print_line("%s  %-8s  %s%s%s%s, %zu of %zu replicas ok.%s%s%s", name,
               worst ? row_text(worst, "Severity") : "ok", cluster, *cluster ? ": " : "",
               row_text(summary, "State"), lag_of(summary).text, count_ok(view->replicas),
               json_array_size(view->replicas), worst ? " " : "", row_text(worst, "Summary"), more);
}

static int show_line(const char *path, const char *name)
{
    struct error err;
    struct config *config = config_load_without_secrets(path, &err);
    struct relay_view view = {0};
    int status = config && ask(config->data_dir, &view, &err) ? verdict_on(&view) : EXIT_NO_ANSWER;
    if (status == EXIT_NO_ANSWER)
        print_line("%s  %-8s  %s", name, config ? "down" : "unknown", err.message);
    else
        print_brief(name, &view);
    view_free(&view);
    config_free(config);
    return status;
}

static int is_config(const struct dirent *entry)
{
    return fnmatch("*.yaml", entry->d_name, FNM_PERIOD) == 0;
}

static int name_length(const struct dirent *entry)
{
    return (int)(strlen(entry->d_name) - strlen(".yaml"));
}

static int show_all(const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_config, alphasort), width = 0;
    if (count <= 0)
        cli_complain("%s: %s", folder, count ? strerror(errno) : "there is no NAME.yaml in it");
    for (int i = 0; i < count; i++)
        width = MAX(width, name_length(entries[i]));
    int worst = count > 0 ? EXIT_WELL : EXIT_NO_ANSWER;
    for (int i = 0; i < count; i++) {
        char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
        char *name = xasprintf("%-*.*s", width, name_length(entries[i]), entries[i]->d_name);
        int status = show_line(path, name);
        worst = MAX(worst, status);
        free(name);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return worst;
}

int cli_status(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"all", no_argument, NULL, 'a'}, {0}};
    const char *path = NULL;
    bool wants_all = false;
    for (int letter; (letter = getopt_long(argc, argv, ":c:", options, NULL)) != -1;) {
        if (letter == 'c')
            path = optarg;
        else if (letter == 'a')
            wants_all = true;
        else
            return cli_option_error("status", letter, argv);
    }
    if (wants_all == (path != NULL) || argc - optind > wants_all)
        return cli_usage_error("status", "give either --config FILE or --all");
    return path ? show_one(path) : show_all(optind < argc ? argv[optind] : CONFIG_FOLDER);
}
