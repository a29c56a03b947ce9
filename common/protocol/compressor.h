/* zlib and zstd behind one interface, for the frames of the compressed protocol. No I/O. */
#pragma once

#include "common/compiler.h"
#include "common/reader.h"

enum compression_method { COMPRESS_NONE, COMPRESS_ZLIB, COMPRESS_ZSTD };

/* For each method, as the config file names it; then NULL. */
extern const char *const compression_names[];

/* The method's flag in a login, or 0. */
uint32_t compression_capability(enum compression_method method);
/* The method that a client's flags ask for. Of two, MySQL and its clients take zlib. */
enum compression_method compression_asked_by(uint32_t capabilities);
/* `wanted` if a server with these flags offers it, or else what it does offer. */
enum compression_method compression_choose(enum compression_method wanted, uint32_t capabilities);

/* It is large and keeps nothing from one call to the next, so all connections share one. */
struct compressor;
MUST_CHECK struct compressor *compressor_new(void);
void compressor_free(struct compressor *compressor); /* NULL is fine */
/* `to` has room for `size` bytes. Returns how many it has used, or 0 if they were too few. */
size_t compressor_run(struct compressor *compressor, enum compression_method method,
                      const uint8_t *bytes, size_t size, uint8_t *to);

/* It takes one body after another, each in pieces of any size. */
struct decompressor;
MUST_CHECK struct decompressor *decompressor_new(enum compression_method method);
void decompressor_free(struct decompressor *decompressor); /* NULL is fine */
/* How many bytes it holds. NULL is fine. */
size_t decompressor_memory(const struct decompressor *decompressor);

enum decompress_status { DECOMPRESS_MORE, DECOMPRESS_END, DECOMPRESS_DAMAGED };
/* Goes on until `input` is empty, `room` is full or the body ends. Sets *made to what it wrote. */
MUST_CHECK enum decompress_status decompressor_run(struct decompressor *decompressor,
                                                   struct reader *input, uint8_t *to, size_t room,
                                                   size_t *made);
