/* Picks out the few commands of a forwarded session that do not simply go to the primary. */
#include "proxy/forward/route.h"

#include "common/client/sql_text.h"
#include "common/mem.h"
#include "proxy/forward/conversation.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define STEPS_MAX 10

/*
 * A pattern has one step for each token, and must match the whole statement. A step lists the texts
 * that it takes, apart by "|", in any case. After "[" it may be left out. "?" takes any word,
 * string or number, and "$" also makes that the argument.
 */
static const struct route_pattern {
    enum route_kind kind;
    const char *steps[STEPS_MAX + 1];
} patterns[] = {
    {ROUTE_KILL, {"KILL", "[HARD|SOFT", "[CONNECTION|QUERY", "$"}},
    {ROUTE_POSITION, {"SHOW", "MASTER|BINLOG|BINARY", "[LOG", "STATUS"}},
    {ROUTE_POSITION, {"SHOW", "[SESSION", "STATUS", "LIKE", "binlog_snapshot_%|binlog_snapshot%"}},
    {ROUTE_FILES, {"SHOW", "BINARY|MASTER", "LOGS"}},
    {ROUTE_RELAY, {"SHOW", "[GLOBAL", "VARIABLES", "LIKE", "gtid_purged|gtid\\_purged"}},
    {ROUTE_RELAY, {"SELECT", "@@", "[GLOBAL", "[.", "gtid_purged", "[AS", "[?"}},
    {ROUTE_FILE, {"SELECT", "BINLOG_GTID_POS", "(", "$", ",", "?", ")", "[AS", "[?"}},
    {ROUTE_FILE, {"SHOW", "BINLOG", "EVENTS", "IN", "$", "[FROM|LIMIT", "[?", "[LIMIT|,", "[?"}},
};

static bool step_takes(const char *step, const struct token *token)
{
    if (*step == '?' || *step == '$')
        return token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED_NAME ||
               token->kind == TOKEN_STRING || token->kind == TOKEN_INTEGER;
    if (token->kind == TOKEN_USER_VARIABLE)
        return false;
    size_t size = strlen(token->text);
    for (size_t length;; step += length + 1) {
        length = strcspn(step, "|");
        if (length == size && strncasecmp(step, token->text, size) == 0)
            return true;
        if (!step[length])
            return false;
    }
}

static bool matches(const struct route_pattern *pattern, const struct token *token,
                    const struct token **argument)
{
    for (const char *const *step = pattern->steps; *step; step++) {
        bool is_optional = **step == '[';
        if (**step == '$')
            *argument = token;
        if (step_takes(*step + is_optional, token))
            token++;
        else if (!is_optional)
            return false;
    }
    return token->kind == TOKEN_END;
}

static struct route route_of_tokens(const struct tokens *tokens)
{
    for (size_t i = 0; i < ARRAY_LEN(patterns); i++) {
        const struct token *argument = tokens->items;
        if (!matches(&patterns[i], tokens->items, &argument))
            continue;
        struct route route = {patterns[i].kind, .id_start = 1 + argument->start,
                              .id_end = 1 + argument->end};
        if (route.kind == ROUTE_FILE)
            text_copy(route.file, sizeof route.file, argument->text);
        if (route.kind != ROUTE_KILL || sql_parse_uint(argument->text, &route.id))
            return route;
    }
    return (struct route){.kind = ROUTE_PRIMARY};
}

static struct route route_of_statement(const char *text, size_t size, struct token_dialect dialect)
{
    struct tokens tokens;
    struct error ignored;
    struct route route = {.kind = ROUTE_PRIMARY};
    if (tokenize(text, size, dialect, &tokens, &ignored))
        route = route_of_tokens(&tokens);
    tokens_free(&tokens);
    return route;
}

struct route route_of(const uint8_t *payload, size_t size, struct token_dialect dialect)
{
    unsigned command = size ? payload[0] : COMMAND_SLEEP;
    if (command == COMMAND_QUERY && size <= ROUTE_PEEK)
        return route_of_statement((const char *)payload + 1, size - 1, dialect);
    if (command == COMMAND_PROCESS_KILL && size == 1 + sizeof(uint32_t))
        return (struct route){ROUTE_KILL, load_u32(payload + 1), .id_start = 1, .id_end = size};
    if (command == COMMAND_BINLOG_DUMP || command == COMMAND_BINLOG_DUMP_GTID)
        return (struct route){.kind = ROUTE_DUMP};
    return (struct route){.kind = conversation_can_follow(command) ? ROUTE_PRIMARY : ROUTE_RELAY};
}

void route_put_kill(struct buf *out, const uint8_t *payload, size_t size, const struct route *route,
                    uint32_t id)
{
    size_t begin = packet_begin(out);
    buf_put(out, payload, route->id_start);
    if (payload[0] == COMMAND_QUERY)
        buf_printf(out, " %" PRIu32 " ", id);
    else
        buf_put_u32(out, id);
    buf_put(out, payload + route->id_end, size - route->id_end);
    packet_end(out, begin, &(uint8_t){0});
}
