/* Looks through the parts of a WHERE that AND joins, for comparisons of a column with a literal. */
#include "proxy/sql/bounds.h"

#include "proxy/sql/expr.h"

#include <string.h>

static bool is_call_of(const struct expr *expr, const char *name)
{
    return expr->kind == EXPR_CALL && strcmp(expr->call.function->name, name) == 0;
}

static bool is_column(const struct expr *expr, const char *column)
{
    return expr->kind == EXPR_COLUMN && strcasecmp(expr->name, column) == 0;
}

/* The literal that follows the column as the arguments of that operator, or NULL. */
static const struct value *compared_with(const struct expr *expr, const char *name,
                                         const char *column)
{
    if (!is_call_of(expr, name) || !is_column(expr->first_arg, column))
        return NULL;
    const struct expr *other = expr->first_arg->next_arg;
    return other->kind == EXPR_LITERAL && other->call.result.text ? &other->call.result : NULL;
}

static uint64_t least_in(const struct expr *expr, const char *column)
{
    static const char *const operators_from_below[] = {">", ">=", "=", "a BETWEEN b"};
    if (is_call_of(expr, "&&")) {
        uint64_t left = least_in(expr->first_arg, column);
        uint64_t right = least_in(expr->first_arg->next_arg, column);
        return MAX(left, right);
    }
    for (size_t i = 0; i < ARRAY_LEN(operators_from_below); i++) {
        const struct value *bound = compared_with(expr, operators_from_below[i], column);
        long double number = bound ? value_number(bound) : -1;
        if (number >= 0 && number < INT64_MAX)
            return (uint64_t)number + (i == 0);
    }
    return is_column(expr, column);
}

uint64_t where_least(const struct statement *statement, const char *column)
{
    return statement->result.where ? least_in(statement->result.where, column) : 0;
}

static const char *text_in(const struct expr *expr, const char *column)
{
    if (is_call_of(expr, "&&")) {
        const char *left = text_in(expr->first_arg, column);
        return left ? left : text_in(expr->first_arg->next_arg, column);
    }
    const struct value *value = compared_with(expr, "=", column);
    return value && value->type == VALUE_TEXT ? value->text : NULL;
}

const char *where_text(const struct statement *statement, const char *column)
{
    return statement->result.where ? text_in(statement->result.where, column) : NULL;
}
