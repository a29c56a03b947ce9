/* The parts of the client protocol that do no I/O. */
#include "common/mem.h"
#include "proxy/wire/codec/escape.h"
#include "proxy/wire/codec/handshake.h"
#include "proxy/wire/codec/request.h"

#include <setjmp.h>
#include <stdarg.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>
#include <openssl/crypto.h>

/* What PyMySQL computes for this password and nonce. */
#define PASSWORD "secret"
static const struct nonce nonce = {"0123456789abcdefghij"};
#define NATIVE_PROOF "f5cac3f3b3df2133feb57db682c71e6ed433a988"
#define SHA2_PROOF "7e4adda2f2d5ef09b4147518becb0cee2939376203650a8c2bb2815959364bd0"

static void test_a_long_payload_is_split(UNUSED void **state)
{
    const size_t sizes[] = {0, PACKET_PAYLOAD_MAX - 1, PACKET_PAYLOAD_MAX,
                            2 * PACKET_PAYLOAD_MAX + 1};
    uint8_t *payload = xmalloc(sizes[3]);
    for (size_t i = 0; i < sizes[3]; i++)
        payload[i] = (uint8_t)(i % 251);

    for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
        struct buf out = {0};
        uint8_t sequence = 255, expected = 255;
        packet_put(&out, &sequence, payload, sizes[i]);
        size_t at = 0, joined = 0, length;
        do {
            length = load_u24(out.data + at);
            assert_int_equal(out.data[at + 3], expected++);
            assert_int_equal(memcmp(out.data + at + 4, payload + joined, length), 0);
            at += PACKET_HEADER_SIZE + length;
            joined += length;
        } while (length == PACKET_PAYLOAD_MAX);
        assert_int_equal(joined, sizes[i]);
        assert_int_equal(at, out.len);
        assert_int_equal(sequence, expected);
        buf_free(&out);
    }
    free(payload);
}

static void test_an_error_is_cut_between_characters(UNUSED void **state)
{
    struct buf message = {0}, out = {0};
    for (int i = 0; i < 400; i++)
        buf_put_text(&message, "é");
    uint8_t sequence = 1;
    packet_put_error(&out, &sequence, ERROR_ACCESS_DENIED, buf_text(&message));
    assert_memory_equal(out.data + PACKET_HEADER_SIZE, "\xff\x15\x04#28000", 9);

    struct error err;
    packet_parse_error(out.data + PACKET_HEADER_SIZE, out.len - PACKET_HEADER_SIZE, &err);
    assert_int_equal(err.code, ERROR_ACCESS_DENIED);
    assert_int_equal(strlen(err.message), 510);
    packet_parse_error((const uint8_t *)"\xff\x10", 2, &err);
    assert_string_equal(err.message, "an error without a message");
    buf_free(&message);
    buf_free(&out);
}

static void test_framing_never_asks_for_a_byte_too_many(UNUSED void **state)
{
    const uint8_t bytes[] = {3, 0, 0, 7, 'a', 'b', 'c', 'x'};
    struct frame frame;
    struct error err;
    for (size_t size = 0; size < 7; size++) {
        assert_int_equal(frame_packet(bytes, size, 7, 3, &frame, &err), FRAME_INCOMPLETE);
        assert_int_equal(frame.end, size < 4 ? 4 : 7);
    }
    assert_int_equal(frame_packet(bytes, 8, 7, 3, &frame, &err), FRAME_COMPLETE);
    assert_true(frame.start == 4 && frame.size == 3 && frame.end == 7);
    assert_int_equal(frame_packet(bytes, 4, 7, 2, &frame, &err), FRAME_REFUSED);
    assert_int_equal(err.code, ERROR_PACKET_TOO_LARGE);
    assert_int_equal(frame_packet(bytes, 4, 0, 3, &frame, &err), FRAME_REFUSED);
    assert_int_equal(err.code, ERROR_PACKETS_OUT_OF_ORDER);
}

static void test_lines_end_either_way(UNUSED void **state)
{
    const uint8_t text[] = "ab\r\n\nc";
    struct frame frame;
    struct error err;
    assert_int_equal(frame_line(text, 3, 0, &frame, &err), FRAME_INCOMPLETE);
    assert_int_equal(frame_line(text, 6, 3, &frame, &err), FRAME_COMPLETE);
    assert_true(frame.size == 2 && frame.end == 4);
    assert_int_equal(frame_line(text + 4, 2, 0, &frame, &err), FRAME_COMPLETE);
    assert_true(frame.size == 0 && frame.end == 1);
}

static void test_every_cut_of_a_login_is_refused_or_whole(UNUSED void **state)
{
    static const char fields[] = "repl\0\3abcapp\0caching_sha2_password";
    struct buf packet = {0};
    buf_put_u32(&packet, 0x88209);
    buf_put_zeros(&packet, 28);
    buf_put(&packet, fields, sizeof fields);

    struct handshake_response response = {0};
    for (size_t size = 0; size <= packet.len; size++) {
        uint8_t *exact = xmemdup(packet.data, MAX(size, 1));
        struct error err;
        bool ends_with_a_field = size == 32 + 9 || size == 32 + 13 || size == packet.len;
        assert_int_equal(handshake_parse_response(exact, size, &response, &err), ends_with_a_field);
        if (ends_with_a_field) {
            assert_string_equal(response.user, "repl");
            assert_memory_equal(response.proof, "abc", 3);
            assert_string_equal(response.database, size > 32 + 9 ? "app" : "");
        }
        free(exact);
    }
    assert_int_equal(response.method, AUTH_SHA2);
    buf_free(&packet);
}

static void test_every_cut_of_a_registration_is_refused(UNUSED void **state)
{
    const uint8_t body[] = {9, 0, 0, 0, 2, 'd', 'b', 1, 'u', 1, 'p', 0xea, 0x0c};
    struct registration registration = {0};
    struct error err;
    for (size_t size = 0; size < sizeof body; size++)
        assert_false(registration_parse(body, size, &registration, &err) || registration.is_made);
    assert_true(registration_parse(body, sizeof body, &registration, &err));
    assert_int_equal(registration.server_id, 9);
    assert_string_equal(address_format(&registration.address).text, "db:3306");
}

static void check_proof(enum auth_method method, const char *hex)
{
    struct user user = {.password.text = PASSWORD};
    password_compute_hashes(&user.password);
    uint8_t proof[SHA256_SIZE];
    size_t size;
    assert_true(OPENSSL_hexstr2buf_ex(proof, sizeof proof, &size, hex, 0));

    assert_ptr_equal(password_proven_by(&user, method, &nonce, proof, size), &user.password);
    assert_null(password_proven_by(&user, method, &(struct nonce){"another"}, proof, size));
    for (size_t bit = 0; bit < 8 * size; bit++) {
        proof[bit / 8] ^= 1U << bit % 8;
        assert_null(password_proven_by(&user, method, &nonce, proof, size));
        proof[bit / 8] ^= 1U << bit % 8;
        assert_null(password_proven_by(&user, method, &nonce, proof, bit / 8));
    }
    user = (struct user){.previous = user.password};
    assert_ptr_equal(password_proven_by(&user, method, &nonce, proof, size), &user.previous);
    user.previous.native_hash.is_known = user.previous.sha2_hash.is_known = false;
    assert_null(password_proven_by(&user, method, &nonce, proof, size));
}

static void test_only_the_right_proof_passes(UNUSED void **state)
{
    check_proof(AUTH_NATIVE, NATIVE_PROOF);
    check_proof(AUTH_SHA2, SHA2_PROOF);
}

static void test_any_bytes_become_one_safe_line(UNUSED void **state)
{
    static const char bytes[] = "a\"\\\t\n\0\x1b\xc2\x9bé\xff\xe2\x82";
    struct buf out = {0};
    escape_as_cell(&out, bytes, sizeof bytes - 1);
    assert_string_equal(buf_text(&out), "a\"\\\\\\t\\n\\x00\\x1b\\xc2\\x9bé\\xff\\xe2\\x82");
    out.len = 0;
    escape_as_json(&out, bytes, sizeof bytes - 1);
    assert_string_equal(buf_text(&out),
                        "\"a\\\"\\\\\\t\\n\\u0000\\u001b\\u009bé\\ufffd\\ufffd\\ufffd\"");
    buf_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_long_payload_is_split),
        cmocka_unit_test(test_an_error_is_cut_between_characters),
        cmocka_unit_test(test_framing_never_asks_for_a_byte_too_many),
        cmocka_unit_test(test_lines_end_either_way),
        cmocka_unit_test(test_every_cut_of_a_login_is_refused_or_whole),
        cmocka_unit_test(test_every_cut_of_a_registration_is_refused),
        cmocka_unit_test(test_only_the_right_proof_passes),
        cmocka_unit_test(test_any_bytes_become_one_safe_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
