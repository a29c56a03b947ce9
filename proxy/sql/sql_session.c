/* Keeps what a caller's statements leave behind, which is its variables. */
#include "proxy/sql/sql.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/sql/execution.h"

#define BINDINGS_MAX 256
#define BINDING_NAME_MAX 64
#define SHORT_VALUE_MAX 64

struct sql_session *sql_session_new(const struct language *language, const struct caller *caller)
{
    struct sql_session *sql = xmalloc(sizeof *sql);
    *sql = (struct sql_session){.language = language, .caller = *caller};
    sql->caller.name = xstrdup(caller->name);
    return sql;
}

void sql_set_role(struct sql_session *sql, enum role role)
{
    sql->caller.role = role;
}

static struct binding *find_binding(const struct bindings *bindings, const char *name)
{
    for (size_t i = 0; i < bindings->count; i++)
        if (strcasecmp(bindings->items[i].name, name) == 0)
            return &bindings->items[i];
    return NULL;
}

const struct value *bindings_find(const struct bindings *bindings, const char *name)
{
    const struct binding *binding = find_binding(bindings, name);
    return binding ? &binding->value : NULL;
}

static void unbind(struct bindings *bindings, struct binding *binding)
{
    bindings->bytes -= strlen(binding->value.text);
    free(binding->name);
    value_clear(&binding->value);
    *binding = bindings->items[--bindings->count];
}

bool bindings_set(struct bindings *bindings, const char *name, const struct value *value,
                  struct error *err)
{
    struct binding *old = find_binding(bindings, name);
    if (!value->text) {
        if (old)
            unbind(bindings, old);
        return true;
    }
    size_t size = strlen(value->text), old_size = old ? strlen(old->value.text) : 0;
    if (strlen(name) > BINDING_NAME_MAX || (!old && bindings->count == BINDINGS_MAX) ||
        bindings->bytes - old_size + size > STATEMENT_SIZE_MAX)
        return fail_code(err, ERROR_NOT_SUPPORTED,
                         "Cannot set '%.*s': a session holds at most %d variables, with names of "
                         "%d bytes and values of %zu bytes in all",
                         BINDING_NAME_MAX, name, BINDINGS_MAX, BINDING_NAME_MAX,
                         STATEMENT_SIZE_MAX);
    if (old)
        unbind(bindings, old);
    bindings->items =
        array_grow(bindings->items, &bindings->capacity, bindings->count + 1, sizeof *old);
    bindings->items[bindings->count++] = (struct binding){xstrdup(name), value_copy(value)};
    bindings->bytes += size;
    return true;
}

struct bindings bindings_copy(const struct bindings *bindings)
{
    struct bindings copy = {.count = bindings->count, .bytes = bindings->bytes};
    copy.items = array_grow(NULL, &copy.capacity, copy.count, sizeof *copy.items);
    for (size_t i = 0; i < copy.count; i++) {
        const struct binding *binding = &bindings->items[i];
        copy.items[i] = (struct binding){xstrdup(binding->name), value_copy(&binding->value)};
    }
    return copy;
}

void bindings_free(struct bindings *bindings)
{
    for (size_t i = 0; i < bindings->count; i++) {
        free(bindings->items[i].name);
        value_clear(&bindings->items[i].value);
    }
    free(bindings->items);
}

void sql_session_free(struct sql_session *sql)
{
    if (!sql)
        return;
    sql_abandon(sql);
    bindings_free(&sql->user_variables);
    bindings_free(&sql->system_variables);
    free((char *)sql->caller.name);
    free(sql);
}

static void unbind_long_values(struct bindings *bindings)
{
    for (size_t i = bindings->count; i-- > 0;) {
        if (strlen(bindings->items[i].value.text) > SHORT_VALUE_MAX)
            unbind(bindings, &bindings->items[i]);
    }
}

void sql_drop_long_variables(struct sql_session *sql)
{
    unbind_long_values(&sql->user_variables);
    unbind_long_values(&sql->system_variables);
}

static const char *bound_text(const struct bindings *bindings, const char *name)
{
    const struct value *value = bindings_find(bindings, name);
    return value ? value->text : NULL;
}

const char *sql_user_variable(const struct sql_session *sql, const char *name)
{
    return bound_text(&sql->user_variables, name);
}

const char *sql_session_variable(const struct sql_session *sql, const char *name)
{
    return bound_text(&sql->system_variables, name);
}

bool sql_set_variable(struct sql_session *sql, const char *name, const char *text,
                      struct error *err)
{
    struct value value = {VALUE_TEXT, (char *)text};
    return *name == '@' ? bindings_set(&sql->system_variables, name + 1, &value, err)
                        : bindings_set(&sql->user_variables, name, &value, err);
}
