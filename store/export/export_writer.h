/*
 * Writes chosen transactions as binlog files that stock tools read. Each has the format description
 * of the file that its transactions come from, an opening set of its own, and true positions and
 * checksums. The files get their names only once all are whole. It blocks.
 */
#pragma once

#include "binlog/txn.h"
#include "store/timeline.h"

#define EXPORT_NAME "export"

struct export_writer;

/* Creates the folder if it is missing, and refuses one that is not empty. */
MUST_CHECK struct export_writer *export_writer_new(const char *folder, struct error *err);
/* Removes what was written, unless export_writer_finish has succeeded. */
void export_writer_free(struct export_writer *writer);

/* `before` is the GTID state that a new output file would open with. */
MUST_CHECK bool export_writer_add(struct export_writer *writer, const struct binlog_handle *file,
                                  const struct txn *txn, const struct gtid_set *before,
                                  struct error *err);
/* MySQL only: the same transaction with nothing in it, so that a server still gets its GTID. */
MUST_CHECK bool export_writer_add_empty(struct export_writer *writer,
                                        const struct binlog_handle *file, const struct txn *txn,
                                        const struct gtid_set *before, struct error *err);
MUST_CHECK bool export_writer_finish(struct export_writer *writer, uint32_t *file_count,
                                     struct error *err);
