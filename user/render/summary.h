/* Recordings in brief: their counts, their failures in groups, and a table of verbs. */
#pragma once

#include "explain/digest.h"
#include "render/pen.h"

/* "14 calls, 1 failed", and whatever else is not zero. */
void summary__add_counts(struct pen *pen, const struct digest *digest);

/* At most @most groups of failures, then a line for each kind that the program recovered from. */
void summary__add_failures(struct pen *pen, const struct digest *digest, unsigned most);

/* Counts and latencies, a verb a line. */
void summary__add_verbs(struct pen *pen, const struct digest *digest);

/*
 * What `record` and `inject` end with: the counts and the first failures of @path. If there are
 * none, @suspect_library adds where else to look.
 */
int summary__print_recording(FILE *out, const char *path, bool suspect_library);
