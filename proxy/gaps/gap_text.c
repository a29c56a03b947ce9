/* Puts gaps, their notes and findings into words for the log and the statements. */
#include "proxy/gaps/gap_text.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const notes[GAP_NOTE_COUNT] = {
    [GAP_NOTE_NONE] = "",
    [GAP_NOTE_OWNED] = "still owned by a session on the primary",
    [GAP_NOTE_ON_ITS_WAY] = "on its way: the primary has it, and the relay is catching up",
    [GAP_NOTE_PURGED] = "purged on the primary",
    [GAP_NOTE_NEVER_ISSUED] = "never issued on the primary",
    [GAP_NOTE_LOST] = "executed on the primary but missing here",
    [GAP_NOTE_UNASKED] = "the primary could not be asked",
    [GAP_NOTE_BY_OPERATOR] = "expired by an operator",
    [GAP_NOTE_LATE] = "arrived late, after the gap had expired",
    [GAP_NOTE_BY_NEW_PRIMARY] = "filled by the new primary",
    [GAP_NOTE_GALERA] = ("Galera used up these numbers without logging anything, as it does for a "
                         "DDL statement that fails"),
};

static const struct {
    const char *name, *text;
} findings[FINDING_KIND_COUNT] = {
    [FINDING_BACKWARDS] = {"backwards",
                           "a number came after a higher one; a replica that reconnects near it "
                           "may skip or repeat transactions"},
    [FINDING_REPEATED] = {"repeated", "a number came twice; look for two servers that write in "
                                      "this domain"},
    [FINDING_UNKNOWN_UUID] = {"unknown uuid",
                              "the uuid is neither the primary's nor in its history; look for an "
                              "errant transaction or a new source"},
    [FINDING_GROUP_BLOCK] = {"group block",
                             "Group Replication began a new block of numbers, which is normal"},
    [FINDING_UNTRACKED] = {"untracked", "gap tracking is incomplete: there were more open gaps "
                                        "than gaps.max_open; relaying is not affected"},
};

struct gtid_text sequence_name(enum flavour flavour, const struct sequence *sequence)
{
    /* Each flavour's GTID begins with the name of its sequence. */
    struct gtid_text name = gtid_format(flavour, &sequence->source);
    char *end = flavour == FLAVOUR_MARIADB ? strchr(name.text, '-') : strrchr(name.text, ':');
    *end = '\0';
    return name;
}

struct gap_text gap_describe(enum flavour flavour, const struct gap *gap)
{
    char numbers[56];
    if (gap->first == gap->last)
        snprintf(numbers, sizeof numbers, "number %" PRIu64, gap->first);
    else
        snprintf(numbers, sizeof numbers, "numbers %" PRIu64 " to %" PRIu64, gap->first, gap->last);
    struct gap_text out;
    snprintf(out.text, sizeof out.text, "gap %" PRIu64 " (%s%.72s, %s)", gap->id,
             flavour == FLAVOUR_MARIADB ? "domain " : "",
             sequence_name(flavour, gap->sequence).text, numbers);
    return out;
}

const char *gap_state_name(const struct gap *gap)
{
    static const char *const names[GAP_STATE_COUNT] = {
        [GAP_YOUNG] = "open",    [GAP_OPEN] = "open",    [GAP_EXPIRED] = "expired",
        [GAP_FILLED] = "filled", [GAP_BRIEF] = "filled",
    };
    return gap_is_explained(gap) ? "explained" : names[gap->state];
}

/* The log lacks a gap's transactions, so only a full diff can find the rows that they changed. */
struct gap_text gap_note_text(const struct gap *gap)
{
    const char *note = notes[gap->note];
    struct gap_text out;
    if (gap->state == GAP_EXPIRED && !gap_is_explained(gap))
        snprintf(out.text, sizeof out.text,
                 "%s%scheck each replica with CREATE DIFF ON 'replica:port'", note,
                 *note ? "; " : "");
    else
        snprintf(out.text, sizeof out.text, "%s", note);
    return out;
}

const char *finding_name(enum finding_kind kind)
{
    return findings[kind].name;
}

const char *finding_text(enum finding_kind kind)
{
    return findings[kind].text;
}

struct gtid_text finding_gtid(enum flavour flavour, const struct sequence *sequence,
                              enum finding_kind kind)
{
    struct gtid gtid = sequence->source;
    gtid.number = sequence->findings[kind].number;
    gtid.server_id = sequence->findings[kind].server_id;
    return gtid_format(flavour, &gtid);
}
