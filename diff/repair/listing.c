/* Lists a repair script: its verdict, what it leaves out, and each table's saved statements. */
#include "diff/repair/listing.h"

#include "common/mem.h"

#include <inttypes.h>
#include <string.h>

#define NAMED_TABLES_MAX 10

enum {
    PART_VERDICT,
    PART_LEFT_ROWS,
    PART_SETTINGS,
    PART_UNGUARDED_DELETES,
    PART_UNGUARDED_WRITES,
    PART_TABLES,
    PART_COMMIT,
    PART_END,
};

/*
 * The script stays out of the binlog, so that the replica gains no GTIDs of its own. Without
 * foreign_key_checks no cascade runs. REPEATABLE READ keeps a row locked once it has been checked.
 */
static const char *const settings[] = {
    "-- On a replica with super_read_only, turn that off for the script and leave read_only on.",
    ("SET NAMES utf8mb4, sql_log_bin = 0, foreign_key_checks = 0, unique_checks = 1, "
     "sql_safe_updates = 0, sql_big_selects = 1, time_zone = '+00:00', "
     "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';"),
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;",
    "START TRANSACTION;",
};

/* The comments. */

/* A name may hold a line break, which would end the comment. */
static void put_name(struct buf *line, const struct diff_table *table)
{
    size_t start = line->len;
    buf_printf(line, "%s.%s", table->database, table->name);
    for (size_t i = start; i < line->len; i++) {
        if (line->data[i] < ' ' || line->data[i] == '\\' || line->data[i] == 0x7f)
            line->data[i] = '?';
    }
}

/* Adds to `left`, and returns whether the table has any such row. */
static bool add_left_rows(uint64_t left[OBSTACLE_COUNT], const struct diff_table *table)
{
    for (size_t i = 0; i < OBSTACLE_COUNT; i++)
        left[i] += table->script.left[i];
    left[OBSTACLE_NOT_KEPT] += table->counts.unkept_rows;
    return table->script.may_be_refused || table->counts.unkept_rows ||
           obstacles_sum(table->script.left);
}

static void put_obstacles(struct buf *line, const uint64_t left[OBSTACLE_COUNT],
                          bool may_be_refused)
{
    char *text = obstacles_describe(left);
    buf_printf(line, "%s%s", *text ? " " : "", text);
    free(text);
    if (may_be_refused)
        buf_put_text(
            line,
            " Rows may be refused by a unique index or a CHECK that is stricter on the target.");
}

static void put_left_rows(struct buf *line, const struct diff_job *job)
{
    uint64_t left[OBSTACLE_COUNT] = {0};
    bool may_be_refused = false;
    struct buf names = {0};
    for (size_t i = 0, count = 0; i < job->table_count; i++) {
        may_be_refused |= job->tables[i].script.may_be_refused;
        if (!add_left_rows(left, &job->tables[i]) || count++ > NAMED_TABLES_MAX)
            continue;
        buf_put_text(&names, names.len ? ", " : " They are in ");
        if (count <= NAMED_TABLES_MAX)
            put_name(&names, &job->tables[i]);
        else
            buf_put_text(&names, "and more tables");
    }
    put_obstacles(line, left, may_be_refused);
    buf_printf(line, "%s%s", buf_text(&names), names.len ? "." : "");
    buf_free(&names);
}

static void put_shortfalls(struct buf *line, const struct diff_job *job)
{
    struct diff_counts counts = diff_summarise(job).counts;
    size_t unread = 0;
    for (size_t i = 0; i < job->table_count; i++)
        unread += job->tables[i].state == DIFF_ERROR || job->tables[i].is_cut_short;
    if (counts.unguarded_rows)
        buf_put_text(line, " An earlier version of binrelay wrote statements that do not check "
                           "their rows, and may undo later changes. Run a new diff.");
    if (job->state != DIFF_COMPLETED)
        buf_put_text(line, " The diff has not completed, and a table has statements only once it "
                           "has been compared to its end.");
    if (unread)
        buf_printf(line, " Tables that were not compared to their end: %zu.", unread);
    if (counts.rows[VERDICT_UNVERIFIED])
        buf_printf(line, " Unverified rows: %" PRIu64 ".", counts.rows[VERDICT_UNVERIFIED]);
    put_left_rows(line, job);
}

static char *describe_verdict(const struct diff_job *job)
{
    struct buf shortfalls = {0};
    put_shortfalls(&shortfalls, job);
    bool has_unseen_triggers = false;
    for (size_t i = 0; i < job->table_count; i++)
        has_unseen_triggers |= job->tables[i].script.has_unseen_triggers;
    char *line = xasprintf(
        "-- The repair of diff %" PRIu64 " is %s.%s%s", job->id,
        shortfalls.len ? "incomplete" : "complete", buf_text(&shortfalls),
        has_unseen_triggers ? " The diff's account cannot see triggers, so the script looks for "
                              "them itself, and leaves out and names a table where one would fire."
                            : "");
    buf_free(&shortfalls);
    return line;
}

static char *describe_next_left_rows(const struct diff_job *job, struct script_listing *listing)
{
    while (listing->table < job->table_count) {
        const struct diff_table *table = &job->tables[listing->table++];
        uint64_t left[OBSTACLE_COUNT] = {0};
        if (!add_left_rows(left, table))
            continue;
        struct buf line = {0};
        buf_put_text(&line, "-- ");
        put_name(&line, table);
        buf_put_text(&line, ":");
        put_obstacles(&line, left, table->script.may_be_refused);
        return buf_take_text(&line);
    }
    return NULL;
}

/* The statements. */

static bool has_statements(const struct diff_job *job)
{
    struct diff_counts counts = diff_summarise(job).counts;
    return counts.details[DETAIL_OPENING] || counts.details[DETAIL_UNGUARDED_DELETE] ||
           counts.details[DETAIL_UNGUARDED_WRITE];
}

/* Moves to the next saved block of the sections from `first` to `last`, table by table. */
static bool find_block(const struct diff_job *job, struct script_listing *listing,
                       enum detail first, enum detail last)
{
    for (; listing->table < job->table_count; listing->table++, listing->section = first) {
        const uint64_t *blocks = job->tables[listing->table].counts.details;
        for (listing->section = MAX(listing->section, first); listing->section <= last;
             listing->section++, listing->number = 0) {
            if (listing->number < blocks[listing->section])
                return true;
        }
    }
    return false;
}

static char *next_statement(struct state *state, const struct diff_job *job,
                            struct script_listing *listing, enum detail first, enum detail last)
{
    if (listing->offset >= listing->block.len) {
        if (!find_block(job, listing, first, last))
            return NULL;
        struct detail_id id = {job->id, job->tables[listing->table].number, listing->section,
                               listing->number++};
        listing->offset = 0;
        /* What follows may rest on the lost statements, so none of it must take effect. */
        if (!diff_get_detail(state, id, &listing->block)) {
            listing->part = PART_END;
            return xstrdup("ROLLBACK; -- The repair is incomplete: statements were not saved.");
        }
    }
    char *statement = xstrdup(buf_text(&listing->block) + listing->offset);
    listing->offset += strlen(statement) + 1;
    return statement;
}

static char *next_of_part(struct state *state, const struct diff_job *job,
                          struct script_listing *listing)
{
    switch (listing->part) {
    case PART_VERDICT:
        listing->has_statements = has_statements(job);
        listing->revision = job->revision;
        return listing->number++ ? NULL : describe_verdict(job);
    case PART_LEFT_ROWS:
        return describe_next_left_rows(job, listing);
    case PART_SETTINGS:
        return listing->number < ARRAY_LEN(settings) ? xstrdup(settings[listing->number++]) : NULL;
    case PART_UNGUARDED_DELETES:
        return next_statement(state, job, listing, DETAIL_UNGUARDED_DELETE,
                              DETAIL_UNGUARDED_DELETE);
    case PART_UNGUARDED_WRITES:
        return next_statement(state, job, listing, DETAIL_UNGUARDED_WRITE, DETAIL_UNGUARDED_WRITE);
    case PART_TABLES:
        return next_statement(state, job, listing, DETAIL_OPENING, DETAIL_WRITES);
    default:
        return listing->number++ ? NULL : xstrdup("COMMIT;");
    }
}

char *script_next_line(struct state *state, const struct diff_job *job,
                       struct script_listing *listing)
{
    if (listing->has_statements && listing->part < PART_END && listing->revision != job->revision) {
        listing->part = PART_END;
        return xstrdup("ROLLBACK; -- The watch has changed its findings meanwhile. Ask again.");
    }
    while (listing->part < (listing->has_statements ? PART_END : PART_SETTINGS)) {
        char *line = next_of_part(state, job, listing);
        if (line)
            return line;
        listing->part++;
        listing->table = 0;
        listing->section = 0;
        listing->number = 0;
    }
    return NULL;
}
