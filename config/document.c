/* Parses YAML into a tree, with errors that say what to change on which line. */
#include "config/document.h"

#include "common/buf.h"
#include "common/mem.h"

#include <iconv.h>
#include <string.h>
#include <yaml.h>

#define DEPTH_MAX 16
#define EXPANDED_COUNT_MAX 100000
#define KEYS_MAX 200
#define ANCHORS_MAX 1000

#define QUOTE_ADVICE "put a value that holds such signs in single quotes"

struct anchor {
    char *name;
    struct document_node *node;
};

struct parser {
    struct document *document;
    yaml_parser_t yaml;
    yaml_event_t event;
    const char *text;    /* UTF-8 */
    const char *cursor;  /* in `text` */
    size_t cursor_index; /* the characters before it, which is how libyaml counts */
    struct anchor *anchors;
    size_t anchor_count, anchor_capacity;
};

/* Text pasted from a web page may have no-break spaces, which look like those that YAML needs. */
static bool has_no_break_space(const struct buf *text, unsigned line)
{
    for (size_t i = 0; i + 1 < text->len && line > 0; i++) {
        if (line == 1 && memcmp(text->data + i, "\u00a0", 2) == 0)
            return true;
        line -= text->data[i] == '\n';
    }
    return false;
}

void document_locate(const struct document *document, unsigned line, struct error *err)
{
    if (has_no_break_space(&document->text, line))
        error_wrap(err, "this line has a no-break space (U+00A0), so type its spaces again");
    error_wrap(err, "%s:%u", document->name, line);
}

bool node_is_null(const struct document_node *node)
{
    return node->is_plain &&
           (!*node->text || strcmp(node->text, "~") == 0 || strcasecmp(node->text, "null") == 0);
}

static unsigned line_of(yaml_mark_t mark)
{
    return (unsigned)mark.line + 1;
}

static unsigned line_at_offset(const char *text, size_t offset)
{
    unsigned line = 1;
    for (size_t i = 0; i < offset && text[i]; i++)
        line += text[i] == '\n';
    return line;
}

/* Returns the text at a mark. The cursor only moves forward, so marks must come in order. */
static const char *text_at(struct parser *parser, yaml_mark_t mark)
{
    for (; parser->cursor_index < mark.index && *parser->cursor; parser->cursor_index++) {
        do
            parser->cursor++;
        while ((*parser->cursor & 0xc0) == 0x80);
    }
    return parser->cursor;
}

static const char *syntax_advice(const char *problem, char found)
{
    if (found == '\t')
        return "indent with spaces, not tabs";
    if (found == '`')
        return "remove the ``` lines, or put a value that begins with '`' in single quotes";
    if (strstr(problem, "escape") || strstr(problem, "hexdecimal"))
        return "a backslash is special in double quotes, so use single quotes";
    if (strstr(problem, "end of stream"))
        return "close the quote";
    return "check the indentation and the space after each ':', and " QUOTE_ADVICE;
}

static bool fail_syntax(struct parser *parser, struct error *err)
{
    const yaml_parser_t *yaml = &parser->yaml;
    const char *problem = yaml->problem ? yaml->problem : "out of memory";
    if (yaml->error == YAML_READER_ERROR)
        return fail_at(parser->document, line_at_offset(parser->text, yaml->problem_offset), err,
                       "%s: save the file as UTF-8 text", problem);
    /* An open quote or a key without its ':' is noticed only further down. */
    bool began_earlier = strstr(problem, "end of stream") || strstr(problem, "expected ':'");
    return fail_at(parser->document,
                   line_of(began_earlier ? yaml->context_mark : yaml->problem_mark), err,
                   "this is not YAML (%s): %s", problem,
                   syntax_advice(problem, *text_at(parser, yaml->problem_mark)));
}

static bool advance(struct parser *parser, struct error *err)
{
    yaml_event_delete(&parser->event);
    return yaml_parser_parse(&parser->yaml, &parser->event) || fail_syntax(parser, err);
}

static struct document_node *node_new(struct parser *parser, enum node_kind kind)
{
    struct document_node *node = xmalloc(sizeof *node);
    *node = (struct document_node){.kind = kind,
                                   .line = line_of(parser->event.start_mark),
                                   .expanded_count = 1,
                                   .made_before = parser->document->last_made};
    return parser->document->last_made = node;
}

static void node_add(struct document_node *parent, struct document_node *item)
{
    parent->items =
        array_grow(parent->items, &parent->capacity, parent->count + 1, sizeof *parent->items);
    parent->items[parent->count++] = item;
}

static const struct document_node *map_find_key(const struct document_node *map, const char *text)
{
    for (size_t i = 0; i < map->count; i += 2) {
        if (strcmp(map->items[i]->text, text) == 0)
            return map->items[i];
    }
    return NULL;
}

static bool map_add(struct parser *parser, struct document_node *map, struct document_node *key,
                    struct document_node *value, struct error *err)
{
    if (map->count / 2 == KEYS_MAX)
        return fail_at(parser->document, key->line, err, "a section has more than %d keys",
                       KEYS_MAX);
    node_add(map, key);
    node_add(map, value);
    return true;
}

/* Carries out '<<': it adds the keys that the map lacks, and an earlier source wins. */
static bool map_merge(struct parser *parser, struct document_node *map,
                      struct document_node *merged, struct error *err)
{
    bool is_list = merged->kind == NODE_LIST;
    for (size_t i = 0; i < (is_list ? merged->count : 1); i++) {
        const struct document_node *source = is_list ? merged->items[i] : merged;
        if (source->kind != NODE_MAP)
            return fail_at(parser->document, map->line, err,
                           "'<<' takes a section, or a list of sections");
        for (size_t k = 0; k < source->count; k += 2) {
            if (!map_find_key(map, source->items[k]->text) &&
                !map_add(parser, map, source->items[k], source->items[k + 1], err))
                return false;
        }
    }
    return true;
}

static struct document_node *parse_node(struct parser *parser, unsigned depth, struct error *err);

static struct document_node *parse_child(struct parser *parser, struct document_node *parent,
                                         unsigned depth, struct error *err)
{
    unsigned line = line_of(parser->event.start_mark);
    struct document_node *child = parse_node(parser, depth + 1, err);
    if (!child)
        return NULL;
    parent->expanded_count += child->expanded_count;
    if (parent->expanded_count <= EXPANDED_COUNT_MAX)
        return child;
    (void)fail_at(parser->document, line, err,
                  "the file holds more than %d values once its aliases are written out",
                  EXPANDED_COUNT_MAX);
    return NULL;
}

static bool parse_list(struct parser *parser, struct document_node *list, unsigned depth,
                       struct error *err)
{
    while (parser->event.type != YAML_SEQUENCE_END_EVENT) {
        struct document_node *item = parse_child(parser, list, depth, err);
        if (!item)
            return false;
        node_add(list, item);
    }
    return true;
}

static bool parse_map(struct parser *parser, struct document_node *map, unsigned depth,
                      struct error *err)
{
    struct document_node *merged = NULL;
    while (parser->event.type != YAML_MAPPING_END_EVENT) {
        struct document_node *key = parse_child(parser, map, depth, err);
        struct document_node *value = key ? parse_child(parser, map, depth, err) : NULL;
        if (!value)
            return false;
        if (key->kind != NODE_SCALAR)
            return fail_at(parser->document, key->line, err,
                           "brackets or braces stand where a key belongs: " QUOTE_ADVICE);
        if (strcmp(key->text, "<<") == 0) {
            if (merged)
                return fail_at(parser->document, key->line, err,
                               "'<<' is repeated: merge several sections with <<: [*a, *b]");
            merged = value;
            continue;
        }
        /* A key without a value may be part of a password, so load.c refuses it unnamed. */
        const struct document_node *earlier = map_find_key(map, key->text);
        if (earlier && !(map->is_flow && node_is_null(value)))
            return fail_at(parser->document, key->line, err,
                           "'%.60s' is repeated: keep either this or the one on line %u", key->text,
                           earlier->line);
        if (!map_add(parser, map, key, value, err))
            return false;
    }
    return !merged || map_merge(parser, map, merged, err);
}

/* A '#' may be meant as part of the value, unless it has two blanks before it and one after. */
static bool is_ambiguous_comment(const char *after_value)
{
    size_t blanks = strspn(after_value, " \t");
    const char *sign = after_value + blanks;
    return *sign == '#' && ((blanks == 1 && *after_value == ' ') || !strchr(" \t\r\n", sign[1]));
}

static bool parse_scalar(struct parser *parser, struct document_node *node, struct error *err)
{
    const yaml_event_t *event = &parser->event;
    node->text = xstrdup((const char *)event->data.scalar.value);
    node->is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (strlen(node->text) != event->data.scalar.length)
        return fail_at(parser->document, node->line, err,
                       "a value holds a NUL: for a backslash, use single quotes");
    if (!node->is_plain)
        return true;
    if (event->end_mark.line != event->start_mark.line && strchr(node->text, ' '))
        return fail_at(parser->document, node->line, err,
                       "the value runs on into line %u: check the indentation and the space after "
                       "each ':', or put it in quotes",
                       line_of(event->end_mark));
    node->is_beside_comment = is_ambiguous_comment(text_at(parser, event->end_mark));
    node->is_plain = !event->data.scalar.tag; /* !!str null is text */
    return true;
}

static struct document_node *resolve_alias(struct parser *parser, struct error *err)
{
    for (size_t i = parser->anchor_count; i-- > 0;) {
        struct anchor *anchor = &parser->anchors[i];
        if (strcmp(anchor->name, (const char *)parser->event.data.alias.anchor) == 0) {
            anchor->node->has_unused_anchor = false;
            return anchor->node;
        }
    }
    (void)fail_at(parser->document, line_of(parser->event.start_mark), err,
                  "'*' begins an alias, but no such anchor is complete above it: put a password or "
                  "hash that begins with '*' in single quotes");
    return NULL;
}

static bool add_anchor(struct parser *parser, const char *name, struct document_node *node,
                       struct error *err)
{
    if (parser->anchor_count == ANCHORS_MAX)
        return fail_at(parser->document, node->line, err, "the file has more than %d anchors",
                       ANCHORS_MAX);
    parser->anchors = array_grow(parser->anchors, &parser->anchor_capacity,
                                 parser->anchor_count + 1, sizeof *parser->anchors);
    parser->anchors[parser->anchor_count++] = (struct anchor){xstrdup(name), node};
    node->has_unused_anchor = true;
    return true;
}

static bool is_harmless_tag(const yaml_char_t *tag)
{
    static const char *const known[] = {YAML_STR_TAG, YAML_INT_TAG, YAML_BOOL_TAG, YAML_SEQ_TAG,
                                        YAML_MAP_TAG};
    for (size_t i = 0; tag && i < ARRAY_LEN(known); i++) {
        if (strcmp((const char *)tag, known[i]) == 0)
            return true;
    }
    return !tag;
}

static bool parse_content(struct parser *parser, struct document_node *node, unsigned depth,
                          struct error *err)
{
    if (node->kind == NODE_SCALAR)
        return parse_scalar(parser, node, err);
    if (depth == DEPTH_MAX)
        return fail_at(parser->document, node->line, err, "this is nested more than %d deep",
                       DEPTH_MAX);
    return advance(parser, err) &&
           (node->kind == NODE_LIST ? parse_list : parse_map)(parser, node, depth, err);
}

/* Takes the events of one node, from the current one on. */
static struct document_node *parse_node(struct parser *parser, unsigned depth, struct error *err)
{
    const yaml_event_t *event = &parser->event;
    const yaml_char_t *anchor, *tag;
    struct document_node *node;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        node = resolve_alias(parser, err);
        return node && advance(parser, err) ? node : NULL;
    case YAML_SEQUENCE_START_EVENT:
        node = node_new(parser, NODE_LIST);
        anchor = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
        node->is_flow = event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
        break;
    case YAML_MAPPING_START_EVENT:
        node = node_new(parser, NODE_MAP);
        anchor = event->data.mapping_start.anchor;
        tag = event->data.mapping_start.tag;
        node->is_flow = event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
        break;
    default:
        node = node_new(parser, NODE_SCALAR);
        anchor = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
    }
    char *name = anchor ? xstrdup((const char *)anchor) : NULL;
    bool ok = (is_harmless_tag(tag) ||
               fail_at(parser->document, node->line, err, "'!' begins a tag: " QUOTE_ADVICE)) &&
              parse_content(parser, node, depth, err) &&
              (!name || add_anchor(parser, name, node, err)) && advance(parser, err);
    free(name);
    return ok ? node : NULL;
}

static bool parse_stream(struct parser *parser, struct error *err)
{
    struct document *document = parser->document;
    if (!advance(parser, err))
        return false;
    while (advance(parser, err)) {
        if (parser->event.type == YAML_STREAM_END_EVENT)
            return document->root ||
                   fail_at(document, 1, err, "the file has no keys: start from proxy.yaml.example");
        unsigned line = line_of(parser->event.start_mark);
        struct document_node *root = advance(parser, err) ? parse_node(parser, 0, err) : NULL;
        if (!root)
            return false;
        if (node_is_null(root))
            continue;
        if (document->root)
            return fail_at(document, line, err, "a second document begins here: remove the '---'");
        document->root = root;
    }
    return false;
}

/* libyaml reads UTF-16 itself, but then the text beside a value could not be looked at. */
static bool to_utf8(const struct document *document, const char *bytes, size_t size,
                    struct buf *text, struct error *err)
{
    bool is_utf16 =
        size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    if (!is_utf16) {
        size_t mark = size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        if (size > mark)
            buf_put(text, bytes + mark, size - mark);
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return fail_at(document, 1, err, "this system cannot read UTF-16: save the file as UTF-8");
    size_t room = 2 * size;
    char *in = (char *)bytes, *out = (char *)buf_reserve(text, room);
    bool ok = iconv(converter, &in, &size, &out, &room) != (size_t)-1;
    iconv_close(converter);
    text->len = (size_t)(out - (char *)text->data);
    return ok || fail_at(document, line_at_offset(buf_text(text), text->len), err,
                         "this is not valid UTF-16: save the file as UTF-8 text");
}

bool document_parse(struct document *document, const void *bytes, size_t size, struct error *err)
{
    struct buf *text = &document->text;
    struct parser parser = {.document = document};
    bool ok = to_utf8(document, bytes, size, text, err) &&
              (yaml_parser_initialize(&parser.yaml) || fail(err, "out of memory"));
    if (ok) {
        parser.text = parser.cursor = buf_text(text);
        yaml_parser_set_input_string(&parser.yaml, text->data, text->len);
        ok = parse_stream(&parser, err);
        yaml_event_delete(&parser.event);
        yaml_parser_delete(&parser.yaml);
    }
    for (size_t i = 0; i < parser.anchor_count; i++)
        free(parser.anchors[i].name);
    free(parser.anchors);
    return ok;
}

void document_free(struct document *document)
{
    buf_free(&document->text);
    while (document->last_made) {
        struct document_node *node = document->last_made;
        document->last_made = node->made_before;
        free(node->text);
        free(node->items);
        free(node);
    }
}
