/* Which calls and events the user asked `trace` or `report` to show. */
#pragma once

#include "recording/decode/event.h"

/* An event must pass each test that is set. A zeroed filter keeps everything. */
struct filter {
	bool failed;
	GHashTable *verbs; /* sets of names, or NULL */
	GHashTable *devices;
	uint64_t slower_ns;
	const char *cgroup; /* from the root of the hierarchy, with no "/" at its end */
};

/* Whether it has a test other than @failed. */
bool filter__narrows(const struct filter *filter);

/* Whether @event passes those other tests. A loss always does, since it may hide what would. */
bool filter__matches(const struct filter *filter, const struct event *event);

/* Single tests. Each is passed if it is not set, and failed by a NULL that stands for unknown. */
bool filter__has_verb(const struct filter *filter, const char *verb);
bool filter__has_device(const struct filter *filter, const char *device);
bool filter__has_cgroup(const struct filter *filter, const char *cgroup);
