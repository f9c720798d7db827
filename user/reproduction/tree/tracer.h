/* Runs workloads under the function tracer and return probes, until their calls have trees. */
#pragma once

#include "reproduction/experiment/investigate.h"
#include "reproduction/experiment/trace.h"

struct tree_answer {
	const struct event *call; /* whose diagnosis gets the tree */
	const char *trouble; /* interned: why it has none */
};

/* There is one of @answers for each of @queries. Fails only if nothing can be traced. */
int call_trees__trace(struct investigation *investigation, struct trace_query *queries,
		      struct tree_answer *answers, size_t count);
