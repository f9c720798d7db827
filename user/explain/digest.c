/* Reads recordings into counts, latencies and groups of failures. */
#include "explain/digest.h"

#include <string.h>

#include "decode/decoder.h"
#include "explain/fold.h"
#include "explain/peer.h"
#include "util/json.h"
#include "util/quick_table.h"

#define MOST_HELD 20000
#define MOST_GROUPS 1000

/* From this many groups on, failures that differ only in their arguments are folded too. */
#define MOST_DETAILED_GROUPS 100

struct reading {
	struct digest *digest;
	struct quick_table verbs; /* struct verb -> struct verb_stats */
	GHashTable *groups; /* key -> struct failure_group */
	GPtrArray *held; /* events that may be failures: pairing the hosts decides it for some */
	bool held_all;
};

static void add_to_group(struct reading *reading, struct event *event)
{
	struct digest *digest = reading->digest;
	guint known = g_hash_table_size(reading->groups);
	g_autofree char *key = failure__key(event, true);
	struct failure_group *group = g_hash_table_lookup(reading->groups, key);

	if (!group && known >= MOST_DETAILED_GROUPS) {
		g_free(key);
		key = failure__key(event, false);
		group = g_hash_table_lookup(reading->groups, key);
	}
	if (!group && known >= MOST_GROUPS) {
		digest->ungrouped += !event->recovered;
		return;
	}
	if (!group) {
		group = g_new0(struct failure_group, 1);
		group->first = event__ref(event);
		g_ptr_array_add(event->recovered ? digest->recoveries : digest->groups, group);
		g_hash_table_insert(reading->groups, g_steal_pointer(&key), group);
	}
	group->count++;
	group->recordings += group->latest != event->host;
	group->latest = event->host;
}

static void count_call(struct reading *reading, const struct event *call)
{
	struct verb_stats *stats = quick_table__get(&reading->verbs, (uintptr_t)call->verb);
	struct digest *digest = reading->digest;

	if (!stats) {
		stats = g_new0(struct verb_stats, 1);
		stats->verb = call->verb ? call->verb->name : "unknown";
		g_ptr_array_add(digest->verbs, stats);
		quick_table__put(&reading->verbs, (uintptr_t)call->verb, stats);
	}
	stats->calls++;
	stats->failed += event__is_failure(call);
	stats->total_ns += call->call.duration_ns;
	stats->longest_ns = MAX(stats->longest_ns, call->call.duration_ns);
	digest->calls++;
	digest->failed += event__is_failure(call);
	digest->harmless += call->harmless && !call->recovered;
	digest->recovered += call->recovered;
}

/* Whether a flush or a QP in the error state is a failure shows only once the ends are paired. */
static bool may_be_failure(const struct event *event)
{
	return event__is_failure(event) || event->kind == EVENT_COMPLETION ||
	       (event->kind == EVENT_OTHER && json__is_text(event->notes, "kind", "qp_error"));
}

static void take(struct reading *reading, struct event *event)
{
	struct digest *digest = reading->digest;

	peers__feed(digest->peers, event);
	if (event->kind == EVENT_CALL)
		count_call(reading, event);
	if (event->kind == EVENT_LOST)
		digest->lost += (uint64_t)json__number(event->notes, "count", 0);
	digest->injected += event->kind != EVENT_CM && event__is_injected(event);
	if (event->recovered || (event->kind == EVENT_CALL && event__is_failure(event)))
		add_to_group(reading, event);
	if (!may_be_failure(event))
		return;
	if (reading->held->len < MOST_HELD) {
		g_ptr_array_add(reading->held, event__ref(event));
		return;
	}
	reading->held_all = false;
	if (event->kind != EVENT_CALL && event__is_failure(event))
		add_to_group(reading, event);
}

static int read_one(struct reading *reading, const char *path)
{
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int status = decoder__open(&decoder, path);

	if (status)
		return status;
	g_ptr_array_add(reading->digest->hosts, g_rc_box_acquire(decoder__host(decoder)));
	while ((status = decoder__next(decoder, &event)) > 0) {
		take(reading, event);
		event__unref(event);
	}
	return status;
}

static int rank(const struct event *event)
{
	return event->kind == EVENT_LOST ? 2 : peers__is_consequence(event);
}

/* Wall clocks only order failures that no evidence links. */
static uint64_t wall_time(const struct event *event)
{
	return (uint64_t)json__number(event->host->facts, "start_realtime_ns", 0) + event->time_ns;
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
	for (guint i = 0; i < events->len; i++) {
		struct event *event = events->pdata[i];

		reading->digest->recovered += event->recovered;
		if (event->kind != EVENT_CALL && (event__is_failure(event) || event->recovered))
			add_to_group(reading, event);
		if (event__is_failure(event) && reading->digest->failures)
			g_ptr_array_add(reading->digest->failures, event__ref(event));
	}
}

static void finish(struct reading *reading)
{
	struct digest *digest = reading->digest;

	peers__finish(digest->peers);
	if (reading->held_all)
		digest->failures = events__new();
	keep_failures(reading, reading->held);
	keep_failures(reading, peers__findings(digest->peers));
	g_ptr_array_sort(digest->groups, by_precedence);
	g_ptr_array_sort(digest->verbs, by_calls);
}

void failure_group__free(void *data)
{
	event__unref(((struct failure_group *)data)->first);
	g_free(data);
}

int digest__read(struct digest **result, const char *const *paths)
{
	digest_autoptr *digest = g_new0(struct digest, 1);
	g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) held = events__new();
	struct reading reading = { digest, quick_table__make(NULL), groups, held, true };
	int err = 0;

	digest->hosts = g_ptr_array_new_with_free_func((GDestroyNotify)host__unref);
	digest->verbs = g_ptr_array_new_with_free_func(g_free);
	digest->groups = g_ptr_array_new_with_free_func(failure_group__free);
	digest->recoveries = g_ptr_array_new_with_free_func(failure_group__free);
	digest->peers = peers__new();
	for (; *paths && !err; paths++)
		err = read_one(&reading, *paths);
	quick_table__free(&reading.verbs);
	if (err)
		return err;
	finish(&reading);
	*result = g_steal_pointer(&digest);
	return 0;
}

void digest__free(struct digest *digest)
{
	if (!digest)
		return;
	if (digest->failures)
		g_ptr_array_unref(digest->failures);
	g_ptr_array_unref(digest->recoveries);
	g_ptr_array_unref(digest->groups);
	g_ptr_array_unref(digest->verbs);
	peers__free(digest->peers);
	g_ptr_array_unref(digest->hosts);
	g_free(digest);
}

void digest__clear(struct digest **digest)
{
	digest__free(g_steal_pointer(digest));
}

struct event *digest__lead(const struct digest *digest)
{
	const struct failure_group *group = digest->groups->len ? digest->groups->pdata[0] : NULL;

	return group && group->first->kind != EVENT_LOST ? group->first : NULL;
}

static void visit_all(const GPtrArray *events, const struct visitor *visitor)
{
	for (guint i = 0; i < events->len; i++)
		visitor->event(visitor->context, events->pdata[i]);
}

static int visit_one(const struct digest *digest, const struct host *host,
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
		peers__annotate(digest->peers, event);
		visitor->event(visitor->context, event);
		event__unref(event);
	}
	return status;
}

int digest__visit(const struct digest *digest, const struct visitor *visitor)
{
	for (guint i = 0; i < digest->hosts->len; i++) {
		int err = visit_one(digest, digest->hosts->pdata[i], visitor);

		if (err)
			return err;
	}
	visit_all(peers__findings(digest->peers), visitor);
	return 0;
}

static void pass_failure(void *context, const struct event *event)
{
	const struct visitor *visitor = context;

	if (event__is_failure(event))
		visitor->event(visitor->context, event);
}

int digest__visit_failures(const struct digest *digest, const struct visitor *visitor)
{
	if (!digest->failures)
		return digest__visit(digest, &(struct visitor){ .event = pass_failure,
								.context = (void *)visitor });
	visit_all(digest->failures, visitor);
	return 0;
}
