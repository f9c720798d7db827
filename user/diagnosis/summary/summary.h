/* What one reading of some recordings yields: counts, latencies, and groups of failures. */
#pragma once

#include "diagnosis/summary/filter.h"

struct verb_stats {
	const char *verb;
	uint64_t calls;
	uint64_t failed; /* not counting harmless failures */
	uint64_t total_ns;
	uint64_t longest_ns;
};

/* Failures that are alike in all but their process, host, objects and addresses. */
struct failure_group {
	struct event *first;
	uint64_t count;
	uint64_t lost; /* for losses: how many events in all */
	unsigned recordings; /* how many it occurs in */
	const struct host *latest;
	bool mixed; /* past the limit on detailed groups: requests and causes may differ */

	/* Of the first, and only from summary__read_to_explain(). */
	GPtrArray *related; /* see related_calls__find() */
	GPtrArray *slice; /* the calls to replay, if a visitor has put them here; or NULL */
	unsigned alike_before; /* earlier calls of the verb with that result from the kernel */
};

struct summary {
	struct filter filter; /* what does not match it is only counted, as hidden */
	uint64_t hidden_calls;
	uint64_t hidden_failures;
	GPtrArray *hosts; /* of struct host, one for each recording, with its final facts */
	GPtrArray *verbs; /* of struct verb_stats, most called first */
	GPtrArray *groups; /* of struct failure_group: causes before consequences, then by time */
	GPtrArray *recoveries; /* the same for failures that the program got past */
	GPtrArray *failures; /* of struct event: all of them in order, or NULL if too many */
	GPtrArray *wanted; /* of struct failure_group: one for each event with the seq asked for */
	uint64_t calls;
	uint64_t background; /* calls of kernel consumers that no recorded process began */
	uint64_t failed; /* calls, not counting harmless ones */
	uint64_t harmless; /* calls, not counting recovered ones */
	uint64_t recovered;
	uint64_t injected;
	uint64_t lost;
	uint64_t ungrouped; /* failures beyond the limit on groups */
	const GPtrArray *findings; /* of struct event: those that needed the whole reading */
	const struct event *remark; /* see findings__remark() */
	struct peers *peers;
	struct findings *finder;
};

/* The host hook may be NULL. Hosts and events are borrowed. */
struct visitor {
	void (*host)(void *context, const struct host *host);
	void (*event)(void *context, const struct event *event);
	void *context;
	/* In summary__read_to_explain(): the latest event is the first of this group. */
	void (*group)(void *context, struct failure_group *group);
};

/* Reads the NULL-terminated @paths. The caller frees *@result. */
int summary__read(struct summary **result, const char *const *paths);
int summary__read_filtered(struct summary **result, const char *const *paths,
			   const struct filter *filter);

/*
 * The same, keeping all that `explain` needs of each group, and of the events @seq unless 0.
 * @visitor, which must have every hook, shares this one reading. With NULL, only those events are
 * added.
 */
int summary__read_to_explain(struct summary **result, const char *const *paths, uint64_t seq,
			     const struct visitor *visitor);

/* For a variable that is freed when it goes out of scope. */
#define summary_autoptr __attribute__((cleanup(summary__clear))) struct summary
void summary__clear(struct summary **variable);

/* The failure that comes first in its groups, borrowed, or NULL. A loss is none. */
struct event *summary__lead(const struct summary *summary);

/*
 * Whether the only failures are kernel consumers' in the background, beside processes that made
 * calls of their own. A command that made none, such as mount, may have left its work to a kernel
 * thread.
 */
bool summary__is_aside(const struct summary *summary);

/*
 * Reads the recordings again, one after another since their clocks may disagree, and visits every
 * matching event with what the first reading learnt of it. Findings that span recordings come last.
 */
int summary__visit(const struct summary *summary, const struct visitor *visitor);

/* The same for what `report --failed` keeps. It visits no host. */
int summary__visit_failures(const struct summary *summary, const struct visitor *visitor);
