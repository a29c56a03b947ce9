/* Numbers and times as a server prints them. Each function appends to `out`. */
#pragma once

#include "binlog/rows/rows.h"

void put_unsigned(struct buf *out, uint64_t number);
void put_signed(struct buf *out, int64_t number);
/* With the fewest digits, from 15 or for a float from 6 on, that give the number back. */
void put_double(struct buf *out, double number);
void put_float(struct buf *out, float number);
/* `bytes` has decimal_width of them. */
void put_decimal(struct buf *out, const uint8_t *bytes, unsigned digits, unsigned scale);

struct calendar_time {
    bool has_date, has_clock, is_negative;
    unsigned year, month, day, hour, minute, second;
    unsigned microsecond;
};
/* From the form of MySQL 5.6: the microseconds in the low 24 bits, and the other parts above. */
struct calendar_time calendar_of_packed(int64_t packed, bool has_date);
void put_calendar_time(struct buf *out, const struct calendar_time *time, unsigned scale);

bool column_is_integer(const struct row_column *column);
bool column_is_temporal(const struct row_column *column);
/* Of an integer, a BIT, a YEAR, an ENUM or a SET. */
uint64_t cell_unsigned(const struct row_column *column, const struct cell *cell);
int64_t cell_signed(const struct cell *cell);
/* Of a FLOAT or a DOUBLE. */
double cell_real(const struct cell *cell);
/* A TIMESTAMP is in UTC. */
void put_temporal(struct buf *out, const struct row_column *column, const struct cell *cell);
/* Of a column whose form is not FORM_BYTES. */
void put_address_or_uuid(struct buf *out, const struct row_column *column, const struct cell *cell);
