/* Picks the few elements that matter out of a reply, with expat. */
#include "store/archive/objects/s3_reply.h"

#include "common/mem.h"

#include <ctype.h>
#include <errno.h>
#include <expat.h>
#include <limits.h>
#include <string.h>

/* The depths of <ListBucketResult>, <Contents> and <Key>. No document is much deeper. */
enum { DEPTH_ROOT = 1, DEPTH_FIELD, DEPTH_ENTRY_FIELD, XML_DEPTH_MAX = 16 };

struct document_parser {
    XML_Parser expat;
    struct s3_document *document;
    unsigned depth;
    struct buf text; /* since the last tag */
    struct s3_entry entry;
};

/* Reads digits up to the given character, and returns what follows that, or NULL. */
static const char *read_number(const char *text, char end, uint64_t *number)
{
    if (!text || !isdigit((unsigned char)*text))
        return NULL;
    char *rest;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return errno == 0 && *number <= INT64_MAX && *rest == end ? rest + 1 : NULL;
}

bool s3_range_parse(const char *text, struct s3_range *range)
{
    static const char unit[] = "bytes ";
    const char *rest = strncmp(text, unit, strlen(unit)) == 0 ? text + strlen(unit) : NULL;
    rest = read_number(rest, '-', &range->first);
    rest = read_number(rest, '/', &range->last);
    rest = read_number(rest, '\0', &range->whole);
    return rest && range->first <= range->last && range->last < range->whole;
}

static void keep_text(struct document_parser *parser, char **place)
{
    free(*place);
    *place = xstrdup(buf_text(&parser->text));
}

static void free_entry(struct s3_entry *entry)
{
    free(entry->key);
    free(entry->upload_id);
    *entry = (struct s3_entry){0};
}

static void end_entry_field(struct document_parser *parser, const char *name)
{
    struct s3_entry *entry = &parser->entry;
    if (strcmp(name, "Key") == 0)
        keep_text(parser, &entry->key);
    else if (strcmp(name, "UploadId") == 0)
        keep_text(parser, &entry->upload_id);
    else if (strcmp(name, "Size") == 0)
        entry->has_size = read_number(buf_text(&parser->text), '\0', &entry->size) != NULL;
}

static void add_entry(struct document_parser *parser)
{
    struct s3_document *document = parser->document;
    if (!parser->entry.key) {
        XML_StopParser(parser->expat, XML_FALSE);
        return;
    }
    document->entries = array_grow(document->entries, &document->entry_capacity,
                                   document->entry_count + 1, sizeof *document->entries);
    document->entries[document->entry_count++] = parser->entry;
    parser->entry = (struct s3_entry){0};
}

static void end_field(struct document_parser *parser, const char *name)
{
    struct s3_document *document = parser->document;
    const struct {
        const char *name;
        char **place;
    } fields[] = {
        {"Code", &document->code},
        {"Message", &document->message},
        {"Region", &document->region},
        {"UploadId", &document->upload_id},
        {"IsTruncated", &document->is_truncated},
        {"NextContinuationToken", &document->next_token},
    };
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        if (strcmp(name, fields[i].name) == 0)
            keep_text(parser, fields[i].place);
    }
    if (strcmp(name, "Contents") == 0 || strcmp(name, "Upload") == 0)
        add_entry(parser);
    free_entry(&parser->entry);
}

static void on_element_start(void *arg, const char *name, const char **attributes UNUSED)
{
    struct document_parser *parser = arg;
    parser->text.len = 0;
    if (++parser->depth == DEPTH_ROOT)
        parser->document->root = xstrdup(name);
    if (parser->depth > XML_DEPTH_MAX)
        XML_StopParser(parser->expat, XML_FALSE);
}

static void on_element_end(void *arg, const char *name)
{
    struct document_parser *parser = arg;
    if (parser->depth == DEPTH_FIELD)
        end_field(parser, name);
    else if (parser->depth == DEPTH_ENTRY_FIELD)
        end_entry_field(parser, name);
    parser->depth--;
}

static void on_text(void *arg, const char *text, int length)
{
    buf_put(&((struct document_parser *)arg)->text, text, (size_t)length);
}

/* Only a DOCTYPE can declare entities, which could make a small reply take much memory. */
static void on_doctype(void *arg, const char *name UNUSED, const char *system_id UNUSED,
                       const char *public_id UNUSED, int has_subset UNUSED)
{
    XML_StopParser(((struct document_parser *)arg)->expat, XML_FALSE);
}

bool s3_document_parse(const void *bytes, size_t size, struct s3_document *document)
{
    /* A slow completion sends blanks to keep its connection, which XML forbids at the start. */
    const char *text = bytes;
    for (; size && isspace((unsigned char)*text); size--)
        text++;

    *document = (struct s3_document){0};
    struct document_parser parser = {.expat = must_exist(XML_ParserCreate(NULL)),
                                     .document = document};
    XML_SetUserData(parser.expat, &parser);
    XML_SetElementHandler(parser.expat, on_element_start, on_element_end);
    XML_SetCharacterDataHandler(parser.expat, on_text);
    XML_SetStartDoctypeDeclHandler(parser.expat, on_doctype);
    bool ok = size && size <= INT_MAX &&
              XML_Parse(parser.expat, text, (int)size, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(parser.expat);
    buf_free(&parser.text);
    free_entry(&parser.entry);
    if (!ok)
        s3_document_free(document);
    return ok;
}

void s3_document_free(struct s3_document *document)
{
    for (size_t i = 0; i < document->entry_count; i++)
        free_entry(&document->entries[i]);
    free(document->entries);
    free(document->root);
    free(document->code);
    free(document->message);
    free(document->region);
    free(document->upload_id);
    free(document->is_truncated);
    free(document->next_token);
    *document = (struct s3_document){0};
}

bool s3_document_is(const struct s3_document *document, const char *root)
{
    return document->root && strcmp(document->root, root) == 0;
}
