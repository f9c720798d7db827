/* Finds the origin of failed calls: the deepest function whose error reached the caller. */
#pragma once

#include "model/origin.h"
#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"

/* Whether this kernel has multi-kprobes, which make live origins quick to arm. */
bool origin__live_is_quick(void);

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

/* Answers @queries with the probes armed once. After -EINTR, the answers so far stand. */
int origin_search__run(const struct origin_search *search, struct origin_query *queries,
		       size_t count);

/*
 * Runs @workload again, twice where there are no multi-kprobes, and gives the new *@origin of
 * @target. Fails with -ENOENT if the failure did not recur.
 */
int experiment__find_origin(struct recorder *recorder, const struct workload *workload,
			    const struct target *target, struct origin **origin);

/*
 * Replays each distinct failure of the finished recording @path, except harmless, injected and
 * located ones, and adds their origins to it. Spends 30 s at most, and says what it does with
 * notice(). Fails only if the origins cannot be written.
 */
int experiment__annotate_origins(struct recorder *recorder, const char *path);
