/*
 * An error is a sentence for the person on call. The function that meets the trouble writes the
 * cause, each caller may put its context in front, and the last one logs or sends it, once.
 */
#pragma once

#include "common/compiler.h"

#include <stdbool.h>

struct error {
    int code;      /* an error number of the MySQL protocol, or 0 */
    int sys_errno; /* the errno behind it, or 0 */
    char message[1024];
};

void error_set(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Appends ": " and the text of the current errno. */
void error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts the text and ": " in front of the message, and keeps both codes. */
void error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* For `return fail(err, ...)`. They are macros so that analysers see the false. */
#define fail(err, ...) (error_set(err, 0, __VA_ARGS__), false)
#define fail_code(err, code, ...) (error_set(err, code, __VA_ARGS__), false)
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), false)
#define fail_wrap(err, ...) (error_wrap(err, __VA_ARGS__), false)
