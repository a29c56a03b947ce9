/* What the kinds of search share with search.c, which drives them. */
#pragma once

#include "changes/naming.h"
#include "changes/search/search.h"
#include "index/sparse/locate.h"

struct search_visitor {
    size_t state_size; /* of `state`, which begins as zeros */
    enum visit_result (*visit)(struct search *search, struct change_reader *reader,
                               struct error *err);
    /* On the loop, or NULL: adds the next rows of a result that is whole only after the walk. */
    void (*add_totals)(struct search *search);
    void (*free_state)(void *state);
};
extern const struct search_visitor transactions_visitor, changes_visitor, writes_visitor;

struct search {
    struct search_host host;
    struct search_request request;
    const struct search_visitor *visitor;
    struct summary_keys keys;
    done_fn *done;
    void *arg;
    unsigned owners; /* the caller, and each walk */
    struct event *timer;

    /* Finding the range. */
    struct lookup *lookup;
    struct search_point *point; /* the one being found */
    struct gtid_cursor source;  /* of its position */
    struct log_position from, to;
    bool is_to_found;

    struct history_walk *walk;
    bool is_walked;

    /* Naming a table. */
    struct catalogue_link *link;
    struct history_walk *ddl_walk;
    struct summary_keys ddl_keys;
    struct described_table *described;
    uint64_t give_up_at_ms;

    /* A worker owns the rest while it visits. */
    void *state;
    struct naming naming;
    const struct row_table *unnamed; /* NULL, or what the visitor has paused for */
    struct log_position unnamed_at;
    struct decoded_row row;
    struct scratch room;
    char **cells;
    size_t cell_count, cell_capacity, cells_taken, batch_bytes;
};

/* range.c: sets `from` and `to`, and then calls search_begin or search_report. */
void range_find(struct search *search);

/* search.c */
void search_begin(struct search *search);
void search_report(struct search *search, const struct error *failure);
/* Lets the walk go on. */
void search_resume(struct search *search);

/* names.c: has the primary describe `unnamed`, and then calls search_resume or search_report. */
void names_ask(struct search *search);
/* For a visitor: the table of the reader's rows. With NULL it must return VISIT_PAUSE_AGAIN. */
const struct row_table *names_table_of(struct search *search, const struct change_reader *reader);

/* results.c, for visitors */
void found_take(struct search *search, char *cell);
void found_text(struct search *search, const char *text);
/* Empties the buffer. */
void found_buffer(struct search *search, struct buf *text);
/* FOUND_UNKNOWN is NULL. */
#define FOUND_UNKNOWN UINT64_MAX
void found_number(struct search *search, uint64_t number);
bool found_enough(const struct search *search);
/* Adds the rows of the reader's event to `counts`, by their change. */
MUST_CHECK enum visit_result count_rows(struct search *search, struct change_reader *reader,
                                        uint64_t counts[ROW_ACTION_COUNT], struct error *err);
