/* Tests events against the filter of a command line. */
#include "diagnosis/summary/filter.h"

#include <string.h>

bool filter__narrows(const struct filter *filter)
{
	return filter->verbs || filter->devices || filter->slower_ns || filter->cgroup;
}

static bool is_among(GHashTable *names, const char *name)
{
	return !names || (name && g_hash_table_contains(names, name));
}

bool filter__has_verb(const struct filter *filter, const char *verb)
{
	return is_among(filter->verbs, verb);
}

bool filter__has_device(const struct filter *filter, const char *device)
{
	return is_among(filter->devices, device);
}

bool filter__has_cgroup(const struct filter *filter, const char *cgroup)
{
	return !filter->cgroup || (cgroup && g_str_has_prefix(cgroup, filter->cgroup) &&
				   strchr("/", cgroup[strlen(filter->cgroup)]));
}

/* An event counts as the verb by which a program fetches it. */
static const char *verb_of(const struct event *event)
{
	switch (event->kind) {
	case EVENT_COMPLETION:
		return "poll_cq";
	case EVENT_CM:
		return "rdma_get_cm_event";
	case EVENT_ASYNC:
		return "get_async_event";
	default:
		return event__verb(event);
	}
}

bool filter__matches(const struct filter *filter, const struct event *event)
{
	return event->kind == EVENT_LOST ||
	       (event->call.duration_ns >= filter->slower_ns &&
		(!filter->verbs || filter__has_verb(filter, verb_of(event))) &&
		filter__has_device(filter, event->device) &&
		filter__has_cgroup(filter, event->process->cgroup));
}
