/* What a forwarded session reads: a client's request, and the primary's answer in any pieces. */
#include "common/mem.h"
#include "proxy/forward/conversation.h"
#include "proxy/forward/route.h"
#include "proxy/forward/snapshots.h"
#include "proxy/stream/request.h"
#include "tests/fuzz/support/fuzz.h"

enum { MODE_ROUTE, MODE_REQUEST, MODE_ANSWER, MODE_COUNT };

static const struct token_dialect dialect = {FLAVOUR_MARIADB, 101119};

void fuzz_prepare(void)
{
    static const char column[] = "\3def\0\0\0\4File";
    struct buf answer = {0};
    uint8_t sequence = 1;
    packet_put(&answer, &sequence, "\2", 1);
    packet_put(&answer, &sequence, column, sizeof column);
    packet_put(&answer, &sequence, column, sizeof column);
    packet_put_eof(&answer, &sequence);
    packet_put(&answer, &sequence, "\12bin.000001\00242", 14);
    packet_put_eof_with(&answer, &sequence, PACKET_STATUS_MORE_RESULTS);
    packet_put_ok(&answer, &sequence, PACKET_STATUS_AUTOCOMMIT, "");
    fuzz_seed(MODE_ANSWER + MODE_COUNT * COMMAND_QUERY, answer.data, answer.len);
    fuzz_seed(MODE_REQUEST, answer.data, answer.len);
    buf_free(&answer);
    fuzz_seed_text(MODE_ROUTE, "\3/* a */ KILL /*!50000 QUERY */ 1073741824;");
    fuzz_seed_text(MODE_ROUTE, "\3SELECT @@global.gtid_purged AS gone");
    fuzz_seed_text(MODE_ROUTE, "\3SHOW BINLOG EVENTS IN 'bin.000001' FROM 4 LIMIT 1");
}

/* A KILL that has been given another id is still a KILL, and of that id. */
static void check_route(const uint8_t *payload, size_t size)
{
    struct route route = route_of(payload, size, dialect);
    if (route.kind == ROUTE_DUMP)
        request_peek(reader_over(payload, size));
    if (route.kind != ROUTE_KILL || size > ROUTE_PEEK / 2)
        return;
    struct buf packet = {0};
    route_put_kill(&packet, payload, size, &route, 4711);
    route = route_of(packet.data + PACKET_HEADER_SIZE, packet.len - PACKET_HEADER_SIZE, dialect);
    assert(route.kind == ROUTE_KILL && route.id == 4711);
    buf_free(&packet);
}

static void check_request(const uint8_t *bytes, size_t size, bool is_file)
{
    struct conversation conversation = {.renumbers = true};
    conversation_begin(&conversation, &(uint8_t){COMMAND_QUERY}, 1);
    if (is_file)
        conversation.phase = CONVERSATION_FILE;
    uint8_t *copy = xmemdup(bytes, size);
    size_t taken = conversation_take_request(&conversation, copy, size);
    assert(taken <= size);
    assert(!conversation_awaits_client(&conversation) || size - taken < PACKET_HEADER_SIZE);
    free(copy);
}

/* How the answer is cut makes no difference. */
static void check_answer(uint8_t command, const uint8_t *bytes, size_t size)
{
    uint8_t request[] = {6, 0, 0, 0, command, 0, 0, 0, 0, 1};
    struct conversation whole = {0};
    conversation_begin(&whole, request + PACKET_HEADER_SIZE, sizeof request - PACKET_HEADER_SIZE);
    conversation_take_request(&whole, request, sizeof request);
    struct conversation cut = whole;
    conversation_take_answer(&whole, bytes, size);
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = MIN(size - at, 1U + bytes[at] % 7);
        conversation_take_answer(&cut, bytes + at, piece);
    }
    assert(cut.phase == whole.phase && cut.status == whole.status);
    assert(cut.server.left == whole.server.left && cut.server.head_size == whole.server.head_size);

    struct log_position position;
    if (snapshot_parse(reader_over(bytes, size), &position))
        assert(size > sizeof "a.1");
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    uint8_t choice = mode / MODE_COUNT;
    if (mode % MODE_COUNT == MODE_ROUTE)
        check_route(bytes, size);
    else if (mode % MODE_COUNT == MODE_REQUEST)
        check_request(bytes, size, choice % 2);
    else if (conversation_can_follow(choice))
        check_answer(choice, bytes, size);
}
