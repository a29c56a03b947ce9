/* GTID sets as text, in the servers' binary form and in the relay's. Whatever is taken survives all
 * three. */
#include "binlog/gtid/gtid_list.h"
#include "common/mem.h"
#include "tests/fuzz/support/fuzz.h"

enum form { AS_STATE, AS_WIRE, AS_STORED, AS_POSITION, FORM_COUNT };

static struct gtid_set *read_set(enum flavour flavour, enum form form, const void *bytes,
                                 size_t size)
{
    struct error err;
    struct reader in = reader_over(bytes, size);
    if (form == AS_WIRE)
        return gtid_set_read_wire(flavour, &in, &err);
    if (form == AS_STORED) {
        struct gtid_set *set = gtid_set_new(flavour);
        if (gtid_set_decode(set, &in, &err))
            return set;
        gtid_set_free(set);
        return NULL;
    }
    char *text = xstrndup(bytes, size);
    struct gtid gtid;
    bool is_one = gtid_parse(flavour, text, &gtid, &err);
    struct gtid_set *set =
        (form == AS_STATE ? gtid_set_parse_state : gtid_set_parse)(flavour, text, &err);
    assert(!is_one || gtid_set_has(set, &gtid));
    free(text);
    return set;
}

static struct buf written(const struct gtid_set *set, enum form form)
{
    struct buf out = {0};
    if (form == AS_WIRE) {
        gtid_set_put_wire(set, &out);
    } else if (form == AS_STORED) {
        gtid_set_encode(set, &out);
    } else {
        char *text = gtid_set_format_state(set);
        buf_put(&out, text, strlen(text) + 1);
        free(text);
    }
    return out;
}

void fuzz_prepare(void)
{
    static const char *const texts[FLAVOUR_COUNT] = {
        [FLAVOUR_MARIADB] = "0-1-5, 0-2-300,7-1-1",
        [FLAVOUR_MYSQL] = "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-4:9:ab:2,\n"
                          "00000000-0000-0000-0000-000000000001:7",
    };
    for (enum flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        struct gtid_set *set = read_set(flavour, AS_STATE, texts[flavour], strlen(texts[flavour]));
        for (enum form form = 0; form < FORM_COUNT; form++) {
            struct buf out = written(set, form);
            fuzz_seed((uint8_t)(form * FLAVOUR_COUNT + flavour), out.data, out.len);
            buf_free(&out);
        }
        gtid_set_free(set);
    }
}

static void fuzz_list(enum flavour flavour, const uint8_t *bytes, size_t size)
{
    struct error err;
    struct gtid first;
    char *text = xstrndup((const char *)bytes, size);
    struct gtid_list *list = gtid_list_parse(flavour, text, &err), *none = gtid_list_new(flavour);
    assert(!list || (gtid_list_find_missing(list, none, &first) && gtid_list_has(list, &first)));
    gtid_list_free(none);
    gtid_list_free(list);
    free(text);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    enum flavour flavour = mode % FLAVOUR_COUNT;
    fuzz_list(flavour, bytes, size);
    struct gtid_set *set = read_set(flavour, mode / FLAVOUR_COUNT % FORM_COUNT, bytes, size);
    if (!set)
        return;
    gtid_set_brief(set);
    for (enum form form = AS_STATE; form <= AS_STORED; form++) {
        struct buf out = written(set, form);
        struct gtid_set *again = read_set(flavour, form, out.data, out.len);
        assert(again && gtid_set_equal(again, set) && gtid_set_covers(again, set));
        gtid_set_free(again);
        buf_free(&out);
    }
    gtid_set_free(set);
}
