/* Remembers the binlog positions that the primary has lately named to forwarded sessions. */
#include "proxy/forward/snapshots.h"

#include "binlog/event.h"
#include "common/client/sql_answer.h"
#include "common/client/sql_text.h"

#include <stdlib.h>

/* In both kinds of answer the offset is the first number after the file's name. */
bool snapshot_parse(struct reader answer, struct log_position *position)
{
    struct sql_answer progress = {0};
    struct sql_row row;
    struct error ignored;
    bool has_file = false, has_offset = false;
    for (enum answer_part part = ANSWER_NAME;
         !has_offset && (part == ANSWER_NAME || part == ANSWER_ROW);) {
        part = sql_answer_next(&progress, &answer, &row, &ignored);
        if (part != ANSWER_ROW)
            continue;
        for (struct reader fields = reader_over(row.bytes, row.size); fields.left && !has_offset;) {
            char *text = sql_read_text(&fields);
            if (has_file)
                has_offset = sql_parse_uint(text, &position->offset);
            else
                has_file = text && binlog_name_parse(text, &position->file);
            free(text);
        }
    }
    return has_offset;
}

const struct log_position *snapshots_find(const struct snapshots *snapshots, uint64_t offset)
{
    for (size_t age = 1; age <= MIN(snapshots->next, SNAPSHOTS_KEPT); age++) {
        const struct log_position *position =
            &snapshots->positions[(snapshots->next - age) % SNAPSHOTS_KEPT];
        if (position->offset == offset)
            return position;
    }
    return NULL;
}

void snapshots_note(struct snapshots *snapshots, struct log_position position)
{
    snapshots->positions[snapshots->next++ % SNAPSHOTS_KEPT] = position;
}
