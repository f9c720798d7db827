/* Where the decoder's records come from: a recording's file, or a stream that is still running. */
#pragma once

#include "recording/trace/record.h"

/* An implementation has this as its first member. */
struct record_source {
	const char *name; /* for messages; a file's is its path */

	/*
	 * Returns 1 with @record filled in, 0 at the end, -EAGAIN if a stream has no record yet, or
	 * another negative errno. What @record points to is valid until the next call, but its json
	 * may be kept with json_incref().
	 */
	int (*next)(struct record_source *source, struct record *record);
	void (*close)(struct record_source *source);
};
