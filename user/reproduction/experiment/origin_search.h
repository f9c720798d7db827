/* Finds the origins of several failures by running their workloads, with the probes armed once. */
#pragma once

#include "model/origin.h"
#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"

struct origin_query {
	struct workload workload;
	struct target target;
	bool tried; /* false if time ran out first */
	bool recurred;
	struct origin *origin; /* the caller's to free, or NULL */
};

struct origin_search {
	struct recorder *recorder;
	int64_t deadline; /* by g_get_monotonic_time(), or 0 for none */
};

/* Fails with -EINTR if the user asks to stop; the answers so far stand. */
int origin_search__run(const struct origin_search *search, struct origin_query *queries,
		       size_t count);
