/*
 * Makes the OpenSSL contexts for links to servers, and checks a server's certificate.
 *
 * Reading a bundle of authorities takes thirty times as long as a handshake, so contexts are kept.
 * A context is found by the names and versions of its files: a reload that names other files and a
 * renewal in place both lead the next login to a new one.
 */
#include "common/client/sql_tls.h"

#include "common/buf.h"
#include "common/mem.h"
#include "common/protocol/tls_context.h"

#include <arpa/inet.h>
#include <errmsg.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

/* One each for primary.tls, diff.tls and peers.tls, and one more. */
#define KEPT_MAX 4

/* The lock is also held while a context is made, so that logins at the same time make just one. */
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;
static struct kept_context {
    char *files; /* from describe_files */
    SSL_CTX *context;
} kept[KEPT_MAX]; /* the most recently used comes first */

static bool verifies(const struct tls_options *options)
{
    return options->mode >= TLS_MODE_VERIFY_CA;
}

/* Returns the file's type, or 0 if it is absent. Any write to the file changes the description. */
static mode_t describe_path(struct buf *out, const char *role, const char *path)
{
    struct stat status = {0};
    bool exists = stat(path, &status) == 0;
    buf_printf(out, "%s %s %jx:%jx %jd %jd.%ld\n", role, path, (uintmax_t)status.st_dev,
               (uintmax_t)status.st_ino, (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
               status.st_ctim.tv_nsec);
    return exists ? status.st_mode : 0;
}

/* Opening a pipe could block for ever, with the lock held. */
static bool describe_file(struct buf *out, const char *role, const char *path, struct error *err)
{
    mode_t type = describe_path(out, role, path);
    if (!type)
        return fail_errno(err, "cannot read %s", path);
    return S_ISREG(type) || fail(err, "%s is not a regular file", path);
}

static const char *getenv_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value ? value : fallback;
}

static void describe_system_authorities(struct buf *out)
{
    describe_path(out, "bundle",
                  getenv_or(X509_get_default_cert_file_env(), X509_get_default_cert_file()));
    describe_path(out, "folder",
                  getenv_or(X509_get_default_cert_dir_env(), X509_get_default_cert_dir()));
}

static bool describe_files(struct buf *out, const struct tls_options *options, struct error *err)
{
    if (options->mode == TLS_MODE_VERIFY_CA && !options->ca)
        return fail(err, "the TLS mode verify_ca needs a CA file");
    if (verifies(options) && !options->ca)
        describe_system_authorities(out);
    else if (verifies(options) && !describe_file(out, "ca", options->ca, err))
        return false;
    return !options->cert || (describe_file(out, "cert", options->cert, err) &&
                              describe_file(out, "key", options->key, err));
}

static bool trust_system_authorities(SSL_CTX *context, struct error *err)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return SSL_CTX_set_default_verify_paths(context) ||
           fail(err, "cannot read the system's authorities: %s", tls_take_reason());
}

/* The authorities come last, so that retries with a bad key do not read them again and again. */
static bool load_files(SSL_CTX *context, const struct tls_options *options, struct error *err)
{
    if (options->cert && !tls_context_use_certificate(context, options->cert, options->key, err))
        return false;
    if (!verifies(options))
        return true;
    return options->ca ? tls_context_trust(context, options->ca, err)
                       : trust_system_authorities(context, err);
}

static SSL_CTX *find_or_make_context(const char *files, const struct tls_options *options,
                                     struct error *err)
{
    size_t at = 0;
    while (at < KEPT_MAX && !(kept[at].files && strcmp(kept[at].files, files) == 0))
        at++;
    if (at == KEPT_MAX) {
        SSL_CTX *context = tls_context_new(TLS_client_method(), err);
        if (!context || !load_files(context, options, err)) {
            SSL_CTX_free(context);
            return NULL;
        }
        at--;
        free(kept[at].files);
        SSL_CTX_free(kept[at].context); /* each connection has a reference of its own */
        kept[at] = (struct kept_context){xstrdup(files), context};
    }
    struct kept_context found = kept[at];
    memmove(kept + 1, kept, at * sizeof *kept);
    kept[0] = found;
    return found.context;
}

SSL *sql_tls_new(const struct tls_options *options, struct error *err)
{
    struct buf files = {0};
    SSL *tls = NULL;
    if (describe_files(&files, options, err)) {
        pthread_mutex_lock(&kept_lock);
        SSL_CTX *context = find_or_make_context(buf_text(&files), options, err);
        tls = context ? must_exist(SSL_new(context)) : NULL;
        pthread_mutex_unlock(&kept_lock);
    }
    buf_free(&files);
    if (!tls)
        err->code = CR_SSL_CONNECTION_ERROR;
    return tls;
}

bool sql_tls_check_files(const struct tls_options *options, struct error *err)
{
    if (options->mode == TLS_MODE_DISABLED)
        return true;
    SSL *tls = sql_tls_new(options, err);
    bool ok = tls != NULL;
    SSL_free(tls);
    return ok;
}

static bool is_ip_address(const char *host)
{
    struct in_addr ignored;
    return strchr(host, ':') || inet_aton(host, &ignored);
}

static bool explain_handshake(SSL *tls, enum tls_mode mode, int cause, struct error *err)
{
    long verdict = SSL_get_verify_result(tls);
    const char *reason = tls_take_reason();
    if (mode >= TLS_MODE_VERIFY_CA && verdict != X509_V_OK)
        return fail_code(err, CR_SSL_CONNECTION_ERROR,
                         "the server's certificate is not trusted: %s",
                         X509_verify_cert_error_string(verdict));
    if (cause != SSL_ERROR_SSL)
        reason = "the server closed the connection";
    return fail_code(err, CR_SSL_CONNECTION_ERROR,
                     "the TLS handshake, which needs TLS 1.2 or later, failed: %s", reason);
}

/* The first check also takes an address in the common name, as MariaDB's own clients do. */
static bool check_identity(X509 *certificate, const char *host, struct error *err)
{
    return X509_check_host(certificate, host, 0, 0, NULL) == 1 ||
           X509_check_ip_asc(certificate, host, 0) == 1 ||
           fail_code(err, CR_SSL_CONNECTION_ERROR,
                     "the server's certificate is not for '%s'; use a name that it lists, or the "
                     "TLS mode verify_ca",
                     host);
}

bool sql_tls_connect(SSL *tls, int fd, enum tls_mode mode, const char *host, struct error *err)
{
    ERR_clear_error();
    if (!SSL_set_fd(tls, fd) || (!is_ip_address(host) && !SSL_set_tlsext_host_name(tls, host)))
        return fail_code(err, CR_SSL_CONNECTION_ERROR, "cannot start TLS: %s", tls_take_reason());
    for (int result; (result = SSL_connect(tls)) != 1;) {
        int cause = SSL_get_error(tls, result);
        if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE)
            return explain_handshake(tls, mode, cause, err);
        poll(&(struct pollfd){fd, cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, 0}, 1, -1);
    }
    if (mode < TLS_MODE_VERIFY_CA)
        return true;
    /* OpenSSL has nothing to verify if its configuration allows an anonymous cipher. */
    X509 *certificate = SSL_get0_peer_certificate(tls);
    if (!certificate)
        return fail_code(err, CR_SSL_CONNECTION_ERROR, "the server showed no certificate");
    return mode == TLS_MODE_VERIFY_CA || check_identity(certificate, host, err);
}
