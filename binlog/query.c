/* Reads just enough of a logged statement to tell its kind and its tables. */
#include "binlog/query.h"

#include "binlog/charset.h"
#include "binlog/event.h"
#include "binlog/event_layout.h"

#include <ctype.h>

#define LOAD_HEADER_SIZE 13

/* Status variables have no lengths, so the search ends at the first one that is not known. */
bool query_find_status(struct reader *status, enum query_status_code wanted)
{
    enum { TOO_MANY = 254 }; /* in place of the number of databases; no names follow */
    static const uint8_t sizes[] = {
        [STATUS_FLAGS] = 4,          [STATUS_SQL_MODE] = 8,
        [STATUS_AUTO_INCREMENT] = 4, [STATUS_CHARSET] = 6,
        [STATUS_TIME_NAMES] = 2,     [STATUS_DATABASE_CHARSET] = 2,
        [STATUS_UPDATED_TABLES] = 8, [STATUS_DATA_WRITTEN] = 4,
        [STATUS_MICROSECONDS] = 3,   [STATUS_EXPLICIT_DEFAULTS] = 1,
    };
    while (status->left > 0) {
        uint8_t code = read_u8(status);
        if (code == wanted)
            return true;
        if (code == STATUS_TIME_ZONE || code == STATUS_CATALOG || code == STATUS_INVOKER) {
            for (int texts = code == STATUS_INVOKER ? 2 : 1; texts > 0; texts--)
                read_bytes(status, read_u8(status));
        } else if (code == STATUS_DATABASES) {
            for (unsigned names = read_u8(status) % TOO_MANY; names > 0; names--)
                read_cstring(status);
        } else if (code < sizeof sizes && sizes[code]) {
            read_bytes(status, sizes[code]);
        } else {
            break;
        }
    }
    return false;
}

static uint16_t find_collation(struct reader status)
{
    return query_find_status(&status, STATUS_CHARSET) ? read_u16(&status) : 0;
}

bool query_parse(uint8_t type, struct reader body, struct logged_query *query)
{
    query->thread_id = read_u32(&body);
    read_u32(&body); /* the duration */
    size_t database_size = read_u8(&body);
    read_u16(&body); /* the error */
    size_t status_size = read_u16(&body);
    read_bytes(&body, type == EVENT_EXECUTE_LOAD_QUERY ? LOAD_HEADER_SIZE : 0);
    const uint8_t *status = read_bytes(&body, status_size);
    query->database = reader_over(read_bytes(&body, database_size + 1), database_size);
    query->collation = body.failed ? 0 : find_collation(reader_over(status, status_size));
    query->text = body;
    return !body.failed;
}

/* Words */

/* `word` is a bare word, a quoted name or string with its quotes, or one other character. */
struct word_cursor {
    struct reader rest, word;
};

static bool begins_with(struct reader text, const char *prefix)
{
    return text.left >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

static void skip_past(struct reader *rest, const char *end)
{
    const uint8_t *found = memmem(rest->at, rest->left, end, strlen(end));
    read_bytes(rest, found ? (size_t)(found - rest->at) + strlen(end) : rest->left);
}

/* What a comment with a version holds is part of the statement. */
static bool skip_comment(struct reader *rest)
{
    if (begins_with(*rest, "/*!") || begins_with(*rest, "/*M!")) {
        skip_past(rest, "!");
        while (rest->left && isdigit(*rest->at))
            read_u8(rest);
    } else if (begins_with(*rest, "*/")) {
        read_bytes(rest, 2);
    } else if (begins_with(*rest, "/*")) {
        read_bytes(rest, 2); /* the star that opens a comment cannot close it too */
        skip_past(rest, "*/");
    } else if (*rest->at == '#' ||
               (begins_with(*rest, "--") && rest->left > 2 && rest->at[2] <= ' ')) {
        skip_past(rest, "\n");
    } else {
        return false;
    }
    return true;
}

static bool is_word_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_' || byte == '$' || byte >= 0x80;
}

static bool is_quote(uint8_t byte)
{
    return byte == '`' || byte == '"' || byte == '\'';
}

static size_t word_size(struct reader rest)
{
    uint8_t first = *rest.at;
    size_t size = 1;
    while (is_word_byte(first) && size < rest.left && is_word_byte(rest.at[size]))
        size++;
    while (is_quote(first) && size < rest.left) {
        uint8_t byte = rest.at[size++];
        bool is_doubled = byte == first && size < rest.left && rest.at[size] == first;
        if (byte == first && !is_doubled)
            break;
        size += is_doubled || (byte == '\\' && first != '`');
    }
    return MIN(size, rest.left);
}

static void next_word(struct word_cursor *cursor)
{
    struct reader *rest = &cursor->rest;
    while (rest->left && !is_word_byte(*rest->at)) {
        if (*rest->at <= ' ')
            read_u8(rest);
        else if (!skip_comment(rest))
            break;
    }
    size_t size = rest->left ? word_size(*rest) : 0;
    cursor->word = reader_over(read_bytes(rest, size), size);
}

/* `words` are in capitals, each with a space after it. */
static bool is_one_of(const struct word_cursor *cursor, const char *words)
{
    size_t size = cursor->word.left;
    for (const char *at = words; cursor->word.at && *at; at = strchr(at, ' ') + 1) {
        if (strcspn(at, " ") == size && strncasecmp(at, (const char *)cursor->word.at, size) == 0)
            return true;
    }
    return false;
}

static bool take_one_of(struct word_cursor *cursor, const char *words)
{
    bool is_there = is_one_of(cursor, words);
    if (is_there)
        next_word(cursor);
    return is_there;
}

static void skip_until(struct word_cursor *cursor, const char *words)
{
    while (cursor->word.left && !is_one_of(cursor, words))
        next_word(cursor);
}

/* At the verb, which MariaDB's SET STATEMENT puts after some settings. */
static struct word_cursor first_word(struct reader text)
{
    struct word_cursor cursor = {.rest = text};
    next_word(&cursor);
    struct word_cursor later = cursor;
    if (!take_one_of(&later, "SET ") || !is_one_of(&later, "STATEMENT "))
        return cursor;
    skip_until(&later, "FOR ");
    next_word(&later);
    return later;
}

enum query_kind query_kind_of(struct reader text)
{
    struct word_cursor cursor = first_word(text);
    if (!cursor.word.left || is_one_of(&cursor, "BEGIN COMMIT SAVEPOINT RELEASE "))
        return QUERY_FRAME;
    if (is_one_of(&cursor, "ROLLBACK "))
        return QUERY_ROLLBACK;
    if (is_one_of(&cursor, "INSERT REPLACE UPDATE DELETE LOAD SELECT DO WITH CALL "))
        return QUERY_DML;
    if (!take_one_of(&cursor, "XA "))
        return QUERY_DDL;
    if (is_one_of(&cursor, "COMMIT "))
        return QUERY_XA_COMMIT;
    if (is_one_of(&cursor, "ROLLBACK "))
        return QUERY_XA_ROLLBACK;
    return is_one_of(&cursor, "END ") ? QUERY_XA_END : QUERY_FRAME;
}

/* Tables */

struct table_finder {
    struct word_cursor cursor;
    const struct logged_query *query;
    bool reshapes, changes_rows;
    void (*visit)(void *arg, const struct named_table *table);
    void *arg;
};

static void copy_name(char name[NAME_BYTES_MAX], const void *bytes, size_t size)
{
    size = MIN(size, NAME_BYTES_MAX - 1);
    if (size)
        memcpy(name, bytes, size);
    name[size] = '\0';
}

static bool take_name(struct table_finder *finder, char name[NAME_BYTES_MAX])
{
    struct reader word = finder->cursor.word;
    if (!word.left || !(is_word_byte(*word.at) || *word.at == '`' || *word.at == '"'))
        return false;
    struct buf bare = {0}, text = {0};
    size_t quotes = is_quote(*word.at);
    for (size_t i = quotes; i + quotes < word.left && bare.len < NAME_BYTES_MAX; i++) {
        buf_put_u8(&bare, word.at[i]);
        i += quotes && word.at[i] == *word.at;
    }
    const struct charset *charset = charset_of_collation(finder->query->collation);
    bool is_text = charset_to_utf8(charset, reader_over(bare.data, bare.len), &text);
    copy_name(name, is_text ? text.data : bare.data, is_text ? text.len : bare.len);
    buf_free(&text);
    buf_free(&bare);
    next_word(&finder->cursor);
    return true;
}

static void take_table(struct table_finder *finder)
{
    struct named_table table = {.is_reshaped = finder->reshapes,
                                .may_change_rows = finder->changes_rows};
    copy_name(table.database, finder->query->database.at, finder->query->database.left);
    take_one_of(&finder->cursor, ". ");
    if (!take_name(finder, table.name))
        return;
    if (take_one_of(&finder->cursor, ". ")) {
        memcpy(table.database, table.name, sizeof table.name);
        if (!take_name(finder, table.name))
            return;
    }
    finder->visit(finder->arg, &table);
}

/* Takes a table after each of `leads`, up to one of `ends`, and not inside parentheses. */
static void take_tables_after(struct table_finder *finder, const char *leads, const char *ends)
{
    struct word_cursor *cursor = &finder->cursor;
    for (size_t depth = 0; cursor->word.left && (depth || !is_one_of(cursor, ends));) {
        if (!depth && take_one_of(cursor, leads)) {
            take_table(finder);
            continue;
        }
        depth += is_one_of(cursor, "( ");
        depth -= depth && is_one_of(cursor, ") ");
        next_word(cursor);
    }
}

static void find_in_dml(struct table_finder *finder)
{
    static const char modifiers[] = "LOW_PRIORITY DELAYED HIGH_PRIORITY QUICK IGNORE INTO ";
    struct word_cursor *cursor = &finder->cursor;
    while (cursor->word.left && !is_one_of(cursor, "INSERT REPLACE UPDATE DELETE LOAD SELECT DO "))
        next_word(cursor);
    struct word_cursor verb = *cursor;
    next_word(cursor);
    while (take_one_of(cursor, modifiers))
        continue;
    if (is_one_of(&verb, "INSERT REPLACE UPDATE "))
        take_table(finder);
    if (is_one_of(&verb, "UPDATE "))
        take_tables_after(finder, ", JOIN STRAIGHT_JOIN ", "SET ");
    if (is_one_of(&verb, "DELETE "))
        take_tables_after(finder, "FROM , JOIN STRAIGHT_JOIN USING ", "WHERE ORDER RETURNING ");
    if (is_one_of(&verb, "LOAD "))
        take_tables_after(finder, "TABLE ", "FIELDS COLUMNS SET ");
}

/* The other tables of ALTER TABLE: its new name, and one that it swaps a partition with. */
static void find_in_alter(struct table_finder *finder)
{
    struct word_cursor *cursor = &finder->cursor;
    for (skip_until(cursor, "RENAME TABLE "); take_one_of(cursor, "RENAME TABLE ");
         skip_until(cursor, "RENAME TABLE ")) {
        take_one_of(cursor, "TO AS ");
        if (!is_one_of(cursor, "COLUMN INDEX KEY "))
            take_table(finder);
    }
}

static void take_database(struct table_finder *finder)
{
    struct named_table table = {
        .name = "*", .is_reshaped = finder->reshapes, .may_change_rows = finder->changes_rows};
    if (take_name(finder, table.database))
        finder->visit(finder->arg, &table);
}

/*
 * CREATE ... IF NOT EXISTS is logged also when it does nothing. If it has replaced a table, the
 * statement that removed the old one counts.
 */
static void find_in_ddl(struct table_finder *finder)
{
    static const char objects[] = "TEMPORARY TABLE TABLES SEQUENCE INDEX TRIGGER DATABASE SCHEMA "
                                  "VIEW PROCEDURE FUNCTION EVENT USER ROLE PACKAGE SERVER ";
    struct word_cursor *cursor = &finder->cursor, verb = *cursor;
    skip_until(cursor, objects);
    bool is_temporary = take_one_of(cursor, "TEMPORARY ");
    struct word_cursor object = *cursor;
    next_word(cursor);
    bool may_do_nothing = take_one_of(cursor, "IF ") && take_one_of(cursor, "NOT ");
    take_one_of(cursor, "EXISTS ");
    finder->reshapes = is_one_of(&verb, "CREATE ALTER DROP RENAME ") && !is_temporary &&
                       !may_do_nothing && !is_one_of(&object, "TRIGGER ");
    finder->changes_rows = finder->reshapes && !is_one_of(&object, "INDEX ");
    if (is_one_of(&object, "DATABASE SCHEMA ") && !is_one_of(&verb, "ALTER "))
        take_database(finder);
    if (is_one_of(&object, "INDEX TRIGGER ")) {
        skip_until(cursor, "ON ");
        next_word(cursor);
        take_table(finder);
    }
    if (!is_one_of(&object, "TABLE TABLES SEQUENCE "))
        return;
    take_table(finder);
    if (is_one_of(&verb, "ALTER "))
        find_in_alter(finder);
    else if (!is_one_of(&verb, "CREATE "))
        take_tables_after(finder, ", TO ", "UPDATE DROP PERSISTENT ");
}

void query_each_table(const struct logged_query *query,
                      void (*visit)(void *arg, const struct named_table *table), void *arg)
{
    struct table_finder finder = {first_word(query->text), query, .changes_rows = true,
                                  .visit = visit, .arg = arg};
    if (take_one_of(&finder.cursor, "TRUNCATE ")) {
        take_one_of(&finder.cursor, "TABLE ");
        take_table(&finder);
    } else if (is_one_of(&finder.cursor, "CREATE ALTER DROP RENAME ANALYZE OPTIMIZE REPAIR ")) {
        find_in_ddl(&finder);
    } else if (query_kind_of(query->text) == QUERY_DML) {
        find_in_dml(&finder);
    }
}

/* FNV-1a. It leaves out what is not ASCII, since only a server knows the capitals of that. */
static uint32_t hash_folded(uint32_t hash, struct reader text)
{
    for (size_t i = 0; i < text.left; i++) {
        if (text.at[i] < 0x80)
            hash = (hash ^ (text.at[i] | 0x20U)) * 16777619U;
    }
    return (hash ^ !text.left) * 16777619U;
}

uint32_t table_name_hash(struct reader database, struct reader name)
{
    return hash_folded(hash_folded(2166136261U, database), name);
}

uint32_t table_text_hash(const char *database, const char *name)
{
    return table_name_hash(reader_over(database, strlen(database)),
                           reader_over(name, strlen(name)));
}
