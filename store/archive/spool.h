/*
 * The compressed frames of a file's pieces, kept until the file is stored whole. Compression is
 * most of what archiving costs, and this way it is done once. It is only a cache: a frame that is
 * not there, or not right, is compressed again.
 */
#pragma once

#include "store/archive/codec/packed.h"

struct spool;

/* It does not block: the spool's unnamed file in `folder` is created with the first frame. */
MUST_CHECK struct spool *spool_new(const char *folder);
/* Any thread may call these two, also with NULL. The last release blocks to close the file. */
struct spool *spool_share(struct spool *spool);
void spool_release(struct spool *spool);

/* For the packer of a piece, and for that of the whole file. They may run at once. */
struct frame_cache spool_filler(struct spool *spool);
struct frame_cache spool_source(struct spool *spool);
