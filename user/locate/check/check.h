/* Says which check refused a call or which store lowered a size, from the hits of the probes during
 * that call. */
#pragma once

#include "locate/path/lowering.h"
#include "locate/path/setter.h"
#include "model/check.h"

struct check_evidence {
	const struct hit *hits; /* of one thread, in order */
	size_t hit_count;
	const struct symbol *const *frames; /* the origin of the error, then its callers */
	size_t frame_count;
	int err; /* positive */
	const struct lowering
		*lowering; /* for a short grant, in place of the frames and the errno */
	struct setter *setter; /* likewise for a completion; the hits are then of a whole run */
};

/*
 * A new check, or NULL; *@why_unknown is replaced to match. Where other probes would tell more, it
 * asks @plan for them: arm those, make the call fail again, and ask again.
 * No hits are needed to start.
 */
struct check *check__find(struct plan *plan, const struct check_evidence *evidence,
			  const char *debug_dir, char **why_unknown);
