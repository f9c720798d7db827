/*
 * The flight recorder: keeps a recording under a size by rewriting it, from time to time, with only
 * what failures and live objects need. docs/recording.md has the rules.
 */
#pragma once

#include "recording/trace/writer.h"

struct flight;

/* Fails if @limit bytes are too few, or if @path is a device or a pipe. */
int flight__new(struct flight **flight, const char *path, uint64_t limit);

/*
 * Call it after each record that is added to *@writer, the writer of the path. It may replace
 * *@writer. If the file cannot be rewritten, it gives a notice() and stops *@writer.
 */
void flight__keep_bound(struct flight *flight, struct trace_writer **writer);

/* Takes NULL too. */
void flight__free(struct flight *flight);
