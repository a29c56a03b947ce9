/* RELOAD and SIGHUP: reads the configuration file again, and switches to it whole or not at all. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

struct config;
struct relay;

/*
 * Replaces relay->config, and appends to `report` a line, ending in "\n", for each key that has
 * changed or that needs a restart. Such a key keeps its old value. It logs the outcome itself.
 * The loop waits while the file, and the passwords and certificates that it names, are read.
 */
MUST_CHECK bool relay_reload(struct relay *relay, struct buf *report, struct error *err);

/* The step that a start shares: sets the log's level and format, and logs the file's warnings. */
void reload_log_settings(const struct config *config);
