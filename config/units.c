/* Parses and formats durations and sizes, such as 1h30m and 64KiB, and parses truth values. */
#include "config/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit {
    uint64_t factor;
    const char *names[6]; /* the first is the one shown */
};

/* Largest first. Each list ends with the factor 1. */
static const struct unit time_units[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hour", "hours"}},
    {60000, {"m", "min", "mins", "minute", "minutes"}},
    {1000, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "msec", "milliseconds"}},
};

/* A lone letter is binary, as in the servers' own option files. */
static const struct unit size_units[] = {
    {1ULL << 40, {"TiB", "Ti", "T"}}, {1000000000000, {"TB"}},
    {1ULL << 30, {"GiB", "Gi", "G"}}, {1000000000, {"GB"}},
    {1ULL << 20, {"MiB", "Mi", "M"}}, {1000000, {"MB"}},
    {1ULL << 10, {"KiB", "Ki", "K"}}, {1000, {"KB"}},
    {1, {"B", "bytes", ""}},
};

/* Leaves room to add a time or an offset without overflow. */
#define AMOUNT_MAX (1ULL << 60)

static uint64_t unit_factor(const struct unit *unit, const char *name, size_t length)
{
    for (;; unit++) {
        for (const char *const *known = unit->names; *known; known++) {
            if (strlen(*known) == length && strncasecmp(*known, name, length) == 0)
                return unit->factor;
        }
        if (unit->factor == 1)
            return 0;
    }
}

/* Takes "1.5 h" from the front of the text, and adds it to the total. */
static bool take_amount(const char **text, const struct unit *units, uint64_t *total)
{
    const char *at = *text;
    uint64_t digits = 0, divisor = 1;
    bool has_point = false;
    if (!isdigit((unsigned char)*at))
        return false;
    for (; isdigit((unsigned char)*at) || (*at == '.' && !has_point); at++) {
        if (digits > AMOUNT_MAX || divisor > AMOUNT_MAX)
            return false;
        if (*at == '.') {
            has_point = true;
            continue;
        }
        digits = digits * 10 + (uint64_t)(*at - '0');
        divisor *= has_point ? 10 : 1;
    }
    at += strspn(at, " ");
    size_t length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    uint64_t factor = unit_factor(units, at, length), scaled;
    if (!factor || (has_point && factor == 1) || __builtin_mul_overflow(digits, factor, &scaled) ||
        scaled / divisor > AMOUNT_MAX - *total)
        return false;
    *total += scaled / divisor;
    *text = at + length + strspn(at + length, " ");
    return scaled >= divisor || digits == 0; /* a tiny amount must not become "off" */
}

bool duration_parse(const char *text, uint64_t *ms, struct error *err)
{
    *ms = 0;
    if (strcmp(text, "0") == 0)
        return true;
    const char *capital = strchr(text, 'M');
    if (capital && capital > text && isdigit((unsigned char)capital[-1]) && !capital[1])
        return fail(err, "'%.60s' could be minutes or months: write m for minutes, or days", text);
    const char *rest = text;
    do {
        if (!take_amount(&rest, time_units, ms))
            return fail(err,
                        "'%.60s' is no duration: write a number and one of ms, s, m, h and d, "
                        "as in 90s or 1h30m",
                        text);
    } while (*rest);
    return true;
}

bool size_parse(const char *text, uint64_t *bytes, struct error *err)
{
    *bytes = 0;
    const char *rest = text;
    return (take_amount(&rest, size_units, bytes) && !*rest) ||
           fail(err,
                "'%.60s' is no size: write bytes, or a number and a unit, as in 64KiB or 1.5GB",
                text);
}

static struct unit_text format_amount(uint64_t amount, const struct unit *unit)
{
    struct unit_text result = {"0"};
    while (amount % unit->factor)
        unit++;
    if (amount)
        snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", amount / unit->factor,
                 unit->names[0]);
    return result;
}

struct unit_text duration_format(uint64_t ms)
{
    return format_amount(ms, time_units);
}

struct unit_text size_format(uint64_t bytes)
{
    return format_amount(bytes, size_units);
}

bool boolean_parse(const char *text, bool *truth)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *truth = i % 2;
            return true;
        }
    }
    return false;
}
