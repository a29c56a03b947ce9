/* SHOW DAMAGE: what the background check has found. */
#include "proxy/admin/tables.h"

#include "proxy/upkeep/refetch.h"

static bool run_show_damage(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Timeline", VALUE_UINT}, {"File", VALUE_TEXT},  {"Position", VALUE_UINT},
        {"Found_At", VALUE_TIME}, {"Error", VALUE_TEXT}, {"Repair_Error", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    struct scrub_status status =
        scrub_status(refetcher_scrub(statement_host(statement)->refetcher));
    result_begin(statement, columns, ARRAY_LEN(columns));
    for (size_t i = 0; i < status.damage_count; i++) {
        const struct damage *damage = &status.damages[i];
        result_uint(statement, damage->file->timeline->number);
        result_text(statement, damage->file->name);
        result_uint(statement, damage->offset);
        result_time(statement, damage->found_at);
        result_text(statement, damage->cause);
        result_text(statement, damage->obstacle ? damage->obstacle : "");
    }
    return true;
}

const struct command damage_commands[] = {
    {"SHOW DAMAGE", NULL, ACCESS_READ, false,
     "The stored files that are damaged, and why each is not repaired.", run_show_damage},
    {0},
};
