/* The HTTP endpoint of metrics.listen: /metrics, /healthz and /readyz, on the relay's loop. */
#pragma once

#include "common/error.h"

struct relay;
struct metrics;

/* Without metrics.listen it binds nothing. Its requests read every other part of the relay. */
MUST_CHECK struct metrics *metrics_start(struct relay *relay, struct error *err);
void metrics_free(struct metrics *metrics); /* NULL is fine */
