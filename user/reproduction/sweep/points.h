/* Picks the distinct fault points out of the calls of a run without faults. */
#pragma once

#include "recording/decode/event.h"
#include "reproduction/sweep/sweep.h"

struct fault_point {
	const struct verb *verb;
	char *rule;
	json_t *call_site; /* or NULL */
	uint32_t file;
	bool may_be_ignored; /* going on without this call is no mistake of the program's */

	/* Of a step inside the call. */
	enum step_kind kind;
	uint32_t site;
};

struct point_finder;

struct point_finder *point_finder__new(const struct sweep_options *options);

/* Give it every call of the run, in order. */
void point_finder__add(struct point_finder *finder, const struct event *call);

/* Frees @finder. Returns its struct fault_points in an array that owns them. */
GPtrArray *point_finder__finish(struct point_finder *finder);
