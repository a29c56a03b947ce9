/* Shows, compares, copies and frees a loaded configuration, by the rows of the option table. */
#include "config/option.h"

#include "common/mem.h"

#include <stdio.h>
#include <string.h>

#define MASK "********"

const struct option_def *option_find(const struct option_type *type, const char *key)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (strcmp(type->fields[i].key, key) == 0)
            return &type->fields[i];
    }
    return NULL;
}

/* The items of a list, or a single value as a list of one. */
static struct list items_of(const struct option_def *option, const void *value)
{
    struct list list = {(void *)value, 1};
    if (option->flags & OPTION_LIST)
        memcpy(&list, value, sizeof list);
    return list;
}

static void *item_at(const struct option_def *option, struct list list, size_t index)
{
    return (char *)list.items + index * option->type->size;
}

void *list_append(void *value, size_t item_size)
{
    struct list list;
    memcpy(&list, value, sizeof list);
    if ((list.count & (list.count - 1)) == 0) /* it is full at each power of two */
        list.items = xrealloc(list.items, MAX(2 * list.count, 1U) * item_size);
    void *item = memset((char *)list.items + list.count++ * item_size, 0, item_size);
    memcpy(value, &list, sizeof list);
    return item;
}

static void free_record(const struct option_type *type, void *record);

static void free_value(const struct option_def *option, void *value)
{
    struct list list = items_of(option, value);
    for (size_t i = 0; i < list.count; i++) {
        void *item = item_at(option, list, i);
        if (option->type->is_text)
            free(*(char **)item);
        free_record(option->type, item);
    }
    if (option->flags & OPTION_LIST) {
        free(list.items);
        memset(value, 0, sizeof list);
    }
}

static void free_record(const struct option_type *type, void *record)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const struct option_def *option = &type->fields[i];
        if (!(option->flags & OPTION_ALTERNATIVE))
            free_value(option, (char *)record + option->offset);
    }
}

void config_free(struct config *config)
{
    if (!config)
        return;
    free_record(&type_config, config);
    age_identities_free(&config->archive.identities);
    texts_free(&config->warnings);
    free(config->path);
    free(config);
}

void option_copy(const struct option_def *option, void *to, const void *from)
{
    free_value(option, to);
    struct list list = items_of(option, from);
    for (size_t i = 0; i < list.count; i++) {
        void *item = option->flags & OPTION_LIST ? list_append(to, option->type->size) : to;
        memcpy(item, item_at(option, list, i), option->type->size);
        if (option->type->is_text && *(char **)item)
            *(char **)item = xstrdup(*(char **)item);
    }
}

struct viewer {
    config_visit_fn *visit;
    void *arg;
    bool sees_secrets;
};

static void show_option(const struct viewer *viewer, const char *prefix,
                        const struct option_def *option, const void *record)
{
    if (option->flags & OPTION_ALTERNATIVE)
        return;
    const struct option_type *type = option->type;
    struct list list = items_of(option, (const char *)record + option->offset);
    struct buf text = {0};
    char key[128];
    for (size_t i = 0; i < list.count; i++) {
        if (type->fields) {
            snprintf(key, sizeof key, "%s[%zu].", option->key, i);
            for (size_t k = 0; k < type->field_count; k++)
                show_option(viewer, key, &type->fields[k], item_at(option, list, i));
        } else {
            buf_put_text(&text, i ? ", " : "");
            type->show(option, item_at(option, list, i), &text);
        }
    }
    if (!type->fields || !list.count) {
        bool is_masked = (option->flags & OPTION_SECRET) && text.len && !viewer->sees_secrets;
        snprintf(key, sizeof key, "%s%s", prefix, option->key);
        viewer->visit(viewer->arg, key, is_masked ? MASK : buf_text(&text),
                      !(option->flags & OPTION_NEEDS_RESTART));
    }
    buf_free(&text);
}

void config_show(const struct config *config, config_visit_fn *visit, void *arg)
{
    for (size_t i = 0; i < type_config.field_count; i++)
        show_option(&(struct viewer){.visit = visit, .arg = arg}, "", &type_config.fields[i],
                    config);
}

static void collect_line(void *arg, UNUSED const char *key, const char *value,
                         UNUSED bool is_reloadable)
{
    buf_printf(arg, "%s\n", value);
}

static bool option_differs(const struct option_def *option, const struct config *a,
                           const struct config *b)
{
    struct buf first = {0}, second = {0};
    show_option(&(struct viewer){collect_line, &first, true}, "", option, a);
    show_option(&(struct viewer){collect_line, &second, true}, "", option, b);
    bool differs = strcmp(buf_text(&first), buf_text(&second)) != 0;
    buf_free(&first);
    buf_free(&second);
    return differs;
}

void config_reconcile(struct config *fresh, const struct config *running, struct buf *report)
{
    for (size_t i = 0; i < type_config.field_count; i++) {
        const struct option_def *option = &type_config.fields[i];
        if (!option_differs(option, fresh, running))
            continue;
        if (option->flags & OPTION_NEEDS_RESTART) {
            option_copy(option, (char *)fresh + option->offset,
                        (const char *)running + option->offset);
            buf_printf(report, "%s " NEEDS_RESTART "\n", option->key);
        } else {
            buf_printf(report, "%s has changed\n", option->key);
        }
    }
}
