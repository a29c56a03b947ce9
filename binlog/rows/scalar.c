/* Decodes the servers' stored forms of numbers, times and addresses. */
#include "binlog/rows/scalar.h"

#include "binlog/gtid/gtid.h"
#include "common/bytes.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DECIMAL_WIDTH_MAX 32
#define DIGITS_PER_GROUP 9
#define TIME_SECONDS_MAX (838 * 3600 + 59 * 60 + 59)

static const uint32_t powers_of_ten[] = {1, 10, 100, 1000, 10000, 100000, 1000000};

/* Numbers. printf would take most of the time of a search or an undo. */

static void put_padded(struct buf *out, uint64_t number, size_t least)
{
    char digits[24], *end = digits + sizeof digits, *at = end;
    for (; number || (size_t)(end - at) < least; number /= 10)
        *--at = (char)('0' + number % 10);
    buf_put(out, at, (size_t)(end - at));
}

void put_unsigned(struct buf *out, uint64_t number)
{
    put_padded(out, number, 1);
}

void put_signed(struct buf *out, int64_t number)
{
    if (number < 0)
        buf_put_u8(out, '-');
    put_unsigned(out, number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
}

void put_double(struct buf *out, double number)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    buf_put_text(out, text);
}

void put_float(struct buf *out, float number)
{
    char text[32];
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, (double)number);
        if (strtof(text, NULL) == number)
            break;
    }
    buf_put_text(out, text);
}

static uint64_t read_group(struct reader *in, unsigned digits)
{
    return read_big_endian(in, digits == DIGITS_PER_GROUP ? 4 : (digits + 1) / 2);
}

/* Groups of nine digits, counted from the point. The first bit is set unless all are inverted. */
void put_decimal(struct buf *out, const uint8_t *bytes, unsigned digits, unsigned scale)
{
    uint8_t plain[DECIMAL_WIDTH_MAX] = {0}, inversion = bytes[0] & 0x80 ? 0 : 0xff;
    size_t width = decimal_width(digits, scale);
    for (size_t i = 0; i < width; i++)
        plain[i] = bytes[i] ^ inversion ^ (i ? 0 : 0x80);
    struct reader in = reader_over(plain, width);
    if (inversion)
        buf_put_u8(out, '-');
    size_t start = out->len;
    for (unsigned left = digits - scale, count; left; left -= count) {
        count = (left - 1) % DIGITS_PER_GROUP + 1;
        put_padded(out, read_group(&in, count), out->len > start ? count : 0);
    }
    if (out->len == start)
        buf_put_u8(out, '0');
    if (scale)
        buf_put_u8(out, '.');
    for (unsigned left = scale, count; left; left -= count) {
        count = MIN(left, DIGITS_PER_GROUP);
        put_padded(out, read_group(&in, count), count);
    }
}

bool column_is_integer(const struct row_column *column)
{
    return (column->type >= LOGGED_TINY && column->type <= LOGGED_LONG) ||
           column->type == LOGGED_LONGLONG || column->type == LOGGED_INT24;
}

uint64_t cell_unsigned(const struct row_column *column, const struct cell *cell)
{
    struct reader in = cell_reader(cell);
    if (column->type == LOGGED_BIT)
        return read_big_endian(&in, cell->size);
    uint64_t number = read_uint(&in, cell->size);
    return column->type == LOGGED_YEAR && number ? 1900 + number : number;
}

int64_t cell_signed(const struct cell *cell)
{
    struct reader in = cell_reader(cell);
    uint64_t sign = (uint64_t)1 << (8 * cell->size - 1);
    return (int64_t)((read_uint(&in, cell->size) ^ sign) - sign);
}

double cell_real(const struct cell *cell)
{
    union {
        uint32_t bits;
        float number;
    } single = {load_u32(cell->bytes)};
    if (cell->size == sizeof single)
        return single.number;
    return (union {
               uint64_t bits;
               double number;
           }){load_u64(cell->bytes)}
        .number;
}

/* Times */

struct calendar_time calendar_of_packed(int64_t packed, bool has_date)
{
    uint64_t size = packed < 0 ? 0 - (uint64_t)packed : (uint64_t)packed, whole = size >> 24;
    return (struct calendar_time){
        .has_date = has_date,
        .has_clock = true,
        .is_negative = packed < 0,
        .year = (unsigned)(whole >> 22) / 13,
        .month = (unsigned)(whole >> 22) % 13,
        .day = whole >> 17 & 31,
        .hour = whole >> 12 & (has_date ? 31 : 1023),
        .minute = whole >> 6 & 63,
        .second = whole & 63,
        .microsecond = size & 0xffffff,
    };
}

/* The whole is offset by half its range, and the fraction has two digits in each byte. */
static struct calendar_time read_packed(struct reader in, unsigned scale, bool has_date)
{
    size_t fraction_width = (scale + 1) / 2, bits = 8 * MAX(in.left, 1U);
    int64_t number = (int64_t)(read_big_endian(&in, in.left) - ((uint64_t)1 << (bits - 1)));
    uint64_t size = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    uint64_t fraction = size & (((uint64_t)1 << 8 * fraction_width) - 1);
    struct calendar_time time =
        calendar_of_packed((int64_t)((size >> 8 * fraction_width << 24) & INT64_MAX), has_date);
    time.microsecond = (unsigned)fraction * powers_of_ten[6 - 2 * fraction_width];
    time.is_negative = number < 0;
    return time;
}

/* 0 stands for the zero date. */
static struct calendar_time calendar_of_epoch(uint64_t seconds, uint64_t microsecond)
{
    struct tm parts = {.tm_year = -1900, .tm_mon = -1};
    if (seconds || microsecond)
        gmtime_r(&(time_t){(time_t)seconds}, &parts);
    return (struct calendar_time){.has_date = true,
                                  .has_clock = true,
                                  .year = (unsigned)(parts.tm_year + 1900),
                                  .month = (unsigned)(parts.tm_mon + 1),
                                  .day = (unsigned)parts.tm_mday,
                                  .hour = (unsigned)parts.tm_hour,
                                  .minute = (unsigned)parts.tm_min,
                                  .second = (unsigned)parts.tm_sec,
                                  .microsecond = (unsigned)microsecond};
}

static struct calendar_time read_timestamp(const struct row_column *column, struct reader in)
{
    if (column->type == LOGGED_OLD_TIMESTAMP && !column->scale)
        return calendar_of_epoch(read_u32(&in), 0);
    uint64_t seconds = read_big_endian(&in, 4);
    size_t digits = column->type == LOGGED_OLD_TIMESTAMP ? column->scale : 2 * in.left;
    return calendar_of_epoch(seconds, read_big_endian(&in, in.left) * powers_of_ten[6 - digits]);
}

static unsigned take_part(uint64_t *number, unsigned base)
{
    unsigned part = (unsigned)(*number % base);
    *number /= base;
    return part;
}

/*
 * Without a fraction the old forms are decimal, as in 20260131235959. MariaDB's with one count its
 * units from the year 0, or from the least TIME.
 */
static struct calendar_time read_old_form(const struct row_column *column, const struct cell *cell)
{
    struct reader in = cell_reader(cell);
    bool has_date = column->type == LOGGED_OLD_DATETIME, is_decimal = !column->scale;
    uint64_t units = powers_of_ten[column->scale];
    uint64_t stored = is_decimal ? (uint64_t)cell_signed(cell) : read_big_endian(&in, in.left);
    if (!has_date && !is_decimal)
        stored -= (TIME_SECONDS_MAX + 1) * units;
    struct calendar_time time = {has_date, true, .is_negative = (int64_t)stored < 0};
    uint64_t rest = time.is_negative ? 0 - stored : stored;
    time.microsecond = take_part(&rest, (unsigned)units) * powers_of_ten[6 - column->scale];
    time.second = take_part(&rest, is_decimal ? 100 : 60);
    time.minute = take_part(&rest, is_decimal ? 100 : 60);
    time.hour = take_part(&rest, !has_date ? UINT32_MAX : is_decimal ? 100 : 24);
    time.day = take_part(&rest, is_decimal ? 100 : 32);
    time.month = take_part(&rest, is_decimal ? 100 : 13);
    time.year = (unsigned)rest;
    return time;
}

static void put_part(struct buf *out, char separator, unsigned number)
{
    buf_put_u8(out, (uint8_t)separator);
    put_padded(out, number, 2);
}

void put_calendar_time(struct buf *out, const struct calendar_time *time, unsigned scale)
{
    if (time->has_date) {
        put_padded(out, time->year, 4);
        put_part(out, '-', time->month);
        put_part(out, '-', time->day);
    }
    if (!time->has_clock)
        return;
    if (time->has_date || time->is_negative)
        buf_put_u8(out, time->has_date ? ' ' : '-');
    put_padded(out, time->hour, 2);
    put_part(out, ':', time->minute);
    put_part(out, ':', time->second);
    if (!scale)
        return;
    buf_put_u8(out, '.');
    put_padded(out, time->microsecond / powers_of_ten[6 - scale], scale);
}

bool column_is_temporal(const struct row_column *column)
{
    return column->type == LOGGED_DATE || column_is_old_temporal(column) ||
           (column->type >= LOGGED_TIMESTAMP && column->type <= LOGGED_TIME);
}

static struct calendar_time calendar_of(const struct row_column *column, const struct cell *cell)
{
    switch (column->type) {
    case LOGGED_DATE: {
        uint32_t date = load_u24(cell->bytes);
        return (struct calendar_time){true, .year = date >> 9, .month = date >> 5 & 15,
                                      .day = date & 31};
    }
    case LOGGED_TIMESTAMP:
    case LOGGED_OLD_TIMESTAMP:
        return read_timestamp(column, cell_reader(cell));
    case LOGGED_TIME:
    case LOGGED_DATETIME:
        return read_packed(cell_reader(cell), column->scale, column->type == LOGGED_DATETIME);
    default:
        return read_old_form(column, cell);
    }
}

void put_temporal(struct buf *out, const struct row_column *column, const struct cell *cell)
{
    struct calendar_time time = calendar_of(column, cell);
    put_calendar_time(out, &time, column->scale);
}

/* Addresses. The log leaves out the zeros at the end, as of any BINARY(n). */

void put_address_or_uuid(struct buf *out, const struct row_column *column, const struct cell *cell)
{
    uint8_t bytes[UUID_SIZE] = {0};
    char text[INET6_ADDRSTRLEN];
    memcpy(bytes, cell->bytes, MIN(cell->size, sizeof bytes));
    if (column->form == FORM_UUID)
        buf_put_text(out, uuid_format(bytes).text);
    else
        buf_put_text(
            out, inet_ntop(column->longest == 4 ? AF_INET : AF_INET6, bytes, text, sizeof text));
}
