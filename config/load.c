/* Loads a configuration file, by walking its YAML tree and the option table together. */
#include "config/option.h"

#include "common/disk.h"
#include "common/mem.h"

#include <ctype.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_SIZE_MAX MIB
#define KEY_MAX 160
/* Top-level keys with this prefix are ignored, so that users can define YAML anchors under them. */
#define FREE_KEY_PREFIX "x-"

#define fail_node(reader, node, err, ...) \
    fail_at(&(reader)->loader->document, (node)->line, err, __VA_ARGS__)

static bool read_record(struct record_reader *reader, struct error *err);

static unsigned *line_slot(const struct record_reader *reader, const struct option_def *option)
{
    return &reader->lines[option - reader->type->fields];
}

/* Returns the option by which the file gives this value: itself, an alternative, or NULL. */
static const struct option_def *given_by(const struct record_reader *reader,
                                         const struct option_def *option)
{
    for (size_t i = 0; i < reader->type->field_count; i++) {
        if (reader->lines[i] && reader->type->fields[i].offset == option->offset)
            return &reader->type->fields[i];
    }
    return NULL;
}

unsigned line_of_key(const struct record_reader *reader, const char *key)
{
    const struct option_def *given = given_by(reader, option_find(reader->type, key));
    return given ? *line_slot(reader, given) : 0;
}

/* Whether the key lies in the section, at any depth. */
static bool is_within(const char *key, const char *section)
{
    size_t length = strlen(section);
    return strncmp(key, section, length) == 0 && key[length] == '.';
}

unsigned line_of_section(const struct record_reader *reader, const char *key)
{
    const struct document_node *map = reader->map;
    for (size_t i = 0; i < map->count; i += 2) {
        if (is_within(key, map->items[i]->text))
            return map->items[i]->line;
    }
    return map->line;
}

/* Values */

/* Why the password that YAML gives may not be the one that its writer meant, or NULL. */
static const char *password_warning(const struct document_node *node)
{
    if (node->is_beside_comment)
        return "it ends before the ' #', which begins a comment: put it in single quotes, with "
               "the '#' if that belongs to it";
    if (node->has_unused_anchor)
        return "its first word begins with '&', so it is an anchor and no part of the password: "
               "put the whole password in single quotes";
    if (node->is_plain && strncmp(node->text, "${", 2) == 0)
        return "variables are not expanded: use password_env, or quote it if it is meant as it is";
    if (node->is_plain &&
        (strstr(node->text, "\u201c") == node->text || strstr(node->text, "\u2018") == node->text))
        return "its curly quotes are part of the password: use straight ones";
    return NULL;
}

static bool check_scalar(const struct option_def *option, const struct document_node *node,
                         struct error *err)
{
    bool is_secret = option->flags & OPTION_SECRET;
    if (node->kind != NODE_SCALAR)
        return fail(err, "it takes one %s, not a %s%s", option->type->name,
                    node->kind == NODE_LIST ? "list" : "section",
                    node->is_flow ? ": put a value with brackets or braces in single quotes" : "");
    if (node_is_null(node))
        return fail(err, is_secret ? "it has no value: put a password that begins with '#' or "
                                     "'&', or that YAML reads as nothing, in single quotes"
                                   : "it has no value: give one, or remove the key");
    for (const char *at = node->text; *at && option->type != &type_start; at++) {
        if (iscntrl((unsigned char)*at))
            return fail(err, "it holds a line break or another control character: write it on one "
                             "line, and in single quotes if it has a backslash");
    }
    return true;
}

static bool read_scalar(const struct record_reader *reader, const struct option_def *option,
                        const struct document_node *node, void *value, struct error *err)
{
    struct loader *loader = reader->loader;
    if (!check_scalar(option, node, err) ||
        !option->type->parse(loader, option, node->text, value, err))
        return fail_node(reader, node, err, "%s%s: %s", reader->prefix, option->key, err->message);
    const char *warning = option->type == &type_password ? password_warning(node) : NULL;
    if (warning)
        texts_add(&loader->config->warnings,
                  xasprintf("%s:%u: %s%s: %s", loader->document.name, node->line, reader->prefix,
                            option->key, warning));
    return true;
}

static bool read_item(const struct record_reader *reader, const struct option_def *option,
                      const struct document_node *node, size_t index, void *list, struct error *err)
{
    void *item = list_append(list, option->type->size);
    if (!option->type->fields)
        return read_scalar(reader, option, node, item, err);
    if (node->kind != NODE_MAP)
        return fail_node(reader, node, err, "each entry of %s takes keys, as in '- %s: ...'",
                         option->key, option->type->fields[0].key);
    char prefix[KEY_MAX];
    snprintf(prefix, sizeof prefix, "%s[%zu].", option->key, index);
    struct record_reader inner = {reader->loader, option->type, node, prefix, .record = item};
    return read_record(&inner, err);
}

static bool read_setting(const struct record_reader *reader, const struct option_def *option,
                         const char *name, const struct document_node *node, void *list,
                         struct error *err)
{
    char *text = check_scalar(option, node, err) ? xasprintf("%s=%s", name, node->text) : NULL;
    bool ok = text && option->type->parse(reader->loader, option, text,
                                          list_append(list, option->type->size), err);
    free(text);
    return ok ||
           fail_node(reader, node, err, "%s%s: %s", reader->prefix, option->key, err->message);
}

/* A name with a list of values is set once for each. */
static bool read_settings(const struct record_reader *reader, const struct option_def *option,
                          const struct document_node *map, void *list, struct error *err)
{
    for (size_t i = 0; i < map->count; i += 2) {
        const struct document_node *value = map->items[i + 1];
        bool is_list = value->kind == NODE_LIST;
        for (size_t k = 0; k < (is_list ? value->count : 1); k++) {
            if (!read_setting(reader, option, map->items[i]->text,
                              is_list ? value->items[k] : value, list, err))
                return false;
        }
    }
    return true;
}

static bool read_option(const struct record_reader *reader, const struct option_def *option,
                        const struct document_node *key, const struct document_node *node,
                        struct error *err)
{
    const struct option_def *given = given_by(reader, option);
    if (given)
        return fail_node(reader, key, err, "%s%s is set already, by %s on line %u: keep one",
                         reader->prefix, option->key, given->key, *line_slot(reader, given));
    *line_slot(reader, option) = key->line;

    void *value = (char *)reader->record + option->offset;
    if (!(option->flags & OPTION_LIST))
        return read_scalar(reader, option, node, value, err);
    if ((option->flags & OPTION_SETTINGS) && node->kind == NODE_MAP)
        return read_settings(reader, option, node, value, err);
    if (node->kind != NODE_LIST)
        return node_is_null(node) || read_item(reader, option, node, 0, value, err);
    for (size_t i = 0; i < node->count; i++) {
        if (!read_item(reader, option, node->items[i], i, value, err))
            return false;
    }
    return true;
}

/* Keys */

static const struct option_def *first_in_section(const struct option_type *type,
                                                 const char *section)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (is_within(type->fields[i].key, section))
            return &type->fields[i];
    }
    return NULL;
}

/* Suggests a similar key of the same section, or else the same word in another section. */
static void suggest_key(const struct option_type *type, const char *section, const char *word,
                        char suggestion[KEY_MAX])
{
    size_t skipped = strlen(section);
    struct spelling nearby = {.word = word};
    const char *elsewhere = NULL;
    for (size_t i = 0; i < type->field_count; i++) {
        const char *key = type->fields[i].key, *last_dot = strrchr(key, '.');
        if (!elsewhere && strcasecmp(last_dot ? last_dot + 1 : key, word) == 0)
            elsewhere = key;
        if (strncmp(key, section, skipped) != 0)
            continue;
        char name[KEY_MAX];
        text_copy(name, sizeof name, key + skipped);
        if (!strchr(word, '.'))
            name[strcspn(name, ".")] = '\0';
        spelling_consider(&nearby, name, key + skipped);
    }
    if (elsewhere)
        snprintf(suggestion, KEY_MAX, "; did you mean '%s'? Check the indentation", elsewhere);
    if (nearby.best && (!elsewhere || (nearby.distance == 1 && strlen(word) > 4)))
        snprintf(suggestion, KEY_MAX, "; did you mean '%.*s'?",
                 (int)strcspn(nearby.best, strchr(word, '.') ? "" : "."), nearby.best);
}

/* Names the key only where it cannot be a password, or the rest of one that a comma has cut. */
static bool fail_unknown_key(const struct record_reader *reader, const char *section,
                             const struct document_node *map, size_t at, struct error *err)
{
    const struct document_node *key = map->items[at];
    char suggestion[KEY_MAX] = "";
    suggest_key(reader->type, section, key->text, suggestion);
    const char *before = at > 0 ? map->items[at - 2]->text : "";
    bool follows_password = strstr(before, "password") || strstr(before, "secret");
    if (map->is_flow && (node_is_null(map->items[at + 1]) || (follows_password && !*suggestion)))
        return fail_node(reader, key, err,
                         "what follows '%.40s' is no known key with a value: put a value that "
                         "holds a comma in single quotes, and a space after each ':'",
                         at ? map->items[at - 2]->text : "{");
    int shown = (int)strcspn(key->text, ":=");
    return fail_node(reader, key, err, "unknown key '%s%s%.*s'%s", reader->prefix, section,
                     MIN(shown, 60), key->text,
                     key->text[shown] ? ": write 'key: value', with the space" : suggestion);
}

/* `section` is "", or ends in a dot. */
static bool read_section(const struct record_reader *reader, const char *section,
                         const struct document_node *map, struct error *err)
{
    for (size_t i = 0; i < map->count; i += 2) {
        const struct document_node *key = map->items[i], *value = map->items[i + 1];
        if (map == reader->loader->document.root && strstr(key->text, FREE_KEY_PREFIX) == key->text)
            continue;
        char path[KEY_MAX];
        snprintf(path, sizeof path, "%s%.100s", section, key->text);
        const struct option_def *option = option_find(reader->type, path);
        if (option) {
            if (!read_option(reader, option, key, value, err))
                return false;
            continue;
        }
        const struct option_def *first = first_in_section(reader->type, path);
        if (!first)
            return fail_unknown_key(reader, section, map, i, err);
        if (value->kind != NODE_MAP && !node_is_null(value))
            return fail_node(reader, key, err, "%s is a section: it takes keys such as '%s: ...'",
                             path, first->key + strlen(path) + 1);
        char inner[KEY_MAX + 1];
        snprintf(inner, sizeof inner, "%s.", path);
        if (!read_section(reader, inner, value, err))
            return false;
    }
    return true;
}

/* A relay that only serves an archive needs no primary. Its account there is then "". */
static bool lacks_primary(const struct record_reader *reader, const struct option_def *option)
{
    return is_within(option->key, "primary") && reader->loader->config->archive.read_only &&
           !line_of_key(reader, "primary.address");
}

static bool fill_default(const struct record_reader *reader, const struct option_def *option,
                         struct error *err)
{
    char *record = reader->record;
    void *value = record + option->offset;
    if ((option->flags & OPTION_REQUIRED) && lacks_primary(reader, option)) {
        if (option->type->is_text)
            *(char **)value = xstrdup("");
        return true;
    }
    if (option->flags & OPTION_REQUIRED)
        return fail_at(&reader->loader->document, line_of_section(reader, option->key), err,
                       "the key '%s%s'%s is missing. %s", reader->prefix, option->key,
                       option->type == &type_password ? " (or password_file or password_env)" : "",
                       option->help);
    if (option->inherits)
        option_copy(option, value, record + option_find(reader->type, option->inherits)->offset);
    if (!option->fallback)
        return true;
    if (option->flags & OPTION_LIST)
        value = list_append(value, option->type->size);
    return option->type->parse(reader->loader, option, option->fallback, value, err);
}

static bool read_record(struct record_reader *reader, struct error *err)
{
    const struct option_type *type = reader->type;
    reader->lines = xcalloc(type->field_count, sizeof *reader->lines);
    bool ok = read_section(reader, "", reader->map, err);
    for (size_t i = 0; ok && i < type->field_count; i++)
        ok = given_by(reader, &type->fields[i]) || fill_default(reader, &type->fields[i], err);
    ok = ok && type->finish(reader, err);
    free(reader->lines);
    return ok;
}

/* The file */

bool loader_may_read(const struct loader *loader, const char *path, struct error *err)
{
    struct stat status;
    if (loader->purpose != LOAD_AGAIN || stat(path, &status) != 0 ||
        !(S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)))
        return true;
    return fail(err, "%s is a pipe or a device, which only a start reads: use a file, or restart",
                path);
}

static bool read_document(struct loader *loader, struct error *err)
{
    const struct document_node *root = loader->document.root;
    struct record_reader reader = {loader, &type_config, root, "", .record = loader->config};
    if (root->kind != NODE_MAP)
        return fail_node(&reader, root, err,
                         "the file must hold lines of 'key: value', as proxy.yaml.example does");
    return read_record(&reader, err);
}

/* Symbolic links are not resolved, so that a reload follows one that now points elsewhere. */
static char *absolute_path(const char *path)
{
    char *current = *path == '/' ? NULL : getcwd(NULL, 0);
    char *result = current ? xasprintf("%s/%s", current, path) : xstrdup(path);
    free(current);
    return result;
}

static struct config *load(const char *path, enum load_purpose purpose, struct error *err)
{
    struct config *config = xcalloc(1, sizeof *config);
    config->path = absolute_path(path);
    char *folder = xstrdup(config->path);
    struct loader loader = {{.name = path}, config, dirname(folder), purpose};
    struct buf content = {0};
    bool ok = loader_may_read(&loader, path, err) &&
              disk_load(path, FILE_SIZE_MAX, &content, err) &&
              document_parse(&loader.document, content.data, content.len, err) &&
              read_document(&loader, err);
    document_free(&loader.document);
    buf_free(&content);
    free(folder);
    if (ok)
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load(const char *path, struct error *err)
{
    return load(path, LOAD_TO_START, err);
}

struct config *config_load_again(const char *path, struct error *err)
{
    return load(path, LOAD_AGAIN, err);
}

struct config *config_load_without_secrets(const char *path, struct error *err)
{
    return load(path, LOAD_WITHOUT_SECRETS, err);
}
