#include "proxy/upstream/proof.h"

#include "common/disk.h"
#include "common/mem.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#define READ_SIZE (256 * KIB)
#define FORMAT_CREATED_SIZE 4

struct proof {
    struct binlog_file *file;
    uint32_t start;
    uint64_t from, to; /* the compared range */
    done_fn *done;     /* NULL once the owner has gone */
    void *arg;
    bool is_on_lane;

    /* The worker's while it runs. A CRC would not do: over events that end in theirs it is fixed.
     */
    uint8_t *format;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    EVP_MD_CTX *hash;
    bool is_read;
    struct error err;

    bool has_name, has_format;
};

static bool read_exactly(struct proof *proof, void *bytes, size_t size, uint64_t offset)
{
    const struct binlog_file *file = proof->file;
    size_t got;
    return disk_read(file->fd, file->path, bytes, size, offset, &got, &proof->err) &&
           (got == size || fail(&proof->err, "%s has been cut short", file->path));
}

static void read_stored(void *arg)
{
    struct proof *proof = arg;
    uint8_t *block = xmalloc(READ_SIZE);
    proof->is_read =
        read_exactly(proof, proof->format, proof->file->header.format_size, BINLOG_MAGIC_SIZE);
    EVP_DigestInit_ex(proof->hash, EVP_sha256(), NULL);
    for (uint64_t at = proof->from; proof->is_read && at < proof->to; at += READ_SIZE) {
        size_t size = MIN(READ_SIZE, proof->to - at);
        proof->is_read = read_exactly(proof, block, size, at);
        EVP_DigestUpdate(proof->hash, block, size);
    }
    EVP_DigestFinal_ex(proof->hash, proof->digest, NULL);
    EVP_DigestInit_ex(proof->hash, EVP_sha256(), NULL);
    free(block);
}

static void on_read(void *arg)
{
    struct proof *proof = arg;
    proof->is_on_lane = false;
    if (proof->done)
        proof->done(proof->arg, proof->is_read ? NULL : &proof->err);
    else
        proof_free(proof);
}

struct proof *proof_prepare(struct store *store, struct lane *lane, done_fn *done, void *arg,
                            struct error *err)
{
    struct binlog_file *file = store_newest_file(store);
    if (!binlog_file_hold(file, err))
        return NULL;
    /* With no transaction yet, or one beyond what a request can name, the whole file is compared.
     */
    uint64_t last = store_last_txn_start(store);
    bool is_whole = last <= file->header.end || last >= file->size || last > UINT32_MAX;

    struct proof *proof = xmalloc(sizeof *proof);
    *proof = (struct proof){
        .file = file,
        .start = is_whole ? BINLOG_MAGIC_SIZE : (uint32_t)last,
        .from = is_whole ? BINLOG_MAGIC_SIZE + (uint64_t)file->header.format_size : last,
        .to = file->size,
        .done = done,
        .arg = arg,
        .is_on_lane = true,
        .format = xmalloc(file->header.format_size),
        .hash = must_exist(EVP_MD_CTX_new()),
    };
    lane_submit(lane, read_stored, on_read, proof);
    return proof;
}

void proof_free(struct proof *proof)
{
    if (!proof)
        return;
    proof->done = NULL;
    if (proof->is_on_lane)
        return;
    binlog_file_release(proof->file);
    EVP_MD_CTX_free(proof->hash);
    free(proof->format);
    free(proof);
}

uint32_t proof_start(const struct proof *proof)
{
    return proof->start;
}

static bool is_same_between(const uint8_t *a, const uint8_t *b, size_t from, size_t to)
{
    return memcmp(a + from, b + from, to - from) == 0;
}

/* A server changes log_pos, the flags, `created` and so the checksum as it sends this event. */
static bool is_same_format(const struct proof *proof, const struct piece *piece)
{
    const uint8_t *ours = proof->format, *theirs = piece->bytes;
    return piece->size == proof->file->header.format_size &&
           is_same_between(ours, theirs, 0, EVENT_LOG_POS_AT) &&
           is_same_between(ours, theirs, EVENT_HEADER_SIZE, FORMAT_CREATED_AT) &&
           is_same_between(ours, theirs, FORMAT_CREATED_AT + FORMAT_CREATED_SIZE,
                           piece->size - EVENT_CHECKSUM_SIZE);
}

void proof_explain_shortfall(const struct proof *proof, struct error *err)
{
    error_set(err, 0, "its %s lacks the events that the relay holds from %" PRIu64 " to %" PRIu64,
              proof->file->name, proof->from, proof->to);
}

static enum proof_status compare_run(struct proof *proof, struct piece *run, struct error *err)
{
    size_t size = MIN(run->size, proof->to - run->offset);
    EVP_DigestUpdate(proof->hash, run->bytes, size);
    run->bytes += size;
    run->size -= size;
    run->offset += size;
    if (run->offset < proof->to)
        return PROOF_PENDING;

    uint8_t digest[SHA256_DIGEST_LENGTH];
    EVP_DigestFinal_ex(proof->hash, digest, NULL);
    if (memcmp(digest, proof->digest, sizeof digest) == 0)
        return PROOF_HOLDS;
    error_set(err, 0, "its %s has other events than the relay holds from %" PRIu64 " to %" PRIu64,
              proof->file->name, proof->from, proof->to);
    return PROOF_FAILS;
}

enum proof_status proof_take(struct proof *proof, struct piece *piece, struct error *err)
{
    if (piece->kind == PIECE_FILE && !proof->has_name && piece->offset == proof->start &&
        strcmp(piece->name, proof->file->name) == 0) {
        proof->has_name = true;
        return PROOF_PENDING;
    }
    if (piece->kind == PIECE_FORMAT && proof->has_name) {
        proof->has_format = is_same_format(proof, piece);
        if (proof->has_format)
            return PROOF_PENDING;
        error_set(err, 0, "its %s is another file than the relay's of that name",
                  proof->file->name);
        return PROOF_FAILS;
    }
    if (piece->kind == PIECE_EVENTS && proof->has_format)
        return compare_run(proof, piece, err);
    proof_explain_shortfall(proof, err);
    return PROOF_FAILS;
}
