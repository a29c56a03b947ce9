/* Compares the sparse index's answers with the list of what was written. */
#pragma once

#include "index/sparse/locate.h"
#include "store/state/lmdb_env.h"
#include "tests/unit/support/indexed_log.h"

struct answer {
    bool has_come;
    struct located located;
    char *state;
};

/* A located_fn for a zeroed `struct answer`. */
void note_answer(void *arg, const struct located *located, const struct error *failure);
/* Waits for the answer, which must be that entry or, with NULL, that there is none. */
void assert_located(struct world *world, struct answer *answer, const struct entry *entry);
/* Looks up a random GTID and a random time. */
void check_gtid_and_time(struct world *world);
/* As locate_state answers, to be freed; or NULL. */
char *state_at(struct world *world, const struct binlog_file *file, uint64_t offset);
/* As sparse_find_jump, and never cold. */
struct jump find_jump(struct world *world, struct binlog_file *file, uint64_t from,
                      span_test_fn *can_pass, void *arg);
/* A replica that has most of the log up to some place, but lags in some sources. */
struct gtid_set *any_position(struct world *world);
/* Goes through the file as a stream would. Returns the bytes that were not jumped over. */
uint64_t check_jumps(struct world *world, struct binlog_file *file, struct gtid_set *position);
/* Some random jumps, and lookups of each kind. */
void check_answers(struct world *world);
/* For a verify_listener. */
void ignore_progress(void *arg, uint64_t done, uint64_t total);
/* Verifies the folder of a world that is shut down. Returns how many records the index has. */
uint64_t verify_stopped(struct world *world);
/* While the index is closed. */
struct lmdb *open_index_db(struct world *world);
/* Restarts the index on its own nodes, saved as release 0.1.0 would have. */
void go_back_to_format_1(struct world *world);
