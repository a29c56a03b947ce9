/* Parses the values of the archive's keys, and checks the rules between them. */
#include "config/option.h"

#include "common/disk.h"
#include "common/mem.h"

#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
/* S3 takes keys of 1,024 bytes, and the archive's own part of one needs some of them. */
#define PREFIX_MAX 512
#define BUCKET_MAX 255
#define IDENTITY_FILE_MAX (64 * KIB)

/* Returns what follows the scheme, or NULL. */
static const char *after_scheme(const char *text, const char *scheme)
{
    return strncasecmp(text, scheme, strlen(scheme)) == 0 ? text + strlen(scheme) : NULL;
}

static char *join_url(const char *scheme, const char *rest)
{
    size_t length = strlen(rest);
    while (length && rest[length - 1] == '/')
        length--;
    return xasprintf("%s%.*s", scheme, (int)length, rest);
}

/* No error about a URL quotes it, since it may have a secret in front of an '@'. */
static bool check_bucket_and_prefix(const char *text, struct error *err)
{
    size_t length = strspn(text, LETTERS DIGITS ".-_");
    const char *prefix = text + length;
    if (*prefix == ':' || *prefix == '@')
        return fail(err, "write only s3://bucket/prefix; the endpoint and the credentials have "
                         "their own keys");
    if (length < 3 || length > BUCKET_MAX || (*prefix && *prefix != '/'))
        return fail(err, "a bucket's name has at least 3 letters, digits, dots and hyphens");
    if (strlen(prefix) > PREFIX_MAX)
        return fail(err, "the prefix is longer than %d bytes", PREFIX_MAX);
    if (strpbrk(prefix, "?#\\"))
        return fail(err,
                    "the prefix may hold no '?', '#' or backslash; options have their own keys");
    for (const char *at = prefix; *at; at = strchrnul(at + 1, '/')) {
        if (strspn(at + 1, ".") == strcspn(at + 1, "/"))
            return fail(err, "a part of the prefix is empty or has only dots");
    }
    return true;
}

static bool parse_url(UNUSED const struct loader *loader, UNUSED const struct option_def *option,
                      const char *text, void *value, struct error *err)
{
    char **url = value;
    const char *path = after_scheme(text, ARCHIVE_FILE_SCHEME);
    const char *bucket = after_scheme(text, ARCHIVE_S3_SCHEME);
    if (bucket) {
        *url = join_url(ARCHIVE_S3_SCHEME, bucket);
        return check_bucket_and_prefix(*url + strlen(ARCHIVE_S3_SCHEME), err);
    }
    if (!path)
        return fail(err, "write s3://bucket/prefix or file:///folder%s",
                    after_scheme(text, "http") ? "; a server's address is archive.endpoint" : "");
    if (*path != '/' || !path[strspn(path, "/")])
        return fail(err, "write a folder's absolute path, as in file:///mnt/archive");
    *url = join_url(ARCHIVE_FILE_SCHEME, path);
    return true;
}

static bool parse_endpoint(UNUSED const struct loader *loader,
                           UNUSED const struct option_def *option, const char *text, void *value,
                           struct error *err)
{
    const char *scheme = after_scheme(text, "http://") ? "http://" : "https://";
    const char *rest = after_scheme(text, scheme);
    if (!rest)
        return fail(err, "write https://host or http://host, with a port if it needs one");
    char *url = *(char **)value = join_url(scheme, rest);
    const char *host = url + strlen(scheme);
    if (host[strspn(host, LETTERS DIGITS ".-_:[]")])
        return fail(err, "write only the scheme, the host and the port; the bucket and the "
                         "credentials have their own keys");
    struct address address;
    return address_parse(host, 443, &address, err);
}

static bool parse_region(UNUSED const struct loader *loader, UNUSED const struct option_def *option,
                         const char *text, void *value, struct error *err)
{
    if (!archive_region_is_valid(text))
        return fail(err, "'%.60s' is no region: write one such as eu-west-1", text);
    *(char **)value = xstrdup(text);
    return true;
}

bool archive_region_is_valid(const char *text)
{
    size_t length = strspn(text, LETTERS DIGITS "-_");
    return length > 0 && length < 64 && !text[length];
}

static bool parse_recipient(UNUSED const struct loader *loader,
                            UNUSED const struct option_def *option, const char *text, void *value,
                            struct error *err)
{
    return age_recipient_parse(text, value, err);
}

static void show_recipient(UNUSED const struct option_def *option, const void *value,
                           struct buf *out)
{
    buf_put_text(out, age_recipient_format(value).text);
}

static bool keep_identity(const void *bytes, size_t size, void *value, struct error *err)
{
    struct age_identities identities;
    if (!age_identities_parse(bytes, size, &identities, err))
        return false;
    age_identities_free(&identities);
    *(char **)value = xstrndup(bytes, size);
    return true;
}

static bool parse_identity_file(const struct loader *loader, const struct option_def *option,
                                const char *text, void *value, struct error *err)
{
    if (strcasestr(text, "AGE-SECRET-KEY-"))
        return fail(err, "that is the key itself: put it in a file, and name that file");
    if (loader->purpose == LOAD_WITHOUT_SECRETS)
        return type_text.parse(loader, option, "", value, err);
    char *path;
    if (!type_path.parse(loader, option, text, &path, err))
        return false;
    struct buf content = {0};
    bool ok = loader_may_read(loader, path, err) &&
              disk_load(path, IDENTITY_FILE_MAX, &content, err) &&
              (keep_identity(content.data, content.len, value, err) || fail_wrap(err, "%s", path));
    buf_free(&content);
    free(path);
    return ok;
}

static bool parse_identity_env(const struct loader *loader, const struct option_def *option,
                               const char *text, void *value, struct error *err)
{
    const char *content = getenv(text);
    if (content && loader->purpose != LOAD_WITHOUT_SECRETS)
        return keep_identity(content, strlen(content), value, err);
    return type_password_env.parse(loader, option, text, value, err);
}

const struct option_type type_archive_url = TEXT("URL", parse_url);
const struct option_type type_endpoint = TEXT("URL", parse_endpoint);
const struct option_type type_region = TEXT("text", parse_region);
const struct option_type type_identity_file = TEXT("path", parse_identity_file);
const struct option_type type_identity_env = TEXT("text", parse_identity_env);
const struct option_type type_recipient =
    PLAIN("public key", struct age_recipient, parse_recipient, show_recipient);

/* Rules */

static bool check_no_other_key(const struct record_reader *reader, struct error *err)
{
    for (size_t i = 0; i < reader->type->field_count; i++) {
        const char *key = reader->type->fields[i].key;
        if (reader->lines[i] && after_scheme(key, "archive."))
            return fail_key(reader, key, err, "%s needs archive.url too", key);
    }
    return true;
}

static bool check_folder(const struct record_reader *reader, const char *folder, struct error *err)
{
    static const char *const bucket_keys[] = {"archive.endpoint", "archive.region", "archive.ca",
                                              "archive.access_key_id",
                                              "archive.credentials_command"};
    for (size_t i = 0; i < ARRAY_LEN(bucket_keys); i++) {
        if (line_of_key(reader, bucket_keys[i]))
            return fail_key(reader, bucket_keys[i], err,
                            "%s is only for an archive.url that begins with s3://", bucket_keys[i]);
    }
    char *data_dir = join_url("", ((const struct config *)reader->record)->data_dir);
    size_t length = strlen(data_dir);
    bool is_inside =
        strncmp(folder, data_dir, length) == 0 && (!folder[length] || folder[length] == '/');
    free(data_dir);
    return !is_inside ||
           fail_key(
               reader, "archive.url", err,
               "archive.url is inside data_dir, and would be lost with it: choose another folder");
}

static bool check_only_reads(const struct record_reader *reader,
                             const struct archive_config *archive, struct error *err)
{
    static const char *const primary_keys[] = {"peers.addresses", "failover.user"};
    for (size_t i = 0; i < ARRAY_LEN(primary_keys); i++) {
        if (line_of_key(reader, primary_keys[i]))
            return fail_key(
                reader, primary_keys[i], err,
                "%s is for a relay that follows a primary, and archive.read_only is set",
                primary_keys[i]);
    }
    return !archive->max_age_ms ||
           fail_key(reader, "archive.max_age", err,
                    "archive.max_age deletes, which archive.read_only forbids: keep one");
}

static bool check_credentials(const struct record_reader *reader,
                              const struct archive_config *archive, struct error *err)
{
    if (archive->credentials_command && archive->access_key_id)
        return fail_key(reader, "archive.credentials_command", err,
                        "give either archive.credentials_command or archive.access_key_id");
    if (archive->session_token && !archive->access_key_id)
        return fail_key(reader, "archive.session_token", err,
                        "archive.session_token needs archive.access_key_id too");
    return check_pair(reader, "archive.access_key_id", "archive.secret_access_key", err);
}

static bool holds_a_recipients_key(const struct archive_config *archive)
{
    for (size_t i = 0; i < archive->identities.count; i++) {
        for (size_t k = 0; k < archive->recipients.count; k++) {
            if (memcmp(&archive->identities.items[i].recipient, &archive->recipients.items[k],
                       sizeof(struct age_recipient)) == 0)
                return true;
        }
    }
    return false;
}

static bool check_keys(const struct record_reader *reader, struct archive_config *archive,
                       struct error *err)
{
    const char *key = "archive.recipients", *identity = archive->identity;
    if (identity && *identity &&
        !age_identities_parse(identity, strlen(identity), &archive->identities, err))
        return false;
    if (archive->recipients.count > AGE_KEYS_MAX)
        return fail_key(reader, key, err, "%s has more than %d keys", key, AGE_KEYS_MAX);
    if (archive->read_only)
        return true;
    if (!archive->recipients.count)
        return !identity || fail_key(reader, "archive.identity_file", err,
                                     "archive.identity_file needs %s too, or nothing would be "
                                     "encrypted: `age-keygen -y` prints the public key",
                                     key);
    if (!identity)
        return fail_key(reader, key, err,
                        "%s needs archive.identity_file too, since the relay reads what it writes",
                        key);
    return !*identity || holds_a_recipients_key(archive) ||
           fail_key(reader, key, err,
                    "the relay could not read what it writes: add its public key, %s, to %s",
                    age_recipient_format(&archive->identities.items[0].recipient).text, key);
}

bool finish_archive(const struct record_reader *reader, struct error *err)
{
    struct archive_config *archive = &((struct config *)reader->record)->archive;
    if (!archive->url)
        return check_no_other_key(reader, err);
    const char *folder = after_scheme(archive->url, ARCHIVE_FILE_SCHEME);
    return (!archive->read_only || check_only_reads(reader, archive, err)) &&
           (!folder || check_folder(reader, folder, err)) &&
           check_credentials(reader, archive, err) && check_keys(reader, archive, err);
}
