/* Sends a subcommand's statements to the admin socket, and reads the JSON answers. */
#include "proxy/cli/admin_client.h"

#include "common/mem.h"
#include "proxy/wire/codec/escape.h"
#include "proxy/wire/transport/sockets.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

struct admin_client {
    FILE *socket; /* only read through stdio */
    char *line;
    size_t line_capacity;
};

struct admin_client *admin_client_open(const char *data_dir, struct error *err)
{
    int fd = admin_socket_connect(data_dir, err);
    if (fd < 0) {
        if (err->sys_errno == ENOENT || err->sys_errno == ECONNREFUSED)
            error_wrap(err, "the relay is not running");
        else if (err->sys_errno == EACCES)
            error_wrap(err, "run this as the user who runs the relay");
        return NULL;
    }
    struct admin_client *client = xcalloc(1, sizeof *client);
    client->socket = must_exist(fdopen(fd, "r"));
    return client;
}

void admin_client_set_patience(struct admin_client *client, unsigned seconds)
{
    struct timeval limit = {.tv_sec = seconds};
    setsockopt(fileno(client->socket), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

void admin_client_close(struct admin_client *client)
{
    if (!client)
        return;
    fclose(client->socket);
    free(client->line);
    free(client);
}

/* A failure shows in the read that follows, where the relay may also have said why. */
static void send_statement(struct admin_client *client, const char *statement)
{
    struct buf request = {0};
    buf_put_text(&request, "{\"statement\":");
    escape_as_json(&request, statement, strlen(statement));
    buf_put_text(&request, "}\n");
    for (size_t sent = 0; sent < request.len;) {
        ssize_t moved =
            send(fileno(client->socket), request.data + sent, request.len - sent, MSG_NOSIGNAL);
        if (moved < 0 && errno != EINTR)
            break;
        sent += (size_t)MAX(moved, 0);
    }
    buf_free(&request);
}

static json_t *read_value(struct admin_client *client, struct error *err)
{
    ssize_t length = getline(&client->line, &client->line_capacity, client->socket);
    if (ferror(client->socket) && errno == EAGAIN) {
        error_set(err, 0, "the relay does not answer in time");
        return NULL;
    }
    if (length <= 0 || client->line[length - 1] != '\n') {
        error_set(err, 0, "the relay closed the connection before the end of its answer");
        return NULL;
    }
    json_t *value = json_loadb(client->line, (size_t)length, JSON_ALLOW_NUL, NULL);
    if (!value)
        error_set(err, 0, "the relay said: %.*s", (int)MIN(length - 1, 500), client->line);
    return value;
}

bool admin_client_run(struct admin_client *client, const char *statement, admin_row_fn *take,
                      void *arg, struct error *err)
{
    send_statement(client, statement);
    json_t *value = read_value(client, err);
    const json_t *names = json_object_get(value, "columns");
    if (names) {
        json_t *header = value;
        take(arg, names, NULL);
        for (value = read_value(client, err); json_is_array(value);
             value = read_value(client, err)) {
            take(arg, names, value);
            json_decref(value);
        }
        json_decref(header);
    }

    if (!value)
        return false;
    int code;
    const char *message;
    bool is_error =
        json_unpack(value, "{s:{s:i,s:s}}", "error", "code", &code, "message", &message) == 0;
    if (is_error)
        error_set(err, code, "%s", message);
    json_decref(value);
    return !is_error;
}

json_t *admin_row_object(const json_t *names, const json_t *values)
{
    json_t *row = must_exist(json_object());
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set(row, json_string_value(json_array_get(names, i)),
                        json_array_get(values, i));
    return row;
}

static void collect_row(void *rows, const json_t *names, const json_t *values)
{
    if (values)
        json_array_append_new(rows, admin_row_object(names, values));
}

json_t *admin_client_query(struct admin_client *client, const char *statement, struct error *err)
{
    json_t *rows = must_exist(json_array());
    if (admin_client_run(client, statement, collect_row, rows, err))
        return rows;
    json_decref(rows);
    return NULL;
}

const char *cell_text(const json_t *cell)
{
    return json_is_string(cell) ? json_string_value(cell) : "";
}

const char *row_text(const json_t *row, const char *column)
{
    return cell_text(json_object_get(row, column));
}

json_int_t row_number(const json_t *row, const char *column)
{
    const json_t *cell = json_object_get(row, column);
    return json_is_real(cell) ? (json_int_t)json_real_value(cell) : json_integer_value(cell);
}
