/* Says which check refused a call, from the hits of the probes during that call. */
#pragma once

#include <jansson.h>

#include "locate/check/probe.h"

struct check_evidence {
	const struct hit *hits; /* of one thread, in order */
	size_t hit_count;
	const struct symbol *const *frames; /* the origin of the error, then its callers */
	size_t frame_count;
	int err; /* positive */
};

/*
 * Sets "check" in @notes, or else "check_unknown". Where other probes would tell more, it asks
 * @plan for them: arm those, make the call fail again, and ask again. No hits are needed to start.
 */
void check__find(struct plan *plan, const struct check_evidence *evidence, const char *debug_dir,
		 json_t *notes);
