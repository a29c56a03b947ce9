/* Asks both sides for their tables, and merges the two lists into the job's. */
#include "diff/compare/plan.h"

#include "common/mem.h"
#include "common/pattern.h"
#include "diff/compare/coverage.h"
#include "diff/servers/chunk.h"

#define TABLES_MAX 50000
#define OMITTED_BYTES_MAX (4 * MIB)

#define LIST_TABLES                                                              \
    "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_ROWS, TABLE_TYPE LIKE '%VIEW' "      \
    "FROM information_schema.TABLES WHERE TABLE_TYPE NOT LIKE 'TEMPORARY%' AND " \
    "TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema')"

struct diff_plan {
    struct link *link;
    step_fn *done;
    void *arg;
    struct diff_table *tables; /* once for each side that has it */
    size_t count, capacity;
    unsigned pending;

    struct omissions omissions;
    struct chunk omitted; /* their names, so that one that both sides have counts once */
    struct coverage_probe coverage;
};

/* `name` is NULL for a whole schema. */
static void omit(struct diff_plan *plan, enum omission_kind kind, const char *database,
                 const char *name)
{
    char *text = xasprintf("%s.%s", database, name ? name : "*");
    struct buf key = {0};
    buf_put_lenenc_bytes(&key, text, strlen(text));
    if (!chunk_find(&plan->omitted, slice_of(&key))) {
        omissions_add(&plan->omissions, kind, "%s", text);
        if (plan->omitted.bytes.len < OMITTED_BYTES_MAX)
            chunk_add(&plan->omitted, slice_of(&key), 1);
    }
    buf_free(&key);
    free(text);
}

/* Notes why a table is not compared, if a pattern matches it at all. */
static void note_unselected(struct diff_plan *plan, const char *database, const char *name)
{
    const struct texts *patterns = &plan->link->job->options.tables;
    char *full_name = xasprintf("%s.%s", database, name);
    bool is_matched = false, is_selected = false;
    for (size_t i = 0; i < MAX(patterns->count, 1); i++) {
        const char *pattern = patterns->count ? patterns->items[i] : "*";
        is_matched |= pattern_matches(pattern, full_name);
        is_selected |= diff_pattern_selects(pattern, database, name);
    }
    free(full_name);
    if (is_selected)
        omit(plan, OMITTED_EXCLUDED_TABLE, database, name);
    else if (is_matched)
        omit(plan, OMITTED_SYSTEM_SCHEMA, database, NULL);
}

static void note_table(struct diff_plan *plan, const char *database, const char *name,
                       struct slice row)
{
    if (!diff_includes_table(&plan->link->job->options, database, name)) {
        note_unselected(plan, database, name);
    } else if (row_number_at(row, 3)) {
        omit(plan, OMITTED_VIEW, database, name);
    } else if (plan->count <= 2 * TABLES_MAX) {
        plan->tables =
            array_grow(plan->tables, &plan->capacity, plan->count + 1, sizeof *plan->tables);
        plan->tables[plan->count++] = (struct diff_table){.database = xstrdup(database),
                                                          .name = xstrdup(name),
                                                          .estimate = row_number_at(row, 2)};
    }
}

static void on_table(void *arg, const struct sql_row *row)
{
    struct reader fields = reader_over(row->bytes, row->size);
    char *database = sql_read_text(&fields), *name = sql_read_text(&fields);
    if (database && name)
        note_table(arg, database, name, row_of(row));
    free(database);
    free(name);
}

static void merge_sides(struct diff_plan *plan)
{
    if (plan->count)
        qsort(plan->tables, plan->count, sizeof *plan->tables, diff_compare_tables);
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++) {
        struct diff_table *table = &plan->tables[i];
        if (kept && diff_compare_tables(&plan->tables[kept - 1], table) == 0) {
            plan->tables[kept - 1].estimate = MAX(plan->tables[kept - 1].estimate, table->estimate);
            diff_table_free(table);
        } else {
            table->number = (uint32_t)kept;
            plan->tables[kept++] = *table;
        }
    }
    plan->count = kept;
}

const char *plan_idle_pattern(const struct texts *patterns, const struct diff_table *tables,
                              size_t count)
{
    for (size_t i = 0; i < patterns->count; i++) {
        const struct diff_table *table = tables;
        size_t left = count;
        for (; left && !diff_pattern_selects(patterns->items[i], table->database, table->name);
             left--)
            table++;
        if (!left)
            return patterns->items[i];
    }
    return count ? NULL : "*.*";
}

static void give_to_job(void *arg)
{
    struct diff_plan *plan = arg;
    struct diff_job *job = plan->link->job;
    job->tables = xrealloc(plan->tables, plan->count * sizeof *plan->tables);
    job->table_count = plan->count;
    omissions_free(&job->omissions);
    job->omissions = plan->omissions;
    plan->tables = NULL;
    plan->count = 0;
    plan->omissions = (struct omissions){0};
    chunk_free(&plan->omitted);
    plan->done(plan->arg);
}

static void on_listed(void *arg)
{
    struct diff_plan *plan = arg;
    struct link *link = plan->link;
    if (--plan->pending > 0)
        return;
    merge_sides(plan);
    /* A mistyped name must not end in a clean report. The watch waits for the table instead. */
    const char *idle = link->job->is_scratch ? NULL
                                             : plan_idle_pattern(&link->job->options.tables,
                                                                 plan->tables, plan->count);
    if (plan->count > TABLES_MAX) {
        link_fail(link, FAULT_LASTING, "a diff takes at most %d tables; split it by patterns",
                  TABLES_MAX);
    } else if (idle) {
        link_fail(link, FAULT_LASTING,
                  "no table matches '%s' on %s or %s, or the account lacks the SELECT privilege",
                  idle, link->source.name, link->target.name);
    } else {
        plan->coverage = (struct coverage_probe){.link = link,
                                                 .tables = plan->tables,
                                                 .table_count = plan->count,
                                                 .omissions = &plan->omissions,
                                                 .done = give_to_job,
                                                 .arg = plan};
        coverage_check(&plan->coverage);
    }
}

/* Sizing a table is costly, so schemas that no pattern can select are left out on the server. */
static char *list_statement(const struct texts *patterns)
{
    struct buf sql = {0};
    buf_printf(&sql, "%s AND (%s", LIST_TABLES, patterns->count ? "FALSE" : "TRUE");
    for (size_t i = 0; i < patterns->count; i++) {
        size_t plain = strcspn(patterns->items[i], ".*\\");
        buf_printf(&sql, " OR LEFT(CAST(TABLE_SCHEMA AS BINARY), %zu) = ", plain);
        sql_put_hex(&sql, patterns->items[i], plain);
    }
    buf_put_text(&sql, ")");
    return buf_take_text(&sql);
}

struct diff_plan *plan_start(struct link *link, step_fn *done, void *arg)
{
    struct diff_plan *plan = xmalloc(sizeof *plan);
    *plan = (struct diff_plan){.link = link, .done = done, .arg = arg, .pending = 2};
    const struct texts *patterns = &link->job->options.tables;
    server_stream(&link->source, list_statement(patterns), on_table, on_listed, plan);
    server_stream(&link->target, list_statement(patterns), on_table, on_listed, plan);
    return plan;
}

void plan_free(struct diff_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < plan->count; i++)
        diff_table_free(&plan->tables[i]);
    free(plan->tables);
    omissions_free(&plan->omissions);
    chunk_free(&plan->omitted);
    free(plan);
}
