/* Drives one search: its range, its walk, and the pauses for names and for the client. */
#include "changes/search/search_private.h"

#include "common/mem.h"

#include <event2/event.h>

/* The window on the log, the parsed table maps, and the room for one event. */
#define USUAL_MEMORY MIB

void search_request_free(struct search_request *request)
{
    gtid_set_free(request->since.position);
    gtid_set_free(request->until.position);
    gtid_list_free(request->only);
    texts_free(&request->tables);
    texts_free(&request->key);
    *request = (struct search_request){0};
}

static void choose_keys(struct search *search)
{
    const struct search_request *request = &search->request;
    bool has_keys = true;
    for (size_t i = 0; i < request->tables.count; i++)
        has_keys &= summary_keys_add_pattern(&search->keys, request->tables.items[i]);
    if (!has_keys)
        search->keys.count = 0;
    if (!search->keys.count && request->least[MEASURE_DDL])
        summary_keys_add(&search->keys, SUMMARY_KEY_OF_DDL);
}

struct search *search_new(const struct search_host *host, struct search_request *request)
{
    static const struct search_visitor *const visitors[] = {&transactions_visitor, &changes_visitor,
                                                            &writes_visitor};
    struct search *search = xmalloc(sizeof *search);
    *search = (struct search){*host, *request, visitors[request->kind], .owners = 1,
                              .room.disk = host->history.disk};
    *request = (struct search_request){0};
    search->state = xcalloc(1, search->visitor->state_size);
    choose_keys(search);
    return search;
}

static void search_release(void *arg)
{
    struct search *search = arg;
    if (--search->owners)
        return;
    for (char *cell; search_take_cell(search, &cell);)
        free(cell);
    free(search->cells);
    search->visitor->free_state(search->state);
    free(search->state);
    naming_free(&search->naming);
    decoded_row_free(&search->row);
    scratch_free(&search->room);
    free(search->keys.items);
    free(search->ddl_keys.items);
    search_request_free(&search->request);
    free(search);
}

void search_free(struct search *search)
{
    locate_cancel(search->lookup);
    catalogue_link_close(search->link);
    if (search->timer)
        event_free(search->timer);
    if (search->ddl_walk)
        history_walk_free(search->ddl_walk, search_release);
    if (search->walk)
        history_walk_free(search->walk, search_release);
    search_release(search);
}

bool search_take_cell(struct search *search, char **cell)
{
    if (search->cells_taken == search->cell_count) {
        search->cells_taken = search->cell_count = search->batch_bytes = 0;
        if (search->is_walked && search->visitor->add_totals)
            search->visitor->add_totals(search);
    }
    if (search->cells_taken == search->cell_count)
        return false;
    *cell = search->cells[search->cells_taken++];
    return true;
}

bool search_is_over(const struct search *search)
{
    return search->is_walked;
}

size_t search_memory(const struct search *search)
{
    return USUAL_MEMORY + search->batch_bytes;
}

void search_report(struct search *search, const struct error *failure)
{
    search->done(search->arg, failure);
}

static enum visit_result visit(void *arg, struct change_reader *reader, struct error *err)
{
    struct search *search = arg;
    return search->visitor->visit(search, reader, err);
}

static void on_pause(void *arg, bool is_at_end, const struct error *failure)
{
    struct search *search = arg;
    search->is_walked = is_at_end;
    if (failure || is_at_end || search->cell_count)
        search_report(search, failure);
    else
        search_resume(search);
}

void search_resume(struct search *search)
{
    if (search->unnamed)
        names_ask(search);
    else
        history_walk_continue(search->walk);
}

void search_begin(struct search *search)
{
    const struct search_request *request = &search->request;
    struct history_plan plan = {
        .filter = {request->only, request->since.position, .tables = &request->tables},
        .keys = &search->keys,
        .from = search->from,
        .to = search->to,
        .visit = visit,
        .on_pause = on_pause,
        .arg = search,
    };
    search->walk = history_walk_new(&search->host.history, plan);
    search->owners++;
    search_resume(search);
}

void search_continue(struct search *search, done_fn *done, void *arg)
{
    search->done = done;
    search->arg = arg;
    if (search->walk)
        search_resume(search);
    else
        range_find(search);
}
