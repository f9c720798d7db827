/* Picks the distinct fault points out of the calls of a run without faults. */
#include "reproduction/sweep/points.h"

#include "recording/decode/call_site.h"
#include "recording/decode/same_call.h"
#include "util/each.h"
#include "util/json.h"
#include "verbs/sockaddr.h"

/* Calls whose site is unknown cannot be told from the turns of a loop, so a few are tried. */
#define DEPTH_WITHOUT_SITE 4

/* A mistake in undoing a loop shows when its first, its second or its last turn fails. */
#define DEPTH_IN_LOOP 2
#define FNV_PRIME UINT64_C(0x100000001b3)

struct point_finder {
	const struct sweep_options *options;
	GPtrArray *points;
	GHashTable
		*ordinals; /* a verb -> its calls so far, counted as a rule's when= counts them */
	GHashTable *repeats; /* what makes a point distinct -> its calls so far */
	GHashTable *site_verbs; /* a call site -> its one verb, or NULL if it makes several */
	GHashTable *probe_files; /* the event channels that librdmacm opens to probe the kernel */
};

static void free_point(gpointer data)
{
	struct fault_point *point = data;

	g_free(point->rule);
	json_decref(point->call_site);
	g_free(point);
}

struct point_finder *point_finder__new(const struct sweep_options *options)
{
	struct point_finder *finder = g_new(struct point_finder, 1);

	*finder = (struct point_finder){
		.options = options,
		.points = g_ptr_array_new_with_free_func(free_point),
		.ordinals = g_hash_table_new(NULL, NULL),
		.repeats = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.site_verbs = g_hash_table_new(NULL, NULL),
		.probe_files = g_hash_table_new(NULL, NULL),
	};
	return finder;
}

/* Takes @key if the table owns its keys. */
static unsigned count_one_more(GHashTable *counts, gpointer key)
{
	unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key)) + 1;

	g_hash_table_insert(counts, key, GUINT_TO_POINTER(count));
	return count;
}

/* The same interned string for the same frames. */
static const char *site_key(const json_t *call_site)
{
	g_autofree char *key = call_site__key(call_site);

	return g_intern_string(key);
}

static void note_site(struct point_finder *finder, const struct verb *verb, const char *site)
{
	gpointer earlier;

	if (g_hash_table_lookup_extended(finder->site_verbs, site, NULL, &earlier) &&
	    earlier != verb)
		verb = NULL;
	g_hash_table_insert(finder->site_verbs, (gpointer)site, (gpointer)verb);
}

/* What a program sees as ibv_open_device() and rdma_create_event_channel(). */
static bool opens_for_program(const struct event *call)
{
	return event__is(call, "get_context") || event__is(call, "rdma_create_event_channel");
}

static bool is_swept(const struct point_finder *finder, const struct event *call)
{
	unsigned flags = call->verb->flags;

	/* A doorbell is counted but not recorded, so its ordinal would be wrong. */
	if (call->failed || call->call.route == ROUTE_CLOSE || event__is(call, "post_send"))
		return false;
	if (finder->options->inside)
		flags &= ~VERB_INTERNAL;
	return finder->options->all_verbs || opens_for_program(call) ||
	       !(flags & (VERB_DESTROYS | VERB_INTERNAL | VERB_DATA_PATH));
}

/* Rules do not count the probe for ioctls, a vendor's methods, or what never reached the kernel. */
static bool is_counted(const struct event *call)
{
	uint32_t command;

	if (!call->verb || call->verb->flags & VERB_VENDOR || call->call.route == ROUTE_LIBRARY)
		return false;
	return !wire__write_command(&call->call, &command) ||
	       wire__part(&call->call, PART_REQUEST, DIRECTION_IN);
}

/* As it starts, librdmacm opens a channel and binds an id to learn whether AF_IB works. */
static bool is_probe(const struct point_finder *finder, const struct event *call, const char *site)
{
	struct value address;

	return event__is(call, "rdma_bind_addr") &&
	       !g_hash_table_lookup(finder->site_verbs, site) &&
	       event__arg_named(call, "addr", &address) && sockaddr__family(&address) == AF_IB;
}

static void add_step(struct point_finder *finder, const struct event *call, unsigned ordinal,
		     enum step_kind kind, size_t index, uint32_t site)
{
	struct fault_point point = {
		.verb = call->verb,
		.rule = g_strdup_printf("%s:%s=%zu:when=%u", call->verb->name,
					kind == STEP_FIRMWARE ? "firmware" : "alloc", index + 1,
					ordinal),
		.kind = kind,
		.site = site,
	};

	g_ptr_array_add(finder->points, g_memdup2(&point, sizeof(point)));
}

/* A step is the same as one of an earlier call if the same steps led up to it. */
static void add_steps(struct point_finder *finder, const struct event *call, unsigned ordinal,
		      enum step_kind kind)
{
	const json_t *sites = json_array_get(json__at(call->notes, "steps"), kind);
	g_autoptr(GHashTable) totals = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) turns = g_hash_table_new(NULL, NULL);
	uint64_t way = call__key(call, SAME_STEP), depth = finder->options->depth;

	for_each_json(site, sites)
		count_one_more(totals, GUINT_TO_POINTER(json_integer_value(site)));
	for_each_json(site, sites) {
		gpointer number = GUINT_TO_POINTER(json_integer_value(site));
		unsigned turn = count_one_more(turns, number);

		way = (way ^ GPOINTER_TO_UINT(number)) * FNV_PRIME;
		if (turn > MAX(depth, DEPTH_IN_LOOP) &&
		    turn != GPOINTER_TO_UINT(g_hash_table_lookup(totals, number)))
			continue;
		if (count_one_more(finder->repeats, g_strdup_printf("%" G_GUINT64_FORMAT, way)) <=
		    depth)
			add_step(finder, call, ordinal, kind, site_index, GPOINTER_TO_UINT(number));
	}
}

void point_finder__add(struct point_finder *finder, const struct event *call)
{
	json_t *call_site = json__at(call->notes, "call_site");
	const char *site = site_key(call_site);
	unsigned depth = MAX(finder->options->depth, call_site ? 0 : DEPTH_WITHOUT_SITE);
	struct fault_point *point;
	unsigned ordinal;

	if (!is_counted(call))
		return;
	ordinal = count_one_more(finder->ordinals, (gpointer)call->verb);
	note_site(finder, call->verb, site);
	if (is_probe(finder, call, site))
		g_hash_table_add(finder->probe_files, GUINT_TO_POINTER(call->call.file));
	if (!is_swept(finder, call))
		return;
	if (finder->options->inside) {
		for (int kind = 0; kind < STEP_KINDS; kind++)
			add_steps(finder, call, ordinal, kind);
		return;
	}
	/* The probe shares its site with the program's own channel, and must not use its turn. */
	depth += event__is(call, "rdma_create_event_channel");
	/* One library function may move a QP through several states, so the site is not enough. */
	if (count_one_more(finder->repeats, g_strdup_printf("%s%" G_GUINT64_FORMAT, site,
							    call__key(call, SAME_STEP))) > depth)
		return;
	point = g_new(struct fault_point, 1);
	*point = (struct fault_point){
		.verb = call->verb,
		.rule = g_strdup_printf("%s:error=%s:when=%u", call->verb->name,
					errno__name(finder->options->err), ordinal),
		.call_site = json_incref(call_site),
		.file = call->call.file,
		.may_be_ignored = (call->verb->flags & (VERB_DESTROYS | VERB_INTERNAL)) &&
				  !opens_for_program(call),
	};
	g_ptr_array_add(finder->points, point);
}

GPtrArray *point_finder__finish(struct point_finder *finder)
{
	GPtrArray *points = finder->points;

	for (guint i = points->len; i-- > 0;) {
		struct fault_point *point = points->pdata[i];

		/* A library that queries amid other calls may well carry on without the answer. */
		point->may_be_ignored |=
			(point->verb->flags & VERB_QUERY) &&
			!g_hash_table_lookup(finder->site_verbs, site_key(point->call_site));
		if (g_hash_table_contains(finder->probe_files, GUINT_TO_POINTER(point->file)))
			g_ptr_array_remove_index(points, i);
	}
	g_hash_table_unref(finder->ordinals);
	g_hash_table_unref(finder->repeats);
	g_hash_table_unref(finder->site_verbs);
	g_hash_table_unref(finder->probe_files);
	g_free(finder);
	return points;
}
