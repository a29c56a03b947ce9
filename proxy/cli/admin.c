/* binrelay admin: one statement, with its answer printed for a person or a script. */
#include "proxy/cli/cli.h"

#include "common/mem.h"
#include "proxy/cli/admin_client.h"
#include "proxy/wire/codec/escape.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define JSON_STYLE (JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))
/* A terminal shows a table once it has all of it, or this many rows of it. */
#define TABLE_ROWS_MAX 1000
#define COLUMN_GAP 2

struct printer {
    const struct style *style;
    bool has_columns;
    size_t row_count;
    json_t *table; /* arrays of text not shown yet, the header first */
};

struct style {
    admin_row_fn *take;
    /* `ok` is false if the statement failed, perhaps after some rows. */
    void (*finish)(struct printer *printer, bool ok);
};

static void put_value(struct buf *out, const json_t *value, bool is_raw)
{
    if (json_is_string(value) && is_raw) {
        buf_put(out, json_string_value(value), json_string_length(value));
    } else if (json_is_string(value)) {
        escape_as_cell(out, json_string_value(value), json_string_length(value));
    } else if (json_is_null(value)) {
        buf_put_text(out, "NULL");
    } else {
        char *text = must_exist(json_dumps(value, JSON_STYLE));
        buf_put_text(out, text);
        free(text);
    }
}

/* Lines split by tabs */

static void print_line(const json_t *values, bool is_raw)
{
    struct buf line = {0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        put_value(&line, json_array_get(values, i), is_raw);
        buf_put_u8(&line, i + 1 < json_array_size(values) ? '\t' : '\n');
    }
    fwrite(buf_text(&line), 1, line.len, stdout);
    buf_free(&line);
}

static void take_line(UNUSED void *arg, const json_t *names, const json_t *values)
{
    print_line(values ? values : names, false);
}

static void take_raw_line(UNUSED void *arg, UNUSED const json_t *names, const json_t *values)
{
    if (values)
        print_line(values, true);
}

static void finish_lines(struct printer *printer, bool ok)
{
    if (ok && !printer->has_columns)
        puts("OK");
}

/* A table for a terminal, or a field on each line if that would be too wide */

static const char *cell(const json_t *table, size_t row, size_t column)
{
    return cell_text(json_array_get(json_array_get(table, row), column));
}

static void print_aligned(const json_t *table, const int *widths, size_t columns)
{
    for (size_t row = 0; row < json_array_size(table); row++) {
        for (size_t i = 0; i + 1 < columns; i++)
            printf("%-*s", widths[i] + COLUMN_GAP, cell(table, row, i));
        puts(cell(table, row, columns - 1));
    }
}

static void print_vertical(const json_t *table, size_t columns)
{
    int width = 0;
    for (size_t i = 0; i < columns; i++)
        width = MAX(width, (int)strlen(cell(table, 0, i)));
    for (size_t row = 1; row < json_array_size(table); row++) {
        for (size_t i = 0; i < columns; i++)
            printf("%*s: %s\n", width, cell(table, 0, i), cell(table, row, i));
        putchar('\n');
    }
}

static void print_table(const json_t *table)
{
    struct winsize terminal = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    size_t columns = json_array_size(json_array_get(table, 0)), before_last = 0;
    int *widths = xcalloc(columns, sizeof *widths);
    for (size_t i = 0; i + 1 < columns; i++) {
        for (size_t row = 0; row < json_array_size(table); row++)
            widths[i] = MAX(widths[i], (int)strlen(cell(table, row, i)));
        before_last += (size_t)widths[i] + COLUMN_GAP;
    }
    if (terminal.ws_col && before_last >= terminal.ws_col && json_array_size(table) > 1)
        print_vertical(table, columns);
    else
        print_aligned(table, widths, columns);
    free(widths);
}

static void add_to_table(json_t *table, const json_t *values)
{
    json_t *row = must_exist(json_array());
    for (size_t i = 0; i < json_array_size(values); i++) {
        struct buf text = {0};
        put_value(&text, json_array_get(values, i), false);
        json_array_append_new(row, json_string(buf_text(&text)));
        buf_free(&text);
    }
    json_array_append_new(table, row);
}

static void take_table_row(void *arg, const json_t *names, const json_t *values)
{
    json_t *table = ((struct printer *)arg)->table;
    if (json_array_size(table) > TABLE_ROWS_MAX) {
        print_table(table);
        json_array_clear(table);
        add_to_table(table, names);
    }
    add_to_table(table, values ? values : names);
}

static void finish_table(struct printer *printer, bool ok)
{
    if (printer->has_columns)
        print_table(printer->table);
    finish_lines(printer, ok);
}

/* A field on each line, as the servers' shells print a statement that ends in \G */

static void take_record(void *arg, const json_t *names, const json_t *values)
{
    static const char stars[] = "***************************";
    if (!values)
        return;
    int width = 0;
    for (size_t i = 0; i < json_array_size(names); i++)
        width = MAX(width, (int)json_string_length(json_array_get(names, i)));
    printf("%s %zu. row %s\n", stars, ((struct printer *)arg)->row_count + 1, stars);
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct buf name = {0}, value = {0};
        put_value(&name, json_array_get(names, i), false);
        put_value(&value, json_array_get(values, i), false);
        printf("%*s: %s\n", width, buf_text(&name), buf_text(&value));
        buf_free(&name);
        buf_free(&value);
    }
}

/* JSON: an array of objects, or for a statement without rows {"ok": true} */

static void take_json_row(void *arg, const json_t *names, const json_t *values)
{
    if (!values) {
        putchar('[');
        return;
    }
    json_t *row = admin_row_object(names, values);
    fputs(((struct printer *)arg)->row_count ? ",\n  " : "\n  ", stdout);
    json_dumpf(row, stdout, JSON_STYLE);
    json_decref(row);
}

static void finish_json(struct printer *printer, bool ok)
{
    if (printer->has_columns)
        puts(printer->row_count ? "\n]" : "]");
    else if (ok)
        puts("{\"ok\": true}");
}

static const struct style as_lines = {take_line, finish_lines},
                          as_raw_lines = {take_raw_line, finish_lines},
                          as_table = {take_table_row, finish_table},
                          as_records = {take_record, finish_lines},
                          as_json = {take_json_row, finish_json};

static void take_row(void *arg, const json_t *names, const json_t *values)
{
    struct printer *printer = arg;
    printer->style->take(printer, names, values);
    printer->has_columns = true;
    printer->row_count += values != NULL;
}

static int run_statement(const char *data_dir, const char *statement, const struct style *style)
{
    struct error err;
    struct printer printer = {.style = style, .table = must_exist(json_array())};
    struct admin_client *client = admin_client_open(data_dir, &err);
    bool ok = client && admin_client_run(client, statement, take_row, &printer, &err);
    style->finish(&printer, ok);
    bool succeeded = ok && ((fflush(stdout) == 0 && !ferror(stdout)) ||
                            fail_errno(&err, "cannot write the answer"));
    if (!succeeded && err.code)
        cli_complain("ERROR %d: %s", err.code, err.message);
    else if (!succeeded)
        cli_complain("%s", err.message);
    json_decref(printer.table);
    admin_client_close(client);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Cuts off a final \G or \g, and returns whether it was the first. */
static bool cut_terminator(char *statement)
{
    size_t length = strlen(statement);
    while (length &&
           (statement[length - 1] == ';' || isspace((unsigned char)statement[length - 1])))
        length--;
    if (length < 2 || statement[length - 2] != '\\' || !strchr("Gg", statement[length - 1]))
        return false;
    statement[length - 2] = '\0';
    return statement[length - 1] == 'G';
}

int cli_admin(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},
        {"raw", no_argument, NULL, 'r'},
        {0},
    };
    const char *path = NULL;
    const struct style *style = NULL;
    for (int option; (option = getopt_long(argc, argv, ":c:", options, NULL)) != -1;) {
        if (option == 'c')
            path = optarg;
        else if (option == 'j')
            style = &as_json;
        else if (option == 'r')
            style = &as_raw_lines;
        else
            return cli_option_error("admin", option, argv);
    }
    if (argc - optind != 1)
        return cli_usage_error("admin", "give one statement, in quotes");
    bool wants_records = cut_terminator(argv[optind]);
    if (!style && wants_records)
        style = &as_records;
    else if (!style)
        style = isatty(STDOUT_FILENO) ? &as_table : &as_lines;

    struct config *config = cli_load_config(path);
    if (!config)
        return EXIT_USAGE;
    int status = run_statement(config->data_dir, argv[optind], style);
    config_free(config);
    return status;
}
