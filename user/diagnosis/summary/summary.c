/* Reads recordings into counts, latencies and groups of failures. */
#include "diagnosis/summary/summary.h"

#include <errno.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "diagnosis/findings/findings.h"
#include "diagnosis/summary/fold.h"
#include "recording/decode/decoder.h"
#include "util/quick_table.h"

#define MOST_HELD 20000
#define MOST_GROUPS 1000

/* From this many groups on, failures that differ only in their arguments are folded too. */
#define MOST_DETAILED_GROUPS 100

struct reading {
	struct summary *summary;
	const struct visitor *to_explain; /* or NULL */
	uint64_t wanted; /* a seq, or 0 */
	struct decoder *decoder; /* NULL once all is read */
	struct quick_table errors; /* verb and errno -> how many calls so far */
	struct quick_table verbs; /* the address of a name -> struct verb_stats */
	GHashTable *groups; /* key -> struct failure_group */
	GPtrArray *held; /* events that may be failures: pairing the hosts decides it for some */
	bool held_all;
};

static uint64_t error_key(const struct event *call)
{
	return (uintptr_t)call->verb ^ (uint64_t)call->call.err << 48;
}

static struct failure_group *new_group(struct reading *reading, GPtrArray *groups,
				       struct event *event)
{
	struct failure_group *group = g_new0(struct failure_group, 1);

	group->first = event__ref(event);
	if (reading->to_explain) {
		group->related = event->call.err ? related_calls__find(reading->decoder, event) :
						   events__new();
		group->alike_before =
			GPOINTER_TO_UINT(quick_table__get(&reading->errors, error_key(event)));
		/* A short grant follows its call, which has been counted. */
		group->alike_before -= event->shortfalls && group->alike_before;
		reading->to_explain->group(reading->to_explain->context, group);
	}
	g_ptr_array_add(groups, group);
	return group;
}

static void add_to_group(struct reading *reading, struct event *event)
{
	struct summary *summary = reading->summary;
	guint known = g_hash_table_size(reading->groups);
	g_autofree char *key = failure__key(event, true);
	struct failure_group *group = g_hash_table_lookup(reading->groups, key);

	if (!group && known >= MOST_DETAILED_GROUPS) {
		g_free(key);
		key = failure__key(event, false);
		group = g_hash_table_lookup(reading->groups, key);
	}
	if (!group && known >= MOST_GROUPS) {
		summary->ungrouped += !event->recovered;
		return;
	}
	if (!group) {
		group = new_group(reading, event->recovered ? summary->recoveries : summary->groups,
				  event);
		group->mixed = known >= MOST_DETAILED_GROUPS;
		g_hash_table_insert(reading->groups, g_steal_pointer(&key), group);
	}
	group->count++;
	group->lost += event->lost;
	group->recordings += group->latest != event->host;
	group->latest = event->host;
}

static void count_call(struct reading *reading, const struct event *call)
{
	const char *name = call->verb ? call->verb->name : "unknown";
	struct verb_stats *stats = quick_table__get(&reading->verbs, (uintptr_t)name);
	struct summary *summary = reading->summary;

	if (!stats) {
		stats = g_new0(struct verb_stats, 1);
		stats->verb = name;
		g_ptr_array_add(summary->verbs, stats);
		quick_table__put(&reading->verbs, (uintptr_t)name, stats);
	}
	stats->calls++;
	stats->failed += event__is_failure(call);
	stats->total_ns += call->call.duration_ns;
	stats->longest_ns = MAX(stats->longest_ns, call->call.duration_ns);
	summary->calls++;
	summary->background += call->background;
	summary->failed += event__is_failure(call);
	summary->harmless += call->harmless && !call->recovered;
	summary->recovered += call->recovered;
}

/* Whether a flush or a QP in the error state is a failure shows only once the ends are paired. */
static bool may_be_failure(const struct event *event)
{
	const struct notification *other =
		event->kind == EVENT_OTHER ? event__notification(event) : NULL;

	return event__is_failure(event) || event->kind == EVENT_COMPLETION ||
	       (other && other->kind == NOTIFICATION_QP_ERROR);
}

/* Such a failure is grouped as it is read, while the calls that led to it are at hand. */
static bool is_outcome_of_call(const struct event *event)
{
	return event->kind == EVENT_CALL || event->shortfalls;
}

static void count_outcome(struct reading *reading, const struct event *call)
{
	unsigned count = GPOINTER_TO_UINT(quick_table__get(&reading->errors, error_key(call)));

	quick_table__put(&reading->errors, error_key(call), GUINT_TO_POINTER(count + 1));
}

static void keep_if_wanted(struct reading *reading, struct event *event)
{
	if (reading->wanted && event->seq == reading->wanted)
		new_group(reading, reading->summary->wanted, event)->count = 1;
}

static bool is_hidden(const struct summary *summary, const struct event *event)
{
	return filter__narrows(&summary->filter) && !filter__matches(&summary->filter, event);
}

static void take(struct reading *reading, struct event *event)
{
	struct summary *summary = reading->summary;

	if (reading->to_explain)
		reading->to_explain->event(reading->to_explain->context, event);
	peers__feed(summary->peers, event);
	findings__feed(summary->finder, event);
	if (is_hidden(summary, event)) {
		summary->hidden_calls += event->kind == EVENT_CALL;
		summary->hidden_failures += event__is_failure(event);
		return;
	}
	if (event->kind == EVENT_CALL)
		count_call(reading, event);
	summary->lost += event->lost;
	summary->injected += event->kind != EVENT_CM && event__is_injected(event);
	if (event->recovered || (is_outcome_of_call(event) && event__is_failure(event)))
		add_to_group(reading, event);
	keep_if_wanted(reading, event);
	if (reading->to_explain && event->kind == EVENT_CALL && event->call.route != ROUTE_LIBRARY)
		count_outcome(reading, event);
	if (!may_be_failure(event))
		return;
	if (reading->held->len < MOST_HELD) {
		g_ptr_array_add(reading->held, event__ref(event));
		return;
	}
	reading->held_all = false;
	if (!is_outcome_of_call(event) && event__is_failure(event))
		add_to_group(reading, event);
}

static int read_one(struct reading *reading, const char *path)
{
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int status = decoder__open(&decoder, path);

	if (status)
		return status;
	g_ptr_array_add(reading->summary->hosts, g_rc_box_acquire(decoder__host(decoder)));
	reading->decoder = decoder;
	if (reading->to_explain)
		reading->to_explain->host(reading->to_explain->context, decoder__host(decoder));
	while ((status = decoder__next(decoder, &event)) > 0) {
		take(reading, event);
		event__unref(event);
	}
	reading->decoder = NULL;
	return status;
}

/* A call that a signal cut short is not why the signal was sent. */
static int rank(const struct event *event)
{
	bool follows =
		event->consequence || (event->call.err == EINTR && !event__is_injected(event));

	return event->kind == EVENT_LOST ? 4 : 2 * event->background + follows;
}

/* Wall clocks only order failures that no evidence links. */
static uint64_t wall_time(const struct event *event)
{
	return (uint64_t)event->host->start_realtime_ns + event->time_ns;
}

static gint by_precedence(gconstpointer a, gconstpointer b)
{
	const struct event *left = (*(struct failure_group *const *)a)->first;
	const struct event *right = (*(struct failure_group *const *)b)->first;

	if (rank(left) != rank(right))
		return rank(left) - rank(right);
	return (wall_time(left) > wall_time(right)) - (wall_time(left) < wall_time(right));
}

static gint by_calls(gconstpointer a, gconstpointer b)
{
	const struct verb_stats *left = *(struct verb_stats *const *)a,
				*right = *(struct verb_stats *const *)b;

	if (left->calls != right->calls)
		return left->calls > right->calls ? -1 : 1;
	return strcmp(left->verb, right->verb);
}

static void keep_failures(struct reading *reading, const GPtrArray *events)
{
	for_each_pointer(struct event, event, events) {
		if (is_hidden(reading->summary, event)) {
			reading->summary->hidden_failures += event__is_failure(event);
			continue;
		}
		reading->summary->recovered += event->recovered;
		if (!is_outcome_of_call(event) && (event__is_failure(event) || event->recovered))
			add_to_group(reading, event);
		if (event__is_failure(event) && reading->summary->failures)
			g_ptr_array_add(reading->summary->failures, event__ref(event));
	}
}

static void finish(struct reading *reading)
{
	struct summary *summary = reading->summary;

	peers__finish(summary->peers);
	if (reading->held_all)
		summary->failures = events__new();
	keep_failures(reading, reading->held);
	g_ptr_array_sort(summary->groups, by_precedence);
	summary->findings = findings__finish(
		summary->finder, (summary__lead(summary) && !summary__is_aside(summary)) ||
					 summary->hidden_failures);
	summary->remark = findings__remark(summary->finder);
	keep_failures(reading, summary->findings);
	for_each_pointer(struct event, finding, summary->findings)
		keep_if_wanted(reading, finding);
	g_ptr_array_sort(summary->groups, by_precedence);
	g_ptr_array_sort(summary->verbs, by_calls);
}

static void free_group(void *data)
{
	struct failure_group *group = data;

	event__unref(group->first);
	g_clear_pointer(&group->related, g_ptr_array_unref);
	g_clear_pointer(&group->slice, g_ptr_array_unref);
	g_free(group);
}

static int read_all(struct summary **result, const char *const *paths, const struct filter *filter,
		    const struct visitor *to_explain, uint64_t seq)
{
	summary_autoptr *summary = g_new0(struct summary, 1);
	g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) held = events__new();
	struct reading reading = {
		summary, to_explain, seq, NULL, quick_table__make(NULL), quick_table__make(NULL),
		groups,	 held,	     true
	};
	int err = 0;

	summary->filter = *filter;
	summary->hosts = g_ptr_array_new_with_free_func((GDestroyNotify)host__unref);
	summary->verbs = g_ptr_array_new_with_free_func(g_free);
	summary->groups = g_ptr_array_new_with_free_func(free_group);
	summary->recoveries = g_ptr_array_new_with_free_func(free_group);
	summary->wanted = g_ptr_array_new_with_free_func(free_group);
	summary->peers = peers__new();
	summary->finder = findings__new(summary->peers);
	for (; *paths && !err; paths++)
		err = read_one(&reading, *paths);
	if (!err) {
		finish(&reading);
		*result = g_steal_pointer(&summary);
	}
	quick_table__free(&reading.verbs);
	quick_table__free(&reading.errors);
	return err;
}

int summary__read(struct summary **result, const char *const *paths)
{
	return summary__read_filtered(result, paths, &(struct filter){ 0 });
}

int summary__read_filtered(struct summary **result, const char *const *paths,
			   const struct filter *filter)
{
	return read_all(result, paths, filter, NULL, 0);
}

int summary__read_to_explain(struct summary **result, const char *const *paths, uint64_t seq,
			     const struct visitor *visitor)
{
	return read_all(result, paths, &(struct filter){ 0 }, visitor, seq);
}

void summary__clear(struct summary **variable)
{
	struct summary *summary = g_steal_pointer(variable);

	if (!summary)
		return;
	g_clear_pointer(&summary->failures, g_ptr_array_unref);
	g_ptr_array_unref(summary->wanted);
	g_ptr_array_unref(summary->recoveries);
	g_ptr_array_unref(summary->groups);
	g_ptr_array_unref(summary->verbs);
	findings__free(summary->finder);
	peers__free(summary->peers);
	g_ptr_array_unref(summary->hosts);
	g_free(summary);
}

struct event *summary__lead(const struct summary *summary)
{
	const struct failure_group *group = summary->groups->len ? summary->groups->pdata[0] : NULL;

	return group && group->first->kind != EVENT_LOST ? group->first : NULL;
}

bool summary__is_aside(const struct summary *summary)
{
	const struct event *lead = summary__lead(summary);

	return lead && lead->background && summary->calls > summary->background;
}

static int visit_one(const struct summary *summary, const struct host *host,
		     const struct visitor *visitor)
{
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int status = decoder__open(&decoder, host->path);

	if (status)
		return status;
	if (visitor->host)
		visitor->host(visitor->context, host);
	while ((status = decoder__next(decoder, &event)) > 0) {
		peers__annotate(summary->peers, event);
		if (!is_hidden(summary, event))
			visitor->event(visitor->context, event);
		event__unref(event);
	}
	return status;
}

int summary__visit(const struct summary *summary, const struct visitor *visitor)
{
	for_each_pointer(const struct host, host, summary->hosts) {
		int err = visit_one(summary, host, visitor);

		if (err)
			return err;
	}
	for_each_pointer(const struct event, finding, summary->findings)
		if (!is_hidden(summary, finding))
			visitor->event(visitor->context, finding);
	return 0;
}

static void pass_failure(void *context, const struct event *event)
{
	const struct visitor *visitor = context;

	if (event__is_failure(event))
		visitor->event(visitor->context, event);
}

int summary__visit_failures(const struct summary *summary, const struct visitor *visitor)
{
	if (!summary->failures)
		return summary__visit(summary, &(struct visitor){ .event = pass_failure,
								  .context = (void *)visitor });
	for_each_pointer(const struct event, failure, summary->failures)
		visitor->event(visitor->context, failure);
	return 0;
}
