/* All that has been found out about one failure, and the JSON form of that. */
#pragma once

#include "model/call_tree.h"
#include "model/cause.h"
#include "model/check.h"
#include "model/origin.h"

/* Start it zeroed. It owns its parts, and any of them may be missing. */
struct diagnosis {
	struct origin *origin;
	struct check *check;
	char *why_unknown; /* why there is no check, if one was sought */
	struct cause cause;
	struct call_tree *tree; /* a call that succeeded may have this too */
};

/* Frees what it holds, and leaves it zeroed. */
void diagnosis__clear(struct diagnosis *diagnosis);

/* Replaces @diagnosis with what @notes say. They may be NULL, or a stranger's. */
void diagnosis__read(struct diagnosis *diagnosis, const json_t *notes);

/* Replaces the keys of each part that it has. */
void diagnosis__write(const struct diagnosis *diagnosis, json_t *notes);
