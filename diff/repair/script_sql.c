/* Writes the guarded statements of a repair script, for tables with a key and without one. */
#include "diff/repair/script_sql.h"

#include "changes/catalogue_link.h"
#include "common/mem.h"
#include "diff/sql/literal.h"
#include "diff/sql/query.h"

#include <inttypes.h>

#define MAY_WRITE "@binrelay_may_write"
#define MAY_INSERT "@binrelay_may_insert"

/* Temporary tables. */
#define NEW_ROWS "binrelay_new_rows"
#define OLD_ROWS "binrelay_old_rows"
#define COUNTS "binrelay_counts"

void script_add(struct script_sql *script, enum detail section, char *statement)
{
    buf_put_text(&script->sections[section], statement);
    buf_put(&script->sections[section], ";", sizeof ";");
    free(statement);
}

static void add(struct script_sql *script, enum detail section, struct buf *statement)
{
    script_add(script, section, buf_take_text(statement));
}

static void put_temporary(struct buf *sql, const struct script_sql *script, const char *before,
                          const char *name, const char *after)
{
    buf_put_text(sql, before);
    sql_put_name(sql, script->table->record->database);
    buf_printf(sql, ".%s%s", name, after);
}

static void add_drop(struct script_sql *script, enum detail section, const char *name)
{
    struct buf sql = {0};
    put_temporary(&sql, script, "DROP TEMPORARY TABLE IF EXISTS ", name, "");
    add(script, section, &sql);
}

/* The statement shows a row only if the condition holds. `text` is SQL. */
static void add_warning(struct script_sql *script, enum detail section, const char *condition,
                        const char *text)
{
    const struct diff_table *record = script->table->record;
    char *name = xasprintf("%s.%s: ", record->database, record->name);
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT CONCAT(");
    sql_put_string(&sql, name);
    buf_printf(&sql, ", %s) AS Warning FROM DUAL WHERE %s", text, condition);
    add(script, section, &sql);
    free(name);
}

/* An insert does nothing where a row with that key or unique value has come since. */
static void add_insert(struct script_sql *script, enum detail section,
                       const struct row_change *change, uint64_t copies, const char *guard)
{
    struct buf sql = {0};
    buf_put_text(&sql, "INSERT IGNORE INTO ");
    put_insert_target(&sql, script->table->shape);
    put_select_copies(&sql, change, copies, guard);
    add(script, section, &sql);
    script->writes |= WRITE_INSERT;
}

/*
 * Rows that change a unique value. Two that have swapped one cannot be updated in turn, so all are
 * deleted and inserted. Their new forms are built from the old ones in a temporary table, which
 * keeps ignored columns too. If any of them is refused, all of the old rows are put back.
 */

static bool is_key(const struct shape *shape, const char *name)
{
    for (size_t i = 0; i < shape->key_count; i++) {
        if (strcasecmp(shape->columns[i].name, name) == 0)
            return true;
    }
    return false;
}

static bool put_if_written(struct buf *sql, const struct row_change *change, const char *name)
{
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        if (field.is_written && strcasecmp(field.column->name, name) == 0) {
            put_new_value(sql, &field);
            return true;
        }
    }
    return false;
}

/* The columns that can be written, and with `and_key` those of the key. `change` may be NULL. */
static void put_stored_columns(struct buf *sql, const struct target_table *table, bool and_key,
                               const struct row_change *change)
{
    const char *separator = "";
    for (size_t i = 0; i < table->definition->column_count; i++) {
        const struct defined_column *column = &table->definition->columns[i];
        if (column->is_generated && !(and_key && is_key(table->shape, column->name)))
            continue;
        buf_put_text(sql, separator);
        if (!change || !put_if_written(sql, change, column->name))
            sql_put_name(sql, column->name);
        separator = ", ";
    }
}

/* It has a key of its own for the sake of sql_require_primary_key. */
static void add_row_table(struct script_sql *script, const char *name)
{
    struct buf sql = {0};
    add_drop(script, DETAIL_OPENING, name);
    put_temporary(&sql, script, "CREATE TEMPORARY TABLE ", name,
                  " (binrelay_row BIGINT AUTO_INCREMENT PRIMARY KEY) ENGINE = InnoDB SELECT ");
    put_stored_columns(&sql, script->table, true, NULL);
    buf_printf(&sql, " FROM %s LIMIT 0", script->table->shape->table);
    add(script, DETAIL_OPENING, &sql);
}

/* Copies the row as it is or, with `as_changed`, as it shall be. */
static void add_staging(struct script_sql *script, const struct row_change *change, bool as_changed,
                        const char *conditions)
{
    struct buf sql = {0};
    put_temporary(&sql, script, "INSERT INTO ", as_changed ? NEW_ROWS : OLD_ROWS, " (");
    put_stored_columns(&sql, script->table, true, NULL);
    buf_put_text(&sql, ") SELECT ");
    put_stored_columns(&sql, script->table, true, as_changed ? change : NULL);
    buf_printf(&sql, " FROM %s WHERE ", script->table->shape->table);
    put_row_is_unchanged(&sql, change);
    buf_printf(&sql, "%s AND " MAY_WRITE, conditions);
    add(script, DETAIL_MOVES, &sql);
}

/* "`db`.`t` JOIN the old rows", by the key. */
static void put_join(struct buf *sql, const struct script_sql *script)
{
    const struct shape *shape = script->table->shape;
    buf_put_text(sql, shape->table);
    put_temporary(sql, script, " JOIN ", OLD_ROWS, " USING (");
    for (size_t i = 0; i < shape->key_count; i++) {
        buf_put_text(sql, i ? ", " : "");
        sql_put_name(sql, shape->columns[i].name);
    }
    buf_put_text(sql, ")");
}

static void add_replacement(struct script_sql *script, const char *rows, const char *condition)
{
    const char *table = script->table->shape->table;
    struct buf sql = {0};
    buf_printf(&sql, "DELETE %s FROM ", table);
    put_join(&sql, script);
    buf_put_text(&sql, condition);
    add(script, DETAIL_MOVES, &sql);

    buf_printf(&sql, "INSERT IGNORE INTO %s (", table);
    put_stored_columns(&sql, script->table, false, NULL);
    buf_put_text(&sql, ") SELECT ");
    put_stored_columns(&sql, script->table, false, NULL);
    put_temporary(&sql, script, " FROM ", rows, condition);
    add(script, DETAIL_MOVES, &sql);
}

static void finish_moves(struct script_sql *script)
{
    add_row_table(script, OLD_ROWS);
    add_row_table(script, NEW_ROWS);
    add_replacement(script, NEW_ROWS, "");

    struct buf sql = {0};
    put_temporary(&sql, script, "SET @binrelay_undo = ROW_COUNT() < (SELECT COUNT(*) FROM ",
                  OLD_ROWS, ")");
    add(script, DETAIL_MOVES, &sql);
    add_replacement(script, OLD_ROWS, " WHERE @binrelay_undo");
    add_warning(
        script, DETAIL_MOVES, "@binrelay_undo",
        "'rows that differ in a unique column are left, since other rows have their values'");
}

/* Tables with a key. */

static void add_keyed(struct script_sql *script, const struct row_change *change,
                      const char *conditions)
{
    struct buf sql = {0};
    if (change->finding.verdict == VERDICT_EXTRA_SOURCE) {
        buf_printf(&sql, MAY_INSERT "%s", conditions);
        add_insert(script, DETAIL_WRITES, change, 1, buf_text(&sql));
        buf_free(&sql);
    } else if (change->finding.verdict == VERDICT_EXTRA_TARGET) {
        buf_printf(&sql, "DELETE FROM %s WHERE ", script->table->shape->table);
        put_row_is_unchanged(&sql, change);
        buf_put_text(&sql, " AND " MAY_WRITE " LIMIT 1");
        add(script, DETAIL_DELETES, &sql);
    } else if (script_section_of(change) == DETAIL_MOVES) {
        add_staging(script, change, false, conditions);
        add_staging(script, change, true, conditions);
        script->moved_rows++;
        script->writes |= WRITE_DELETE | WRITE_INSERT;
    } else {
        buf_put_text(&sql, "UPDATE ");
        put_guarded_update(&sql, change);
        buf_printf(&sql, "%s AND " MAY_WRITE " LIMIT 1", conditions);
        add(script, DETAIL_WRITES, &sql);
        script->updated_rows++;
        script->writes |= WRITE_UPDATE;
    }
}

/*
 * Tables without a key. To find a row there takes a scan, so the opening counts the copies of all
 * rows once, and each statement looks its row up in those counts.
 */

static const struct shape_column *digest_column(const struct script_sql *script)
{
    return &script->table->shape->columns[MULTISET_DIGEST];
}

static void put_digest_is(struct buf *sql, const struct script_sql *script, struct slice key)
{
    buf_put_text(sql, " WHERE binrelay_digest = ");
    put_literal(sql, digest_column(script), row_next_field(&key));
}

static void put_copies_are_unchanged(struct buf *sql, const struct script_sql *script,
                                     const struct finding *finding)
{
    put_temporary(sql, script, MAY_WRITE " AND IFNULL((SELECT binrelay_copies FROM ", COUNTS, "");
    put_digest_is(sql, script, finding->key);
    buf_printf(sql, "), 0) = %" PRIu64, row_copies(script->table->shape, finding->target));
}

static bool can_insert_again(const struct row_change *whole)
{
    const struct target_table *table = whole->table;
    return target_table_can_replace(table) && !table->triggers && !change_obstacle(whole) &&
           !change_has_digest(whole) && !change_has_doubt(whole);
}

/* Where it can, it has all copies deleted in the one scan, and inserts those that shall stay. */
static void add_surplus(struct script_sql *script, const struct finding *finding, const char *guard)
{
    const struct shape *shape = script->table->shape;
    struct row_change whole = {script->table, *finding, .is_whole = true};
    uint64_t kept = row_copies(shape, finding->source);
    struct buf sql = {0};
    if (kept && !can_insert_again(&whole)) {
        buf_printf(&sql, "DELETE FROM %s WHERE ", shape->table);
        put_key_condition(&sql, shape, finding->key);
        buf_printf(&sql, " AND %s LIMIT %" PRIu64, guard, finding->rows);
        add(script, DETAIL_DELETES, &sql);
        return;
    }
    put_temporary(&sql, script, "UPDATE ", COUNTS, " SET binrelay_goes = TRUE");
    put_digest_is(&sql, script, finding->key);
    buf_printf(&sql, " AND binrelay_copies = %" PRIu64, kept + finding->rows);
    add(script, DETAIL_DELETES, &sql);
    script->has_marked_rows = true;
    if (kept)
        add_insert(script, DETAIL_MOVES, &whole, kept, guard);
}

static void add_keyless(struct script_sql *script, const struct row_change *change,
                        const char *conditions)
{
    struct buf guard = {0};
    put_copies_are_unchanged(&guard, script, &change->finding);
    buf_put_text(&guard, conditions);
    if (change->finding.verdict == VERDICT_EXTRA_SOURCE)
        add_insert(script, DETAIL_WRITES, change, change->finding.rows, buf_text(&guard));
    else
        add_surplus(script, &change->finding, buf_text(&guard));
    buf_free(&guard);
}

static void finish_keyless(struct script_sql *script)
{
    const char *table = script->table->shape->table, *digest = digest_column(script)->ordered;
    struct buf sql = {0};
    add_drop(script, DETAIL_OPENING, COUNTS);
    put_temporary(&sql, script, "CREATE TEMPORARY TABLE ", COUNTS,
                  " (binrelay_digest VARBINARY(32) PRIMARY KEY, binrelay_copies BIGINT, "
                  "binrelay_goes BOOL) ENGINE = InnoDB");
    buf_printf(&sql,
               " SELECT %s AS binrelay_digest, COUNT(*) AS binrelay_copies FROM %s WHERE " MAY_WRITE
               " GROUP BY 1",
               digest, table);
    add(script, DETAIL_OPENING, &sql);
    if (!script->has_marked_rows)
        return;
    buf_printf(&sql, "DELETE FROM %s WHERE " MAY_WRITE " AND %s IN ", table, digest);
    put_temporary(&sql, script, "(SELECT binrelay_digest FROM ", COUNTS, " WHERE binrelay_goes)");
    add(script, DETAIL_DELETES, &sql);
}

/* The opening. */

/*
 * A missing row leaves nothing to recognise, so an insert could bring back a row that the
 * application has deleted since. That is ruled out if the target has applied nothing since, or if
 * the deletion of a row that it lacks would have stopped its replication.
 */
static void add_insert_check(struct script_sql *script, const char *quiet_position)
{
    const struct target_table *table = script->table;
    const char *word = table->says_replica ? "replica" : "slave";
    struct buf sql = {0};
    buf_put_text(&sql, "SET " MAY_INSERT " = @binrelay_insert_anyway IS TRUE");
    if (quiet_position) {
        buf_printf(&sql, " OR CAST((%s) AS BINARY) = ", table->link->dialect->applied);
        sql_put_bytes(&sql, quiet_position, strlen(quiet_position));
    }
    if (table->source_logs_rows) {
        buf_printf(&sql,
                   " OR @@global.%s_exec_mode = 'STRICT' AND @@global.%s_skip_errors = 'OFF' "
                   "AND NOT ",
                   word, word);
        put_has_cascade(&sql, table->record);
        if (table->record->counts.rows[VERDICT_MATCHING]) /* TRUNCATE stops no replica */
            buf_printf(&sql, " AND EXISTS (SELECT 1 FROM %s)", table->shape->table);
    }
    add(script, DETAIL_OPENING, &sql);
    add_warning(script, DETAIL_OPENING, "NOT " MAY_INSERT,
                "'missing rows are left, since they may have been deleted on the primary since the "
                "diff. Use REPAIR DIFF, or SET @binrelay_insert_anyway = TRUE'");
}

static void add_table_check(struct script_sql *script)
{
    const struct target_table *table = script->table;
    struct buf sql = {0};
    buf_put_text(&sql, "SET @binrelay_obstacle = CASE WHEN @@sql_log_bin THEN 'sql_log_bin is on' "
                       "WHEN NOT (");
    put_definition_sum(&sql, table->record);
    buf_printf(&sql, " <=> %" PRIu64 ") THEN 'its definition has changed'", table->definition_sum);
    if (!table->link->job->options.fire_triggers) {
        buf_put_text(&sql, " WHEN @binrelay_fire_triggers THEN NULL WHEN ");
        put_triggers(&sql, table->record);
        buf_printf(&sql, " & %u THEN 'a trigger would fire' WHEN NOT ", script->writes);
        catalogue_put_sees_triggers(&sql, table->record->database, table->record->name);
        buf_put_text(&sql, " THEN 'this account needs the TRIGGER privilege to see its triggers'");
    }
    buf_put_text(&sql, " END");
    add(script, DETAIL_OPENING, &sql);
    add_warning(script, DETAIL_OPENING, "@binrelay_obstacle IS NOT NULL",
                "'the table is left out, since ', @binrelay_obstacle");
}

void script_finish(struct script_sql *script, const char *quiet_position)
{
    const struct target_table *table = script->table;
    add_table_check(script);
    if (script->inserted_rows)
        add_insert_check(script, quiet_position);
    bool needs_inserts = script->inserted_rows && table->pairs_rows;
    script_add(script, DETAIL_OPENING,
               xasprintf("SET " MAY_WRITE " = @binrelay_obstacle IS NULL%s, " MAY_INSERT
                         " = @binrelay_obstacle IS NULL AND " MAY_INSERT,
                         needs_inserts ? " AND " MAY_INSERT : ""));
    if (table->shape->is_multiset)
        finish_keyless(script);
    if (script->moved_rows)
        finish_moves(script);
}

enum detail script_section_of(const struct row_change *change)
{
    return change->finding.verdict == VERDICT_MISMATCHED && change_moves_unique(change)
               ? DETAIL_MOVES
               : DETAIL_WRITES;
}

void script_add_change(struct script_sql *script, const struct row_change *change,
                       const char *conditions)
{
    if (script->table->shape->is_multiset)
        add_keyless(script, change, conditions);
    else
        add_keyed(script, change, conditions);
    if (change->finding.verdict == VERDICT_EXTRA_SOURCE)
        script->inserted_rows += change->finding.rows;
    if (change->finding.verdict == VERDICT_EXTRA_TARGET) {
        script->deleted_rows += change->finding.rows;
        script->writes |= WRITE_DELETE;
    }
}

void script_sql_free(struct script_sql *script)
{
    for (size_t i = 0; i < DETAIL_COUNT; i++)
        buf_free(&script->sections[i]);
}
