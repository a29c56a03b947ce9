/* Runs one line of the configuration in a shell, with a deadline, and collects what it prints. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

#include <stdatomic.h>

struct shell_command {
    char *line;
    atomic_bool is_interrupted; /* another thread sets this to end the wait */

    bool has_succeeded;
    struct buf output;
    struct error failure; /* it quotes neither the line nor the output, which may hold secrets */
};

/* Blocks. The command gets no input, and its standard error is dropped. */
void shell_command_run(struct shell_command *command);
