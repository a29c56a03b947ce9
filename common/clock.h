/* Time. Deadlines use the steady clock; only what is shown or stored uses the wall clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event;

uint64_t steady_us(void);
uint64_t steady_ms(void);
/* The processor time that the calling thread has used. */
uint64_t thread_cpu_us(void);
/* Since 1970, UTC. */
int64_t wall_ms(void);

/* Arms, or arms again, a libevent timer. With 0 it fires after the loop has polled once more. */
void timer_start(struct event *timer, uint64_t after_ms);

/* "2026-01-31 23:59:59". */
struct utc_text {
    char text[32];
};
struct utc_text utc_format(int64_t seconds);
/* Takes that form, with "T" or a space, and with or without the time, its seconds or a "Z". */
bool utc_parse(const char *text, int64_t *seconds);
