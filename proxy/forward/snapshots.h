/*
 * The binlog positions that the primary has lately named to forwarded sessions. After a switch a
 * file's name may belong to several timelines, and a tool often starts its dump on another
 * connection than the one that took its snapshot. These positions say which timeline it means.
 */
#pragma once

#include "common/reader.h"
#include "store/timeline.h"

#define SNAPSHOTS_KEPT 256

/* A zeroed one is empty. */
struct snapshots {
    struct log_position positions[SNAPSHOTS_KEPT];
    size_t next;
};

/*
 * Finds the file and the offset in the packets that answer SHOW MASTER STATUS, or a query for
 * MariaDB's Binlog_snapshot_file and Binlog_snapshot_position. It leaves the timeline alone.
 */
MUST_CHECK bool snapshot_parse(struct reader answer, struct log_position *position);
void snapshots_note(struct snapshots *snapshots, struct log_position position);
/* The newest one with that offset, or NULL. */
const struct log_position *snapshots_find(const struct snapshots *snapshots, uint64_t offset);
