#include "proxy/wire/tls.h"

#include "common/disk.h"
#include "common/mem.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

/* The certificate and its key share a file, so that a crash cannot leave one without the other. */
#define SELF_SIGNED_FILE "self-signed.pem"
#define SELF_SIGNED_NAME "binrelay self-signed"
#define SELF_SIGNED_DAYS (20 * 365)

/* Every byte of a dump passes through the cipher, and AES-128-GCM is the cheapest strong one. */
#define TLS13_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define TLS12_CIPHERS "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20"

/* The first of OpenSSL's queued errors is the cause, and the rest are its consequences. */
static const char *take_reason(void)
{
    unsigned long first = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    ERR_clear_error();
    return reason ? reason : "no reason given";
}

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
              fail(err, "cannot make a certificate: %s", take_reason());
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
    if (!SSL_CTX_use_certificate_chain_file(context, cert))
        return fail(err, "cannot read a PEM certificate from %s: %s", cert, take_reason());
    if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return fail(err, "%s must hold the PEM key of %s, without a passphrase: %s", key, cert,
                    take_reason());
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
    if (!SSL_CTX_load_verify_file(context, tls->ca))
        return fail(err, "cannot read PEM certificates from %s: %s", tls->ca, take_reason());
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(tls->ca));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (!tls->required)
        log_warning("tls.ca is set but tls.required is not, so a client that does not use TLS "
                    "gets in without a certificate");
    return true;
}

static bool set_policy(SSL_CTX *context, struct error *err)
{
    /* Connections last long, so resuming them would cost memory and save nothing. */
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    /* Given no passphrase at all, OpenSSL would stop the loop and ask the terminal for one. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    return (SSL_CTX_set_num_tickets(context, 0) &&
            SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
            SSL_CTX_set_ciphersuites(context, TLS13_CIPHERS) &&
            SSL_CTX_set_cipher_list(context, TLS12_CIPHERS)) ||
           fail(err, "OpenSSL refuses the ciphers: %s", take_reason());
}

static SSL_CTX *load_context(const struct config *config, bool may_self_sign, struct error *err)
{
    const struct server_tls_config *tls = &config->tls;
    ERR_clear_error();
    SSL_CTX *context = must_exist(SSL_CTX_new(TLS_server_method()));
    if (set_policy(context, err) &&
        (tls->cert ? use_certificate(context, tls->cert, tls->key, err)
                   : !may_self_sign || use_self_signed(context, config->data_dir, err)) &&
        (!tls->ca || verify_clients(context, tls, err)))
        return context;
    SSL_CTX_free(context);
    error_wrap(err, "cannot set up TLS");
    return NULL;
}

SSL_CTX *tls_context_new(const struct config *config, struct error *err)
{
    return load_context(config, true, err);
}

bool tls_check_files(const struct config *config, struct error *err)
{
    SSL_CTX *context = load_context(config, false, err);
    bool ok = context != NULL;
    SSL_CTX_free(context);
    return ok;
}
