/* Makes the OpenSSL context of the relay's ports, and a self-signed certificate if it has none. */
#include "proxy/wire/transport/tls.h"

#include "common/client/sql_tls.h"
#include "common/disk.h"
#include "common/mem.h"
#include "common/protocol/tls_context.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <unistd.h>

/* The certificate and its key share a file, so that a crash cannot leave one without the other. */
#define SELF_SIGNED_FILE "self-signed.pem"
#define SELF_SIGNED_NAME "binrelay self-signed"
#define SELF_SIGNED_DAYS (20 * 365)

#define TLS12_CIPHERS "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20"

static bool self_sign(X509 *certificate, EVP_PKEY *key)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set_int64(X509_get_serialNumber(certificate), time(NULL)) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), SELF_SIGNED_DAYS, 0, NULL) &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)SELF_SIGNED_NAME,
                                      -1, -1, 0) &&
           X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
           X509_sign(certificate, key, EVP_sha256());
}

static bool make_self_signed(const char *path, struct error *err)
{
    /* P-256 signs a handshake many times faster than RSA, and every client knows it. */
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = must_exist(X509_new());
    BIO *pem = must_exist(BIO_new(BIO_s_mem()));
    bool ok = (key && self_sign(certificate, key) && PEM_write_bio_X509(pem, certificate) &&
               PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)) ||
              fail(err, "cannot make a certificate: %s", tls_take_reason());
    char *text;
    long size = BIO_get_mem_data(pem, &text);
    ok = ok && disk_replace(path, text, (size_t)size, err);
    if (ok)
        log_info("made a self-signed certificate in %s", path);
    BIO_free(pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return ok;
}

static bool use_certificate(SSL_CTX *context, const char *cert, const char *key, struct error *err)
{
    if (!tls_context_use_certificate(context, cert, key, err))
        return false;
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0)
        log_warning("the certificate %s has expired: clients that verify it will refuse it", cert);
    return true;
}

static bool use_self_signed(SSL_CTX *context, const char *data_dir, struct error *err)
{
    char *folder = xasprintf("%s/state", data_dir);
    char *path = xasprintf("%s/" SELF_SIGNED_FILE, folder);
    bool exists = access(path, F_OK) == 0 || errno != ENOENT;
    bool ok = exists || (disk_make_folder(folder, err) && make_self_signed(path, err));
    if (ok && !use_certificate(context, path, path, err))
        ok = fail_wrap(err, "delete the self-signed certificate to have a new one made");
    free(path);
    free(folder);
    return ok;
}

/* A client without a certificate passes the handshake, so that the login can tell it why not. */
static bool verify_clients(SSL_CTX *context, const struct server_tls_config *tls, struct error *err)
{
    if (!tls_context_trust(context, tls->ca, err))
        return false;
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(tls->ca));
    if (!tls->required)
        log_warning("tls.ca is set but tls.required is not, so a client that does not use TLS "
                    "gets in without a certificate");
    return true;
}

static bool choose_ciphers(SSL_CTX *context, struct error *err)
{
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    return SSL_CTX_set_cipher_list(context, TLS12_CIPHERS) ||
           fail(err, "OpenSSL refuses the ciphers: %s", tls_take_reason());
}

static SSL_CTX *load_context(const struct config *config, bool may_self_sign, struct error *err)
{
    const struct server_tls_config *tls = &config->tls;
    SSL_CTX *context = tls_context_new(TLS_server_method(), err);
    if (context && choose_ciphers(context, err) &&
        (tls->cert ? use_certificate(context, tls->cert, tls->key, err)
                   : !may_self_sign || use_self_signed(context, config->data_dir, err)) &&
        (!tls->ca || verify_clients(context, tls, err)))
        return context;
    SSL_CTX_free(context);
    error_wrap(err, "cannot set up TLS");
    return NULL;
}

SSL_CTX *tls_server_context_new(const struct config *config, struct error *err)
{
    return load_context(config, true, err);
}

bool tls_check_files(const struct config *config, struct error *err)
{
    SSL_CTX *context = load_context(config, false, err);
    bool ok = context != NULL;
    SSL_CTX_free(context);
    return ok &&
           (sql_tls_check_files(&config->primary.tls, err) || fail_wrap(err, "primary.tls")) &&
           (!config->peers.addresses.count || sql_tls_check_files(&config->peers.tls, err) ||
            fail_wrap(err, "peers.tls")) &&
           (sql_tls_check_files(&config->diff.tls, err) || fail_wrap(err, "diff.tls"));
}
