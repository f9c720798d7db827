/* Writes a recording. docs/internals/format.md describes the file. */
#pragma once

#include "recording/trace/record.h"

struct trace_writer;

/*
 * Creates @path with mode 0600, owned by the user who ran sudo, never through a symlink.
 * An existing file is kept as @path.old.
 */
int trace_writer__create(struct trace_writer **writer, const char *path);

/* Opens a recording that this process wrote, to add notes. It is cut short until closed. */
int trace_writer__reopen(struct trace_writer **writer, const char *path);

/* Creates @path as above with the intact contents of @source, to add notes at its end. */
int trace_writer__copy(struct trace_writer **writer, const char *path, const char *source);

/*
 * Appends a copy of @record, with the seq that the caller gave it. After a write error such as a
 * full disk, records are counted and dropped, and trace_writer__close() reports it.
 */
void trace_writer__add(struct trace_writer *writer, const struct record *record);

/* Adds the keys of @notes, which stays the caller's, to the earlier calls or events @seqs. */
void trace_writer__annotate(struct trace_writer *writer, const uint64_t *seqs, size_t count,
			    const json_t *notes);

/* Ends the current chunk, so that a crash loses nothing that was added before. */
void trace_writer__flush(struct trace_writer *writer);

/* The size of the file, without the current chunk. */
uint64_t trace_writer__size(const struct trace_writer *writer);

/* Marks the recording complete, so that it can be read back. Only stopping or closing may follow.
 */
int trace_writer__seal(struct trace_writer *writer);

/*
 * Acts as if a write had failed with @err and the current error message: the file is left cut
 * short, even if it was sealed.
 */
void trace_writer__stop(struct trace_writer *writer, int err);

/* Moves the file over @path. Fails if a write has failed. */
int trace_writer__rename(struct trace_writer *writer, const char *path);

/* Marks the recording complete and frees @writer. Returns the first write error. */
int trace_writer__close(struct trace_writer *writer);
