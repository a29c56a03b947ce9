/*
 * What the files of the archive's writer share.
 *
 *   writer.c            what runs next, FLUSH ARCHIVE, and the status
 *   writer_claim.c      loading the archive, and whether this relay may write to it
 *   writer_manifest.c   committing changes to the manifest, and deleting what it no longer names
 *   writer_pieces.c     the open file, piece by piece
 *   writer_whole.c      finished files
 *
 * The archive is always a run of whole files, and then files in pieces, with no gap. So it restores
 * whenever the writer stops:
 *
 *   1. A file is announced in the manifest before its first piece, once all before it is archived.
 *   2. A whole file is stored before the manifest names it.
 *   3. An object is deleted only after the manifest has called it trash.
 *
 * A change to the manifest is first *staged*, in memory, and later *committed* with others.
 */
#pragma once

#include "store/archive/archive_private.h"
#include "store/archive/rebuild.h"
#include "store/archive/upload.h"

enum writer_state {
    WRITER_LOADING,
    WRITER_STANDBY,  /* another relay wrote last, and this one has had nothing to add yet */
    WRITER_WATCHING, /* it has, and waits to see whether that relay is still writing */
    WRITER_WRITING,
    WRITER_REFUSED, /* until a restart */
};

struct piece_size {
    uint64_t start, stored_size;
};

/* A file that has pieces and is not whole yet. */
struct pieced_file {
    struct log_position end;
    struct piece_size *pieces;
    size_t count, capacity;
    struct spool *spool; /* or NULL */
    TAILQ_ENTRY(pieced_file) link;
};

struct archive_flush {
    struct job *job;
    struct log_position goal;
    uint64_t changes; /* that must be committed; UINT64_MAX until they are staged */
    STAILQ_ENTRY(archive_flush) link;
};

struct archive_writer {
    struct archive *archive;
    struct store *store;
    struct store_observer observer;
    struct event *timer;
    uint64_t wake_at_ms; /* when the timer fires, or UINT64_MAX */
    enum writer_state state;
    struct error refusal;
    bool is_stopping;
    STAILQ_HEAD(, archive_flush) flushes;
    uint64_t behind_since_ms; /* when the oldest byte that is not archived became durable, or 0 */

    struct {
        struct archive_task task;
        struct archive_contents contents;
        bool has_unnamed_files;   /* there are binlogs, and no manifest */
        struct rebuild_mark seen; /* what must not change while it watches */
        uint64_t watch_until_ms;
    } claim;

    struct {
        struct archive_task task;
        struct manifest records; /* with all that is staged */
        struct archive_extent extent;
        bool is_ours; /* this relay has made the newest entry */
        struct buf changes;
        uint64_t staged, committed;   /* counts of changes */
        uint64_t compare_state_at_ms; /* 0 unless the state may have changed */
        struct log_position delete_through;

        /* The entry that is being stored. It is repeated as it is until that succeeds. */
        struct manifest_entry entry;
        struct archive_extent entry_extent;
        uint64_t entry_changes;
        enum object_status status;
    } manifest;

    struct {
        struct archive_task task;
        bool has_any;
        struct texts keys;
    } trash;

    struct {
        struct archive_task task;
        TAILQ_HEAD(pieced_files, pieced_file) files;
        uint64_t due_ms;
        uint64_t announcement; /* the change that announces the file of the next piece */

        struct binlog_handle *handle;
        struct upload_source source;
        bool is_merged; /* it includes earlier pieces */
        uint64_t stored_size;
        uint64_t later_since_ms; /* as behind_since_ms, for the bytes after this piece */
        struct gtid_set *state;  /* at its end, or NULL */
    } piece;

    struct {
        struct archive_task task;
        struct log_position again; /* a file whose object has failed its proof */

        struct binlog_handle *handle;
        struct upload_source source;
        unsigned version;
        struct archived_copy *copy;
    } whole;
};

/* writer.c */
/* Starts whatever is due. Every job's end and every change calls it. */
void writer_advance(struct archive_writer *writer);
void writer_wake_at(struct archive_writer *writer, uint64_t at_ms);
/* Whether the task may start. If it is pausing, the writer is woken when it may. */
bool writer_may_start(struct archive_writer *writer, const struct archive_task *task);
/* As task_end. A failure also ends the flushes. */
bool writer_end_task(struct archive_writer *writer, struct archive_task *task);
void writer_refuse(struct archive_writer *writer, const struct error *cause);
/* Whether someone waits, so that nothing is to be put off. */
bool writer_is_hurried(const struct archive_writer *writer);

/* writer_claim.c */
void claim_advance(struct archive_writer *writer);
/* Fails unless the store's log goes on where the archive ends, or may still get there. */
MUST_CHECK bool claim_check_continues(const struct archive_writer *writer, struct error *err);

/* writer_manifest.c */
void stage_put(struct archive_writer *writer, const char *key, const struct buf *value);
void stage_delete(struct archive_writer *writer, const char *key);
/* Takes the key of a whole file or a folder of pieces, and says that it is trash or is not. */
void stage_trash(struct archive_writer *writer, char *key, bool is_trash);
/* Stages what has changed in the relay's state. */
void stage_state(struct archive_writer *writer);
/* False if the file is not whole in the archive. The record is to be cleared in any case. */
MUST_CHECK bool staged_file(const struct archive_writer *writer, struct log_position file,
                            struct file_record *record);
/* Removes the record of a whole file, if there is one. */
void stage_file_removal(struct archive_writer *writer, struct log_position file, bool is_trash);
void commit_advance(struct archive_writer *writer);
void trash_advance(struct archive_writer *writer);

/* writer_pieces.c */
void pieces_load(struct archive_writer *writer, const struct archive_contents *contents);
/* Forgets the files whose pieces end at this position or before. */
void pieces_forget_through(struct archive_writer *writer, struct log_position end);
/* The file with durable bytes that are not archived, and where they start; or NULL. */
struct binlog_file *pieces_next(const struct archive_writer *writer, uint64_t *offset);
/* Hands over the frames of the file's pieces, to be released. NULL if none are kept. */
struct spool *pieces_take_spool(struct archive_writer *writer, const struct binlog_file *file);
void pieces_advance(struct archive_writer *writer);

/* writer_whole.c */
/* The file whose object has failed its proof, or NULL. */
struct binlog_file *whole_to_store_again(const struct archive_writer *writer);
/* The finished file to upload next, or NULL. */
struct binlog_file *whole_next(const struct archive_writer *writer);
void whole_advance(struct archive_writer *writer);
