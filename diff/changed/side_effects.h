/*
 * What a write changes besides the rows that the log names: foreign keys cascade, and a statement
 * acts through views and triggers. Tables are known by table_text_hash.
 */
#pragma once

#include "diff/servers/link.h"
#include "index/tables/summary.h"

/* One column of a foreign key that changes its table when the parent changes. */
struct cascade {
    uint32_t parent, child;
    char *column; /* the parent's */
    bool follows_update, follows_delete;
};

/* A zeroed one knows of none. */
struct side_effects {
    struct cascade *cascades; /* sorted by parent */
    size_t count, capacity;
    struct summary_keys indirect; /* views, and tables with a trigger that the account can see */
};
void side_effects_free(struct side_effects *effects);

/* The first cascade from that parent, or NULL; and the one after `cascade`, or NULL. */
const struct cascade *cascade_first(const struct side_effects *effects, uint32_t parent);
const struct cascade *cascade_next(const struct side_effects *effects,
                                   const struct cascade *cascade);

/* Whether this DDL may add or remove a side effect, or move one to another name. */
bool ddl_may_change_side_effects(struct reader statement);
/* Reads one foreign key's rules from SHOW CREATE TABLE. What is not found counts as a cascade. */
void cascade_read_rules(struct cascade *cascade, const char *statement, const char *constraint);

struct effect_survey;

/* Replaces the content of `effects` with what the source says. `done` may free the survey. */
MUST_CHECK struct effect_survey *survey_start(struct link *link, struct side_effects *effects,
                                              step_fn *done, void *arg);
/* Before the end, only together with the link. NULL is fine. */
void survey_free(struct effect_survey *survey);
