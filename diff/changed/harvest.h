/*
 * Takes the items of the log, on a worker, and enters what they change in a changed_set. Where it
 * needs to know something of the source, it pauses and says what.
 */
#pragma once

#include "changes/search/walk.h"
#include "diff/changed/changed_set.h"
#include "diff/changed/side_effects.h"

/* The rows of an XA transaction are logged when it is prepared, and show when it commits. */
struct prepared_xa {
    uint64_t xid_hash;
    struct log_position start;
};

/* Start with a zeroed one, and set the limit. */
struct harvest {
    size_t key_bytes_max;
    bool pauses_when_full; /* or else it widens the table that has the most keys */
    struct changed_set set;
    struct side_effects effects;

    /* What it has paused for. The caller sees to that, and clears it. */
    struct changed_table *asks_about; /* to classify, and then to describe if that is needed */
    bool asks_survey, is_full;
    bool is_survey_fresh;      /* it is newer than the end of this stretch */
    bool has_unsure_statement; /* a write in statement format has been judged by such a survey */

    struct log_position new_from; /* what lies before has been read once already */
    struct summary_keys cascaded; /* tables whose cascades have been followed */
    struct prepared_xa *prepared;
    size_t prepared_count, prepared_capacity;
    uint64_t ended_xid_hash;

    struct decoded_row row;
    struct scratch room;
    struct buf text, key;
};
void harvest_free(struct harvest *harvest);

/* Before each stretch. */
void harvest_restart(struct harvest *harvest, struct log_position new_from);
enum visit_result harvest_visit(struct harvest *harvest, struct change_reader *reader,
                                struct error *err);
/* For a classified table. */
bool harvest_needs_definition(const struct harvest *harvest, const struct changed_table *table);
/*
 * Where the next stretch begins, if this one ends at `end`: at the oldest XA transaction that is
 * new in this one and has not ended, so that its rows are read again together with its commit.
 */
struct log_position harvest_resume_at(const struct harvest *harvest, struct log_position end);
