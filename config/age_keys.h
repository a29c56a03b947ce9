/* The X25519 keys of the age format, and the text in which age-keygen writes them. */
#pragma once

#include "common/error.h"

#include <stdint.h>

#define AGE_KEY_SIZE 32
/* Each recipient adds a stanza to every object, and each identity a try to every read. */
#define AGE_KEYS_MAX 64

struct age_recipient {
    uint8_t public_key[AGE_KEY_SIZE];
};

struct age_recipients {
    struct age_recipient *items;
    size_t count;
};

struct age_identity {
    uint8_t secret_key[AGE_KEY_SIZE];
    struct age_recipient recipient;
};

struct age_identities {
    struct age_identity *items;
    size_t count;
};

/* "age1...". No error quotes the text, which may be a secret key in the wrong place. */
MUST_CHECK bool age_recipient_parse(const char *text, struct age_recipient *recipient,
                                    struct error *err);
struct age_recipient_text {
    char text[64];
};
struct age_recipient_text age_recipient_format(const struct age_recipient *recipient);

/* Reads an identity file: lines of "AGE-SECRET-KEY-1...", comments and empty lines. */
MUST_CHECK bool age_identities_parse(const void *bytes, size_t size,
                                     struct age_identities *identities, struct error *err);
/* Wipes the keys too. */
void age_identities_free(struct age_identities *identities);

/* Makes a new key pair. */
void age_identity_generate(struct age_identity *identity);
/* The X25519 shared secret. False if the public key is a point of low order. */
MUST_CHECK bool age_shared_secret(const struct age_identity *ours,
                                  const struct age_recipient *theirs, uint8_t shared[AGE_KEY_SIZE]);
