#include "common/disk.h"
#include "common/mem.h"
#include "config/config.h"

#include <arpa/inet.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <setjmp.h>

#include <cmocka.h>

/* Lines 1 to 6. What follows may go on with the section "primary". */
#define HEAD                                                                \
    "server_id: 700\ndata_dir: data\nusers: [{name: repl, password: pw}]\n" \
    "primary:\n  address: db1\n  user: repl\n"
#define MINIMAL HEAD "  password: pw\n"
/* Lines 1 to 4. */
#define BEFORE_USERS \
    "server_id: 1\ndata_dir: d\nprimary: {address: db1, user: u, password: p}\nusers:\n"

static char folder[] = "/tmp/binrelay-config-XXXXXX";

static int enter_folder(UNUSED void **state)
{
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                        UNUSED struct FTW *walk)
{
    return remove(path);
}

static int remove_folder(UNUSED void **state)
{
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *name, const void *bytes, size_t size)
{
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

static struct config *load_bytes(const void *bytes, size_t size)
{
    write_file("p.yaml", bytes, size);
    struct error err;
    struct config *config = config_load("p.yaml", &err);
    if (!config)
        fail_msg("%s", err.message);
    return config;
}

static struct config *load(const char *text)
{
    return load_bytes(text, strlen(text));
}

static struct error refusal(const char *text)
{
    write_file("p.yaml", text, strlen(text));
    struct error err;
    if (config_load("p.yaml", &err))
        fail_msg("this was accepted:\n%s", text);
    return err;
}

static void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

static void collect(void *arg, const char *key, const char *value, bool is_reloadable)
{
    buf_printf(arg, "%s=%s%s\n", key, value, is_reloadable ? "" : " (restart)");
}

static void defaults_fill_a_minimal_file(UNUSED void **state)
{
    struct config *config = load(MINIMAL);
    assert_int_equal(config->server_id, 700);
    assert_string_equal(address_format(&config->listen.items[0]).text, "127.0.0.1:3307");
    assert_string_equal(address_format(&config->primary.address).text, "db1:3306");
    assert_int_equal(config->report_address.port, 3307);
    assert_int_equal(config->primary.heartbeat_ms, 5000);
    assert_int_equal(config->index.span, 65536);
    assert_int_equal(config->users.items[0].role, ROLE_REPLICA);
    assert_int_equal(config->diff.tls.mode, TLS_MODE_PREFERRED);
    assert_string_equal(config->diff.user, "repl");
    assert_string_equal(config->diff.password, "pw");
    assert_int_equal(config->metrics.listen.port, 0);
    assert_int_equal(config->warnings.count, 0);
    config_free(config);
}

static void paths_start_at_the_files_folder(UNUSED void **state)
{
    struct error err;
    assert_true(disk_make_folder("etc", &err));
    const char text[] = HEAD "  password_file: pw\n  tls: {mode: VERIFY_CA, ca: pw}\n";
    const char password[] = "\xef\xbb\xbf a#b \r\n";
    write_file("etc/p.yaml", text, strlen(text));
    write_file("etc/pw", password, strlen(password));
    struct config *config = config_load("etc/p.yaml", &err);
    assert_non_null(config);
    assert_string_equal(config->data_dir + strlen(folder), "/etc/data");
    assert_string_equal(config->primary.password, " a#b ");
    assert_string_equal(config->diff.tls.ca + strlen(folder), "/etc/pw");
    assert_int_equal(config->diff.tls.mode, TLS_MODE_VERIFY_CA);
    config_free(config);
}

static void tools_need_no_outside_secret(UNUSED void **state)
{
    assert_holds(refusal(HEAD "  password_env: CONFIG_TEST\n").message, "CONFIG_TEST is not set");
    struct error err;
    struct config *config = config_load_without_secrets("p.yaml", &err);
    assert_non_null(config);
    config_free(config);

    setenv("CONFIG_TEST", "from outside", 1);
    config = load(HEAD "  password_env: CONFIG_TEST\n");
    assert_string_equal(config->primary.password, "from outside");
    config_free(config);
}

static void passwords_stay_as_written(UNUSED void **state)
{
    static const struct {
        const char *written, *meant, *warning;
    } cases[] = {
        {"007", "007", NULL},
        {"1e3", "1e3", NULL},
        {"0x1F", "0x1F", NULL},
        {"no", "no", NULL},
        {"a#b,c\"d'", "a#b,c\"d'", NULL},
        {"'it''s # here'", "it's # here", NULL},
        {"'null'", "null", NULL},
        {"!!str null", "null", NULL},
        {"plain    # a comment", "plain", NULL},
        {"gr\u00fc\u00df #tail", "gr\u00fc\u00df", "p.yaml:7: primary.password: it ends before"},
        {"a # b", "a", "begins a comment"},
        {"&a b", "b", "an anchor"},
        {"${PW}", "${PW}", "use password_env"},
        {"\u201cpw\u201d", "\u201cpw\u201d", "curly quotes"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        char *text = xasprintf(HEAD "  password: %s\n", cases[i].written);
        struct config *config = load(text);
        assert_string_equal(config->primary.password, cases[i].meant);
        assert_int_equal(config->warnings.count, cases[i].warning != NULL);
        if (cases[i].warning)
            assert_holds(config->warnings.items[0], cases[i].warning);
        config_free(config);
        free(text);
    }
}

static void no_error_shows_a_password(UNUSED void **state)
{
    static const char *const texts[] = {
        HEAD "  password: *HUSH\n",
        HEAD "  password: !HUSH\n",
        HEAD "  password: &HUSH\n",
        HEAD "  password: #HUSH\n",
        HEAD "  password: [HUSH]\n",
        HEAD "  password: {HUSH}\n",
        HEAD "  password: @HUSH\n",
        HEAD "  password: HUSH: HUSH\n",
        HEAD "  password: \"HUSH\\q\"\n",
        HEAD "  password: \"HUSH\\b\"\n",
        HEAD "  password: \"HUSH\\0\"\n",
        HEAD "  password: 'HUSH\n",
        HEAD "  password:HUSH\n",
        HEAD "  password=HUSH: x\n",
        HEAD "    password HUSH\n",
        HEAD "  pasword: HUSH\n",
        HEAD "  password_file: HUSH\n",
        HEAD "  password_env: HUSH1\n",
        HEAD "  password: HUSH\n  password: HUSH\n",
        "primary: password:HUSH\n",
        "primary: {address: 'mysql://repl:HUSH@db1'}\n",
        BEFORE_USERS "- {name: a, password: a,HUSH, role: admin}\n",
        BEFORE_USERS "- {name: a, password: a,HUSH,HUSH}\n",
        BEFORE_USERS "- {name: a, password: a,HUSH: b}\n",
        BEFORE_USERS "- {name: a, password:HUSH}\n",
        BEFORE_USERS "- {name: a, native_hash: HUSH}\n",
        BEFORE_USERS "- repl:HUSH\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        struct error err = refusal(texts[i]);
        assert_holds(err.message, "p.yaml:");
        if (strstr(err.message, "HUSH"))
            fail_msg("%s", err.message);
    }
}

static void errors_name_line_cause_and_remedy(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"", "p.yaml:1: the file has no keys"},
        {"```yaml\n" MINIMAL, "remove the ``` lines"},
        {MINIMAL "listen:\u00a0a:1\n", "p.yaml:8: this line has a no-break space"},
        {"- a\n", "p.yaml:1: the file must hold lines"},
        {"sever_id: 1\n", "p.yaml:1: unknown key 'sever_id'; did you mean 'server_id'?"},
        {"primray: {}\n", "did you mean 'primary'?"},
        {MINIMAL "  semi-sync: true\n",
         "p.yaml:8: unknown key 'primary.semi-sync'; did you mean 'semi_sync'?"},
        {MINIMAL "semi_sync: true\n", "did you mean 'primary.semi_sync'? Check the indentation"},
        {MINIMAL "server_id: 2\n",
         "p.yaml:8: 'server_id' is repeated: keep either this or the one on line 1"},
        {MINIMAL "primary.user: x\n", "p.yaml:8: primary.user is set already"},
        {MINIMAL "  password_env: HOME\n", "by primary.password on line 7"},
        {HEAD, "p.yaml:4: the key 'primary.password' (or password_file or password_env) is"},
        {"server_id: 0\n", "p.yaml:1: server_id: '0' is not a whole number from 1 to 4294967295"},
        {"server_id: 4294967296\n", "not a whole number"},
        {"server_id: -1\n", "not a whole number"},
        {"data_dir: ~/data\n", "not expanded"},
        {MINIMAL "  semi_sync:\n", "p.yaml:8: primary.semi_sync: it has no value"},
        {MINIMAL "  semi_sync: maybe\n", "neither true nor false"},
        {MINIMAL "  heartbeat: 5\n", "p.yaml:8: primary.heartbeat: '5' is no duration"},
        {MINIMAL "  heartbeat: 2h\n", "2h is too much: the most is 1h"},
        {MINIMAL "  heartbeat: 1ms\n", "1ms is too little: the least is 10ms"},
        {MINIMAL "  start_from: newest\n", "none of oldest, latest and a GTID position"},
        {MINIMAL "  start_from: 0-1\n", "p.yaml:8: primary.start_from: "},
        {MINIMAL "  retry_min: 2s\n  retry_max: 1s\n", "p.yaml:9: primary.retry_max is less"},
        {MINIMAL "  tls: required\n", "primary.tls is a section: it takes keys such as 'mode: "},
        {MINIMAL "  tls: {mode: require}\n", "did you mean 'required'?"},
        {MINIMAL "  tls: {ca: absent.pem}\n", "absent.pem: No such file"},
        {MINIMAL "tls: {cert: p.yaml}\n", "p.yaml:8: tls.cert needs tls.key too"},
        {MINIMAL "\tlisten: a:1\n", "p.yaml:8: this is not YAML"},
        {MINIMAL "listen: 'a:1\n\n\n", "p.yaml:8: this is not YAML"},
        {MINIMAL "listen: 3307\n", "lacks a port"},
        {MINIMAL "listen: []\n", "listen is empty"},
        {MINIMAL "listen: [a:1, A:1]\n", "twice"},
        {MINIMAL "listen: db1:3306\n", "p.yaml:5: primary.address is the relay's own"},
        {MINIMAL "# caf\xe9 \n", "p.yaml:8: invalid trailing UTF-8 octet: save the file as UTF-8"},
        {MINIMAL "---\nlog: {}\n", "p.yaml:8: a second document"},
        {MINIMAL "diff: {user: other}\n", "diff.user needs diff.password"},
        {MINIMAL "diff: {schedule: [{at: '24:00'}]}\n", "diff.schedule[0].at: '24:00' is no time"},
        {MINIMAL "diff: {schedule: [{targets: all}]}\n", "either 'at' or 'every'"},
        {MINIMAL "diff: {schedule: [{every: 1h, targets: [all, a]}]}\n", "either all or addresses"},
        {MINIMAL "diff: {schedule: [{every: 1h, tables: app}]}\n", "write db.table or db.*"},
        {BEFORE_USERS, "p.yaml:4: users is empty"},
        {BEFORE_USERS "- {name: a}\n", "p.yaml:5: the user 'a' has no password"},
        {BEFORE_USERS "- {name: a, password: ''}\n", "the password is empty"},
        {BEFORE_USERS "- {name: a, password: p}\n- {name: a, password: p}\n",
         "p.yaml:6: the user 'a' is repeated"},
        {BEFORE_USERS "- {name: a, password: p, hosts: []}\n", "users[0].hosts is empty"},
        {BEFORE_USERS "- {name: a, password: p, hosts: '10.%'}\n", "no IP address or range"},
        {BEFORE_USERS "- {name: a, password: p, hosts: 10.0.0.0/33}\n", "from 0 to 32"},
        {BEFORE_USERS "- {name: a, password: p, rol: admin}\n", "did you mean 'role'?"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_holds(refusal(cases[i][0]).message, cases[i][1]);
}

static void anchors_and_merges_work(UNUSED void **state)
{
    struct config *config = load("x-a: &a {user: one, password: &pw first}\n"
                                 "x-b: &b {user: two, password: second, semi_sync: 'YES'}\n"
                                 "server_id: '0700'\n"
                                 "data_dir: d\n"
                                 "primary:\n  user: own\n  <<: [*a, *b]\n  address: db1\n"
                                 "users: {name: a, password: *pw}\n"
                                 "retention:\n"
                                 "log.level: debug\n"
                                 "diff:\n  <<: *a\n  schedule:\n"
                                 "  - {at: 02:30, targets: all, tables: [app.*, a.b]}\n"
                                 "  - {every: 6h, targets: ['[::1]:1', db2]}\n"
                                 "---\n");
    assert_int_equal(config->server_id, 700);
    assert_string_equal(config->primary.user, "own");
    assert_string_equal(config->primary.password, "first");
    assert_true(config->primary.semi_sync);
    assert_string_equal(config->diff.user, "one");
    assert_string_equal(config->users.items[0].password.text, "first");
    assert_int_equal(config->log.level, LOG_LEVEL_DEBUG);
    assert_int_equal(config->warnings.count, 0);
    const struct schedule *schedules = config->diff.schedule.items;
    assert_int_equal(schedules[0].at_ms, 150 * 60000);
    assert_true(targets_say_all(&schedules[0].targets));
    assert_string_equal(schedules[0].tables.items[1], "a.b");
    assert_int_equal(schedules[1].every_ms, 6 * 3600000);
    assert_int_equal(schedules[1].targets.items[1].port, 3306);
    config_free(config);
}

static void size_depth_and_aliases_are_bounded(UNUSED void **state)
{
    struct buf text = {0};
    buf_put_text(&text, "x-0: &a0 [x, x]\n");
    for (int i = 1; i < 80; i++)
        buf_printf(&text, "x-%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_holds(refusal(buf_text(&text)).message, "once its aliases are written out");
    assert_holds(refusal("a: &a [*a]\n").message, "no such anchor");

    memset(buf_reserve(&text, 2 * MIB), ' ', 2 * MIB);
    text.len += 2 * MIB;
    assert_holds(refusal(buf_text(&text)).message, "larger than the limit");
    memset(text.data, '[', text.len = 100000);
    assert_holds(refusal(buf_text(&text)).message, "nested more than 16 deep");
    buf_free(&text);
}

static void every_encoding_reads_the_same(UNUSED void **state)
{
    const char latin1[] = "# \xfc\n" HEAD "  password: \xe4 #b\n";
    enum { UTF8, UTF16_LITTLE, UTF16_BIG };
    for (int encoding = UTF8; encoding <= UTF16_BIG; encoding++) {
        static const char *const marks[] = {"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"};
        struct buf text = {0};
        buf_put_text(&text, marks[encoding]);
        for (const uint8_t *at = (const uint8_t *)latin1; *at; at++) {
            uint8_t units[] = {'\r', *at};
            for (size_t i = *at == '\n' ? 0 : 1; i < 2; i++) {
                if (encoding != UTF8)
                    buf_put_u16(&text, units[i] << (encoding == UTF16_BIG ? 8 : 0));
                else if (units[i] >= 0x80)
                    buf_printf(&text, "\xc3%c", units[i] - 0x40);
                else
                    buf_put_u8(&text, units[i]);
            }
        }
        struct config *config = load_bytes(text.data, text.len);
        assert_string_equal(config->primary.password, "\u00e4");
        assert_int_equal(config->warnings.count, 1);
        assert_holds(config->warnings.items[0], "p.yaml:8:");
        config_free(config);
        buf_free(&text);
    }
}

static void damaged_files_are_refused_or_read_without_a_crash(UNUSED void **state)
{
    const char whole[] = "x-a: &a {mode: required}\n" MINIMAL "  tls: {<<: *a}\n"
                         "diff: {schedule: [{at: '1:00', tables: [a.b]}]}\n";
    const char signs[] = "\n :-[]{},&*!#'\"|>?%\\\t\xff\x80x0";
    unsigned seed = 1, refused = 0;
    const unsigned rounds = 3000;
    for (unsigned round = 0; round < rounds; round++) {
        char text[sizeof whole];
        memcpy(text, whole, sizeof whole);
        for (unsigned i = 0; i <= round % 3; i++)
            text[rand_r(&seed) % strlen(whole)] = signs[rand_r(&seed) % sizeof signs];
        write_file("p.yaml", text, strlen(whole));
        struct error err;
        struct config *config = config_load("p.yaml", &err);
        if (!config)
            assert_holds(err.message, "p.yaml:");
        refused += !config;
        config_free(config);
    }
    assert_in_range(refused, rounds / 2, rounds - 1);
}

static void units_are_read_and_shown(UNUSED void **state)
{
    static const struct {
        bool is_size;
        const char *text;
        uint64_t amount;
        const char *shown; /* NULL if it is refused */
    } cases[] = {
        {false, "0", 0, "0"},
        {false, "250ms", 250, "250ms"},
        {false, "1h 30m", 5400000, "90m"},
        {false, "1.5 Hours", 5400000, "90m"},
        {false, "7 days", 604800000, "7d"},
        {false, "", 0, NULL},
        {false, "7", 0, NULL},
        {false, "1M", 0, NULL},
        {false, "-1s", 0, NULL},
        {false, "1,5h", 0, NULL},
        {false, "0.0001s", 0, NULL},
        {false, "99999999999999999d", 0, NULL},
        {true, "513", 513, "513B"},
        {true, "64k", 65536, "64KiB"},
        {true, "1.5 GiB", 1610612736, "1536MiB"},
        {true, "2GB", 2000000000, "2GB"},
        {true, "1.000", 0, NULL},
        {true, "1GB 1MB", 0, NULL},
        {true, "10%", 0, NULL},
        {true, "99999999999999999999999", 0, NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        uint64_t amount;
        struct error err;
        bool ok = (cases[i].is_size ? size_parse : duration_parse)(cases[i].text, &amount, &err);
        if (ok != (cases[i].shown != NULL))
            fail_msg("'%s' is %s", cases[i].text, ok ? "accepted" : "refused");
        if (!ok)
            continue;
        assert_int_equal(amount, cases[i].amount);
        assert_string_equal((cases[i].is_size ? size_format : duration_format)(amount).text,
                            cases[i].shown);
    }
}

static void hashes_stand_for_a_password(UNUSED void **state)
{
    struct config *config =
        load(BEFORE_USERS
             "- {name: a, password: secret}\n"
             "- name: b\n"
             "  native_hash: '*14E65567ABDB5135D0CFD9A70B3032C179A49EE7'\n"
             "  sha2_hash: 3881219d087dd9c634373fd33dfa33a2cb6bfc6c520b64b8bb60ef2ceb534ae7");
    const struct password *a = &config_find_user(config, "a")->password;
    const struct password *b = &config_find_user(config, "b")->password;
    assert_memory_equal(&a->native_hash, &b->native_hash, sizeof a->native_hash);
    assert_memory_equal(&a->sha2_hash, &b->sha2_hash, sizeof a->sha2_hash);
    assert_null(config_find_user(config, "A"));
    config_free(config);
}

static bool allows(const struct user *user, const char *host)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, host, &ipv4.sin_addr) == 1)
        return user_allows_host(user, (struct sockaddr *)&ipv4);
    assert_int_equal(inet_pton(AF_INET6, host, &ipv6.sin6_addr), 1);
    return user_allows_host(user, (struct sockaddr *)&ipv6);
}

static void host_ranges_end_at_their_last_bit(UNUSED void **state)
{
    struct config *config =
        load(BEFORE_USERS "- {name: a, password: p, hosts: [10.16.0.0/12, 'fd00::/9', '::1']}\n"
                          "- {name: b, password: p}\n");
    const struct user *user = config->users.items;
    assert_true(allows(user, "10.16.0.0") && allows(user, "10.31.255.255"));
    assert_false(allows(user, "10.15.255.255") || allows(user, "10.32.0.0"));
    assert_true(allows(user, "::ffff:10.16.0.1") && allows(user, "fd7f::1") && allows(user, "::1"));
    assert_false(allows(user, "fd80::") || allows(user, "::") || allows(user, "127.0.0.1"));
    assert_true(allows(user + 1, "192.0.2.1"));
    config_free(config);
}

static void showing_masks_secrets(UNUSED void **state)
{
    struct config *config = load(BEFORE_USERS "- {name: a, password: HUSH, hosts: [10.0.0.0/8, "
                                              "'::1']}\n");
    struct buf shown = {0};
    config_show(config, collect, &shown);
    const char *text = buf_text(&shown);
    assert_holds(text, "server_id=1 (restart)\n");
    assert_holds(text, "primary.password=********\n");
    assert_holds(text, "users[0].password=********\nusers[0].native_hash=********\n");
    assert_holds(text, "users[0].hosts=10.0.0.0/8, ::1/128\n");
    assert_holds(text, "gaps.expire_after=2h\n");
    assert_null(strstr(text, "HUSH"));
    buf_free(&shown);
    config_free(config);
}

static void a_reload_keeps_what_needs_a_restart(UNUSED void **state)
{
    struct config *running = load(MINIMAL "listen: [a:1, b:2, c:3]\nreport_address: a:1\n");
    struct config *fresh = load(HEAD "  password: new\n  start_from: LATEST\n  heartbeat: 5000ms\n"
                                     "report_address: a:1\n");
    struct buf report = {0};
    config_reconcile(fresh, running, &report);
    config_free(running);
    assert_string_equal(buf_text(&report), "listen " NEEDS_RESTART "\n"
                                           "primary.password has changed\n"
                                           "primary.start_from " NEEDS_RESTART "\n"
                                           "diff.password has changed\n");
    assert_int_equal(fresh->listen.count, 3);
    assert_string_equal(fresh->listen.items[2].host, "c");
    assert_string_equal(fresh->primary.start_from, "oldest");
    assert_string_equal(fresh->primary.password, "new");
    buf_free(&report);
    config_free(fresh);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_fill_a_minimal_file),
        cmocka_unit_test(paths_start_at_the_files_folder),
        cmocka_unit_test(tools_need_no_outside_secret),
        cmocka_unit_test(passwords_stay_as_written),
        cmocka_unit_test(no_error_shows_a_password),
        cmocka_unit_test(errors_name_line_cause_and_remedy),
        cmocka_unit_test(anchors_and_merges_work),
        cmocka_unit_test(size_depth_and_aliases_are_bounded),
        cmocka_unit_test(every_encoding_reads_the_same),
        cmocka_unit_test(damaged_files_are_refused_or_read_without_a_crash),
        cmocka_unit_test(units_are_read_and_shown),
        cmocka_unit_test(hashes_stand_for_a_password),
        cmocka_unit_test(host_ranges_end_at_their_last_bit),
        cmocka_unit_test(showing_masks_secrets),
        cmocka_unit_test(a_reload_keeps_what_needs_a_restart),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
