/* Recordings in brief: their counts, their failures in groups, and a table of verbs. */
#pragma once

#include "diagnosis/summary/summary.h"
#include "render/text_writer.h"

/* "14 calls, 1 failed", and whatever else is not zero. */
void overview__add_counts(struct text_writer *writer, const struct summary *summary);

/* At most @most groups of failures, then a line for each kind that the program recovered from. */
void overview__add_failures(struct text_writer *writer, const struct summary *summary,
			    unsigned most);

/* Counts and latencies, a verb a line. */
void overview__add_verbs(struct text_writer *writer, const struct summary *summary);

/*
 * What `record` and `inject` end with: the counts and the first failures of @path.
 */
int overview__print_recording(FILE *out, const char *path);
