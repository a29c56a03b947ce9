/*
 * What a listing's WHERE demands of one column, whatever else it says. A listing with very many
 * rows can then leave most of them out itself. The WHERE still decides on the rest.
 */
#pragma once

#include "proxy/sql/statement.h"

/* For a column of whole numbers from 0 up: the least that a row needs. */
uint64_t where_least(const struct statement *statement, const char *column);
/* The text that the column must equal, or NULL. */
const char *where_text(const struct statement *statement, const char *column);
