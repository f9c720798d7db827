/* Reads a recording, which may be damaged or hostile, one record at a time. */
#pragma once

#include <stdbool.h>

#include "recording/trace/source.h"

struct trace_reader;

/* Whether @path starts as a recording does, of any version. */
bool trace__is_recording(const char *path);

/* Takes any path that util/input.h does. Fails for what is no recording, or is one of a newer
 * format. */
int trace_reader__open(struct trace_reader **out, const char *path);

/*
 * Returns 1 with @record filled in, 0 at the end, or a negative errno. Notes that were added later
 * are already merged into its json. What it points to is valid until the next call; the json may
 * be kept with json_incref(). Damage is skipped with a notice() and yields a "lost" event.
 */
int trace_reader__next(struct trace_reader *reader, struct record *record);

void trace_reader__close(struct trace_reader *reader);

/* Closing the source closes @reader. */
struct record_source *trace_reader__as_source(struct trace_reader *reader);
