/*
 * One line on standard error for each event that matters. Safe to call from any thread.
 *
 * A message may hold any bytes: it is escaped, so it cannot forge a line. A flood of repeats is
 * left out, and so are lines that a stalled reader has no room for; both are counted in the log.
 */
#pragma once

#include "common/compiler.h"

#include <stdint.h>

enum log_level { LOG_LEVEL_DEBUG, LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR };
enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };

/* As the configuration names them, then NULL. */
extern const char *const log_level_names[];

/* Until this is called: info, as text. */
void log_configure(enum log_level level, enum log_format format);

void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)

/* To be called about once a second: writes what has waited, and the counts that are due. */
void log_tick(void);
/* The same before exit, for all counts. It gives a stalled reader one second. */
void log_flush(void);
/* Lines left out since the start, as repeats or for a stalled reader. */
uint64_t log_lines_left_out(void);
