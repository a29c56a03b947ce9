/* Reads what an S3 server answers: its XML documents and its ranges. There is no I/O here. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>

/* An object in a listing, or an unfinished upload. */
struct s3_entry {
    char *key;
    char *upload_id; /* or NULL */
    uint64_t size;
    bool has_size;
};

/* What the relay needs of any document. A text is NULL if its element is not there. */
struct s3_document {
    char *root;                    /* the name of the outermost element */
    char *code, *message, *region; /* of an Error */
    char *upload_id, *is_truncated, *next_token;
    struct s3_entry *entries; /* each has a key */
    size_t entry_count, entry_capacity;
};

/* False, and the document stays empty, unless the bytes are whole XML without a DOCTYPE. */
MUST_CHECK bool s3_document_parse(const void *bytes, size_t size, struct s3_document *document);
void s3_document_free(struct s3_document *document);
bool s3_document_is(const struct s3_document *document, const char *root);

/* A Content-Range, with first <= last < whole. */
struct s3_range {
    uint64_t first, last, whole;
};
MUST_CHECK bool s3_range_parse(const char *text, struct s3_range *range);
