/* Parses each type of option from text, and formats it again. */
#include "config/option.h"

#include "binlog/gtid/gtid.h"
#include "common/clock.h"
#include "common/disk.h"
#include "common/mem.h"
#include "config/diff_options.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PASSWORD_MAX 1024
#define SESSION_TOKEN_MAX 16384

/* Numbers */

static bool parse_boolean(UNUSED const struct loader *loader,
                          UNUSED const struct option_def *option, const char *text, void *value,
                          struct error *err)
{
    return boolean_parse(text, value) || fail(err, "'%.60s' is neither true nor false", text);
}

static void show_boolean(UNUSED const struct option_def *option, const void *value, struct buf *out)
{
    buf_put_text(out, *(const bool *)value ? "true" : "false");
}

static bool parse_number(UNUSED const struct loader *loader, const struct option_def *option,
                         const char *text, void *value, struct error *err)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10), max = option->max ? option->max : UINT32_MAX;
    if (!isdigit((unsigned char)*text) || *end || number < option->min || number > max)
        return fail(err, "'%.60s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
                    option->min, max);
    *(uint32_t *)value = (uint32_t)number;
    return true;
}

static void show_number(UNUSED const struct option_def *option, const void *value, struct buf *out)
{
    buf_printf(out, "%" PRIu32, *(const uint32_t *)value);
}

static bool check_bounds(const struct option_def *option, uint64_t amount,
                         struct unit_text (*format)(uint64_t), struct error *err)
{
    if (amount < option->min)
        return fail(err, "%s is too little: the least is %s", format(amount).text,
                    format(option->min).text);
    if (option->max && amount > option->max)
        return fail(err, "%s is too much: the most is %s", format(amount).text,
                    format(option->max).text);
    return true;
}

static bool parse_duration(UNUSED const struct loader *loader, const struct option_def *option,
                           const char *text, void *value, struct error *err)
{
    uint64_t *ms = value;
    return duration_parse(text, ms, err) && check_bounds(option, *ms, duration_format, err);
}

static void show_duration(UNUSED const struct option_def *option, const void *value,
                          struct buf *out)
{
    buf_put_text(out, duration_format(*(const uint64_t *)value).text);
}

static bool parse_size(UNUSED const struct loader *loader, const struct option_def *option,
                       const char *text, void *value, struct error *err)
{
    uint64_t *bytes = value;
    return size_parse(text, bytes, err) && check_bounds(option, *bytes, size_format, err);
}

static void show_size(UNUSED const struct option_def *option, const void *value, struct buf *out)
{
    buf_put_text(out, size_format(*(const uint64_t *)value).text);
}

static bool parse_time_of_day(UNUSED const struct loader *loader,
                              UNUSED const struct option_def *option, const char *text, void *value,
                              struct error *err)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%H:%M", &parts);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &parts);
    if (!rest || *rest || parts.tm_sec > 59)
        return fail(err, "'%.60s' is no time of day: write one from 00:00 to 23:59, in UTC", text);
    *(uint64_t *)value = (uint64_t)((parts.tm_hour * 60 + parts.tm_min) * 60 + parts.tm_sec) * 1000;
    return true;
}

static void show_time_of_day(UNUSED const struct option_def *option, const void *value,
                             struct buf *out)
{
    struct utc_text time = utc_format((int64_t)(*(const uint64_t *)value / 1000));
    buf_put_text(out, strchr(time.text, ' ') + 1);
}

/* Words */

static bool parse_choice(UNUSED const struct loader *loader, const struct option_def *option,
                         const char *text, void *value, struct error *err)
{
    struct spelling spelling = {.word = text};
    for (unsigned i = 0; option->choices[i]; i++) {
        if (strcasecmp(text, option->choices[i]) == 0) {
            *(unsigned *)value = i;
            return true;
        }
        spelling_consider(&spelling, option->choices[i], option->choices[i]);
    }
    struct buf list = {0};
    for (size_t i = 0; option->choices[i]; i++)
        buf_printf(&list, "%s%s", i ? ", " : "", option->choices[i]);
    if (spelling.best)
        buf_printf(&list, "; did you mean '%s'?", spelling.best);
    error_set(err, 0, "'%.60s' is none of %s", text, buf_text(&list));
    buf_free(&list);
    return false;
}

static void show_choice(const struct option_def *option, const void *value, struct buf *out)
{
    buf_put_text(out, option->choices[*(const unsigned *)value]);
}

static bool parse_text(UNUSED const struct loader *loader, const struct option_def *option,
                       const char *text, void *value, struct error *err)
{
    if (!*text && option->min)
        return fail(err, "it is empty");
    if (option->max && strlen(text) > option->max)
        return fail(err, "it is longer than %" PRIu64 " bytes", option->max);
    *(char **)value = xstrdup(text);
    return true;
}

void show_text(UNUSED const struct option_def *option, const void *value, struct buf *out)
{
    const char *text = *(char *const *)value;
    buf_put_text(out, text ? text : "");
}

bool table_pattern_check(const char *text, struct error *err)
{
    const char *dot = strchr(text, '.');
    return (dot && dot != text && dot[1]) ||
           fail(err, "'%.60s' names no table: write db.table or db.*", text);
}

static bool parse_table(const struct loader *loader, const struct option_def *option,
                        const char *text, void *value, struct error *err)
{
    return table_pattern_check(text, err) && parse_text(loader, option, text, value, err);
}

static bool parse_diff_option(const struct loader *loader, const struct option_def *option,
                              const char *text, void *value, struct error *err)
{
    struct diff_options scratch = diff_options_default();
    bool is_valid = diff_options_apply(&scratch, text, err);
    diff_options_free(&scratch);
    return is_valid && parse_text(loader, option, text, value, err);
}

static bool parse_start(const struct loader *loader, const struct option_def *option,
                        const char *text, void *value, struct error *err)
{
    static const char *const words[] = {START_FROM_OLDEST, START_FROM_LATEST};
    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (strcasecmp(text, words[i]) == 0)
            return parse_text(loader, option, words[i], value, err);
    }
    if (!strchr(text, '-'))
        return fail(err, "'%.60s' is none of oldest, latest and a GTID position", text);
    struct gtid_set *set =
        gtid_set_parse(strchr(text, ':') ? FLAVOUR_MYSQL : FLAVOUR_MARIADB, text, err);
    bool is_valid = set != NULL;
    gtid_set_free(set);
    return is_valid && parse_text(loader, option, text, value, err);
}

/* Paths */

static bool parse_path(const struct loader *loader, UNUSED const struct option_def *option,
                       const char *text, void *value, struct error *err)
{
    if (!*text)
        return fail(err, "the path is empty");
    if (*text == '~' || *text == '$')
        return fail(err, "'~' and variables are not expanded: write the path out");
    *(char **)value = *text == '/' ? xstrdup(text) : xasprintf("%s/%s", loader->folder, text);
    return true;
}

static bool parse_file(const struct loader *loader, const struct option_def *option,
                       const char *text, void *value, struct error *err)
{
    if (!parse_path(loader, option, text, value, err))
        return false;
    const char *path = *(char **)value;
    if (loader->purpose == LOAD_WITHOUT_SECRETS)
        return true;
    return access(path, R_OK) == 0 ? loader_may_read(loader, path, err)
                                   : fail_errno(err, "cannot read %s", path);
}

/* Addresses */

static bool parse_address(UNUSED const struct loader *loader, const struct option_def *option,
                          const char *text, void *value, struct error *err)
{
    if (strchr(text, '@')) /* a URL, perhaps with a password in it */
        return fail(err, "write only host:port; the user and the password have their own keys");
    return address_parse(text, option->type == &type_address ? 0 : SERVER_PORT, value, err);
}

/* "all" is left as an address without a port: see targets_say_all. */
static bool parse_target(const struct loader *loader, const struct option_def *option,
                         const char *text, void *value, struct error *err)
{
    return strcasecmp(text, "all") == 0 || parse_address(loader, option, text, value, err);
}

static void show_address(UNUSED const struct option_def *option, const void *value, struct buf *out)
{
    const struct address *address = value;
    if (address->port)
        buf_put_text(out, address_format(address).text);
}

static void show_target(const struct option_def *option, const void *value, struct buf *out)
{
    if (((const struct address *)value)->port)
        show_address(option, value, out);
    else
        buf_put_text(out, "all");
}

static bool parse_host_range(UNUSED const struct loader *loader,
                             UNUSED const struct option_def *option, const char *text, void *value,
                             struct error *err)
{
    return host_range_parse(text, value, err);
}

static void show_host_range(UNUSED const struct option_def *option, const void *value,
                            struct buf *out)
{
    buf_put_text(out, host_range_format(value).text);
}

/* Secrets. No error quotes the text, which may be a password put under the wrong key. */

static bool parse_password(UNUSED const struct loader *loader, const struct option_def *option,
                           const char *text, void *value, struct error *err)
{
    if (!*text)
        return fail(err, "the password is empty");
    size_t most = strstr(option->key, "session_token") ? SESSION_TOKEN_MAX : PASSWORD_MAX;
    if (strlen(text) > most)
        return fail(err, "the password is longer than %zu bytes", most);
    *(char **)value = xstrdup(text);
    return true;
}

/* The one line of the file, without a byte order mark or the line's end. NULL if it has more. */
static const char *only_line(struct buf *content)
{
    const char *text = buf_text(content);
    size_t length = strcspn(text, "\r\n");
    if (length + strspn(text + length, "\r\n") != content->len)
        return NULL;
    content->data[length] = '\0';
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

static bool parse_password_file(const struct loader *loader, const struct option_def *option,
                                const char *text, void *value, struct error *err)
{
    if (loader->purpose == LOAD_WITHOUT_SECRETS)
        return parse_text(loader, option, "", value, err);
    char *path;
    if (!parse_path(loader, option, text, &path, err))
        return false;
    struct buf content = {0};
    bool ok = loader_may_read(loader, path, err) && disk_load(path, 32 * KIB, &content, err);
    if (ok) {
        const char *password = only_line(&content);
        ok = password ? parse_password(loader, option, password, value, err)
                      : fail(err, "the file must hold one line of UTF-8 text, the password");
    } else if (err->sys_errno && !strchr(text, '/')) {
        error_set(err, 0, "cannot read the file of that name in %s: %s", loader->folder,
                  strerror(err->sys_errno));
    }
    buf_free(&content);
    free(path);
    return ok;
}

static bool parse_password_env(const struct loader *loader, const struct option_def *option,
                               const char *text, void *value, struct error *err)
{
    if (loader->purpose == LOAD_WITHOUT_SECRETS)
        return parse_text(loader, option, "", value, err);
    const char *password = getenv(text);
    if (password)
        return parse_password(loader, option, password, value, err);
    if (*text == '$')
        return fail(err, "write the variable's name without the '$'");
    bool looks_like_name = !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")];
    return fail(err, "the environment variable %.60s is not set",
                looks_like_name ? text : "of that name");
}

static bool parse_hex(const char *text, size_t size, struct password_hash *hash)
{
    size_t parsed;
    hash->is_known = strspn(text, "0123456789abcdefABCDEF") == 2 * size && !text[2 * size] &&
                     OPENSSL_hexstr2buf_ex(hash->bytes, size, &parsed, text, '\0');
    return hash->is_known;
}

static bool parse_native_hash(UNUSED const struct loader *loader,
                              UNUSED const struct option_def *option, const char *text, void *value,
                              struct error *err)
{
    return parse_hex(text + (*text == '*'), SHA1_SIZE, value) ||
           fail(err, "write '*' and the 40 hex digits of SHA1(SHA1(password)), in quotes");
}

static bool parse_sha2_hash(UNUSED const struct loader *loader,
                            UNUSED const struct option_def *option, const char *text, void *value,
                            struct error *err)
{
    return parse_hex(text + (*text == '*'), SHA256_SIZE, value) ||
           fail(err, "write the 64 hex digits of SHA256(SHA256(password)); a server's salted "
                     "hash cannot be used");
}

static void show_hash(UNUSED const struct option_def *option, const void *value, struct buf *out)
{
    const struct password_hash *hash = value;
    for (size_t i = 0; hash->is_known && i < sizeof hash->bytes; i++)
        buf_printf(out, "%02X", hash->bytes[i]);
}

const struct option_type type_boolean = PLAIN("boolean", bool, parse_boolean, show_boolean);
const struct option_type type_number = PLAIN("number", uint32_t, parse_number, show_number);
const struct option_type type_duration = PLAIN("duration", uint64_t, parse_duration, show_duration);
const struct option_type type_size = PLAIN("size", uint64_t, parse_size, show_size);
const struct option_type type_time_of_day =
    PLAIN("time", uint64_t, parse_time_of_day, show_time_of_day);
const struct option_type type_choice = PLAIN("word", enum role, parse_choice, show_choice);
const struct option_type type_address =
    PLAIN("address", struct address, parse_address, show_address);
const struct option_type type_server = PLAIN("server", struct address, parse_address, show_address);
const struct option_type type_target = PLAIN("server", struct address, parse_target, show_target);
const struct option_type type_host_range =
    PLAIN("IP range", struct host_range, parse_host_range, show_host_range);
const struct option_type type_native_hash =
    PLAIN("hash", struct password_hash, parse_native_hash, show_hash);
const struct option_type type_sha2_hash =
    PLAIN("hash", struct password_hash, parse_sha2_hash, show_hash);
const struct option_type type_text = TEXT("text", parse_text);
const struct option_type type_table = TEXT("table", parse_table);
const struct option_type type_diff_option = TEXT("option", parse_diff_option);
const struct option_type type_start = TEXT("text", parse_start);
const struct option_type type_path = TEXT("path", parse_path);
const struct option_type type_file = TEXT("path", parse_file);
const struct option_type type_password = TEXT("text", parse_password);
const struct option_type type_password_file = TEXT("path", parse_password_file);
const struct option_type type_password_env = TEXT("text", parse_password_env);
