/*
 * What the files of config/ share. An option is declared once, as a row in options.c. Reading,
 * defaults, bounds, display, reload and freeing are loops over those rows.
 */
#pragma once

#include "common/buf.h"
#include "config/config.h"
#include "config/document.h"

enum option_flag {
    OPTION_REQUIRED = 1 << 0,
    OPTION_NEEDS_RESTART = 1 << 1,
    OPTION_SECRET = 1 << 2,
    OPTION_LIST = 1 << 3,        /* a struct of `items` and `count`; a lone value is a list too */
    OPTION_ALTERNATIVE = 1 << 4, /* another way to give the value of the row above */
    OPTION_SETTINGS = 1 << 5,    /* a list of "name=value", which the file writes as a section */
};

struct option_def {
    const char *key;
    const struct option_type *type;
    size_t offset;
    unsigned flags;
    const char *fallback;       /* the default, as the file would write it */
    const char *inherits;       /* or the earlier key whose value is the default */
    uint64_t min, max;          /* of a number, duration or size; a max of 0 is none */
    const char *const *choices; /* in the order of the enum, then NULL */
    const char *help;
};

enum load_purpose {
    LOAD_TO_START,
    LOAD_AGAIN,
    LOAD_WITHOUT_SECRETS, /* the files and variables that it names are left alone */
};

/* One file being read. */
struct loader {
    struct document document;
    struct config *config;
    const char *folder; /* where relative paths start */
    enum load_purpose purpose;
};

/* One section being read into its struct: the whole file, a user or a schedule. */
struct record_reader {
    struct loader *loader;
    const struct option_type *type;
    const struct document_node *map;
    const char *prefix; /* of its keys in messages, as "users[1]." */
    void *record;
    unsigned *lines; /* for each of the type's fields: where it is given, or 0 */
};

/* Either a scalar, with `parse` and `show`, or a record, with `fields`. */
struct option_type {
    const char *name;
    size_t size;
    bool is_text; /* the value is a char * to free */
    bool (*parse)(const struct loader *loader, const struct option_def *option, const char *text,
                  void *value, struct error *err);
    void (*show)(const struct option_def *option, const void *value, struct buf *out);

    const struct option_def *fields;
    size_t field_count;
    /* Checks what concerns several fields, and fills the defaults that no row can state. */
    bool (*finish)(const struct record_reader *reader, struct error *err);
};

#define PLAIN(label, c_type, parser, shower)                                         \
    {                                                                                \
        .name = (label), .size = sizeof(c_type), .parse = (parser), .show = (shower) \
    }
#define TEXT(label, parser)                                                          \
    {                                                                                \
        .name = (label), .size = sizeof(char *), .is_text = true, .parse = (parser), \
        .show = show_text                                                            \
    }

/* options.c */
extern const struct option_type type_config;

/* types.c */
extern const struct option_type type_boolean, type_number, type_duration, type_size, type_choice,
    type_text, type_path, type_file, type_address, type_server, type_target, type_host_range,
    type_password, type_password_file, type_password_env, type_native_hash, type_sha2_hash,
    type_time_of_day, type_table, type_diff_option, type_start;
void show_text(const struct option_def *option, const void *value, struct buf *out);

/* user.c */
extern const char *const role_names[];

/* archive.c */
extern const struct option_type type_archive_url, type_endpoint, type_region, type_recipient,
    type_identity_file, type_identity_env;
MUST_CHECK bool finish_archive(const struct record_reader *reader, struct error *err);

/* rules.c */
/* Fails if the file gives only one of the two keys. */
MUST_CHECK bool check_pair(const struct record_reader *reader, const char *first,
                           const char *second, struct error *err);
MUST_CHECK bool finish_config(const struct record_reader *reader, struct error *err);
MUST_CHECK bool finish_user(const struct record_reader *reader, struct error *err);
MUST_CHECK bool finish_schedule(const struct record_reader *reader, struct error *err);

/* load.c */
/* Fails if reading the file could keep a running relay waiting for another process. */
MUST_CHECK bool loader_may_read(const struct loader *loader, const char *path, struct error *err);
/* The line that gives this key or one of its alternatives, or 0. */
unsigned line_of_key(const struct record_reader *reader, const char *key);
/* The line of the innermost section that is there and should hold the key. */
unsigned line_of_section(const struct record_reader *reader, const char *key);

/* Fails at the line of the key, or of the section that lacks it. */
#define fail_key(reader, key, err, ...)                                                         \
    fail_at(&(reader)->loader->document,                                                        \
            line_of_key(reader, key) ? line_of_key(reader, key) : line_of_section(reader, key), \
            err, __VA_ARGS__)

/* value.c */
/* The layout of every OPTION_LIST value. */
struct list {
    void *items;
    size_t count;
};
/* Adds a zeroed item to the list at `value`, and returns it. */
void *list_append(void *value, size_t item_size);
const struct option_def *option_find(const struct option_type *type, const char *key);
/* Replaces the value at `to`. Not for records. */
void option_copy(const struct option_def *option, void *to, const void *from);

/* spelling.c */
/* Finds the candidate that a word was most likely meant to be. Start with only `word` set. */
struct spelling {
    const char *word;
    const char *best; /* NULL while none is close */
    unsigned distance;
};
/* Compares the word with `candidate`, and makes `answer` the best if none was closer. */
void spelling_consider(struct spelling *spelling, const char *candidate, const char *answer);
