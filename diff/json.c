#include "diff/json.h"

#include "common/mem.h"
#include "common/utf8.h"

static char *copy_as_utf8(const char *text)
{
    char *copy = xstrdup(text ? text : "");
    for (char *at = copy; *at;) {
        uint32_t character;
        size_t length = utf8_decode(at, &character);
        if (length == 0)
            *at = '?';
        at += MAX(length, 1);
    }
    return copy;
}

json_t *json_text(const char *text)
{
    char *clean = copy_as_utf8(text);
    json_t *value = must_exist(json_string(clean));
    free(clean);
    return value;
}

void json_put(json_t *object, const char *name, json_t *value)
{
    char *clean = copy_as_utf8(name);
    json_object_set_new(object, clean, must_exist(value));
    free(clean);
}

char *json_take_line(json_t *value)
{
    char *line = must_exist(json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(4)));
    json_decref(value);
    return line;
}
