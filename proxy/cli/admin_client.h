/* A blocking client of a running relay's admin socket, for subcommands. */
#pragma once

#include "common/error.h"

#include <jansson.h>

struct admin_client;

MUST_CHECK struct admin_client *admin_client_open(const char *data_dir, struct error *err);
/* Gives up when the relay has been silent for that long. By default there is no limit. */
void admin_client_set_patience(struct admin_client *client, unsigned seconds);
void admin_client_close(struct admin_client *client); /* NULL is fine */

/*
 * The rows as an array of objects, for the caller to release; an empty array after a plain OK.
 * Numbers are numbers, NULL is null, and a column of JSON is nested. On failure, err->code is the
 * statement's error number, or 0 if the connection failed.
 */
MUST_CHECK json_t *admin_client_query(struct admin_client *client, const char *statement,
                                      struct error *err);

/* Gets two arrays, which it only borrows: first with NULL `values`, and then for each row. */
typedef void admin_row_fn(void *arg, const json_t *names, const json_t *values);
/* The same without holding the rows. */
MUST_CHECK bool admin_client_run(struct admin_client *client, const char *statement,
                                 admin_row_fn *take, void *arg, struct error *err);
/* A new object of one row's values by name. */
MUST_CHECK json_t *admin_row_object(const json_t *names, const json_t *values);

/* A cell's text, or "" if it is NULL, missing or no text. */
const char *cell_text(const json_t *cell);
/* The same by the column's name. A number is cut to a whole one, and anything else gives 0. */
const char *row_text(const json_t *row, const char *column);
json_int_t row_number(const json_t *row, const char *column);
