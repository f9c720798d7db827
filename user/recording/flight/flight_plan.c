/*
 * Chooses windows of calls around failures and at the end, and for each window the history of the
 * objects that lived in it. A replay of what is kept then finds every object that it needs.
 */
#include "recording/flight/flight_plan.h"

#include "recording/decode/call_site.h"
#include "recording/decode/decoder.h"
#include "util/json.h"
#include "verbs/abi.h"

/* Of an object's changes before a window, this many of the first and of the last are kept. */
#define CHANGES_AT_EACH_END 16
#define NEVER UINT_MAX

/* A call with the events derived from it, or an event. Everything below counts in these. */
struct step {
	uint64_t seq;
	struct lifetime *lifetime; /* of what it acted on, or NULL */
	bool harmless;
	bool failure;
	bool mark;
	bool resets; /* its object's earlier changes no longer matter */
	bool kept;
};

/* An object or an open file. */
struct lifetime {
	struct object *object;
	GArray *changes; /* step numbers, the creation first */
	GPtrArray *needs; /* the lifetimes that its calls refer to */
	guint born;
	guint ended;
	guint window; /* the last one that it was kept for */
};

struct incident {
	guint step;
	guint kind;
	guint rank; /* 0 for the first and the last of its kind, and rising towards the middle */
};

struct flight_plan {
	GArray *steps;
	GArray *incidents;
	GPtrArray *lifetimes; /* oldest first */
	GHashTable *objects; /* struct object -> struct lifetime */
	GHashTable *files; /* number -> struct lifetime */
	GHashTable *sites; /* see call__site() -> the lifetime whose creation has its frames */
	GHashTable *kinds; /* an incident's kind -> how many there were */
	guint window;
};

static struct step *step_at(const struct flight_plan *plan, guint number)
{
	return &g_array_index(plan->steps, struct step, number);
}

static void free_lifetime(gpointer data)
{
	struct lifetime *lifetime = data;

	object__unref(lifetime->object);
	g_array_unref(lifetime->changes);
	g_ptr_array_unref(lifetime->needs);
	g_free(lifetime);
}

static struct lifetime *get_lifetime(struct flight_plan *plan, GHashTable *table, gpointer key)
{
	struct lifetime *lifetime = key ? g_hash_table_lookup(table, key) : NULL;

	if (lifetime || !key)
		return lifetime;
	lifetime = g_new(struct lifetime, 1);
	*lifetime = (struct lifetime){
		.object = table == plan->objects ? object__ref(key) : NULL,
		.changes = g_array_new(FALSE, FALSE, sizeof(guint)),
		.needs = g_ptr_array_new(),
		.born = plan->steps->len - 1,
		.ended = NEVER,
	};
	g_hash_table_insert(table, key, lifetime);
	g_ptr_array_add(plan->lifetimes, lifetime);
	return lifetime;
}

static void add_need(struct lifetime *lifetime, struct lifetime *need)
{
	if (need && need != lifetime && lifetime->needs->len < 2 * EVENT_MAX_OBJECTS &&
	    !g_ptr_array_find(lifetime->needs, need, NULL))
		g_ptr_array_add(lifetime->needs, need);
}

/* Of calls on a file itself, the first few set it up and say what the device's limits are. */
static bool changes_lifetime(const struct lifetime *lifetime, const struct event *call)
{
	if (call->failed)
		return false;
	if (!lifetime->object)
		return lifetime->changes->len < CHANGES_AT_EACH_END &&
		       call->call.route != ROUTE_MMAP;
	return !call->verb || !(call->verb->flags & (VERB_QUERY | VERB_DATA_PATH)) ||
	       event__is(call, "rdma_query");
}

static void follow_lifetime(struct flight_plan *plan, const struct event *event, guint number)
{
	struct lifetime *file = get_lifetime(plan, plan->files, GUINT_TO_POINTER(event->call.file));
	struct lifetime *lifetime =
		event->object ? get_lifetime(plan, plan->objects, event->object) : file;
	struct step *step = step_at(plan, number);
	void *site = GSIZE_TO_POINTER(call__site(event));

	/* A failed creation has no object, and gets a lifetime of its own to hold what it needs. */
	if (!event->object && event->use_count) {
		lifetime = get_lifetime(plan, plan->files, GSIZE_TO_POINTER(G_MAXSIZE - number));
		lifetime->ended = number;
	}
	step->lifetime = lifetime;
	if (!lifetime || event->kind != EVENT_CALL)
		return;
	add_need(lifetime, file);
	if (site && json__at(event->notes, "call_site"))
		g_hash_table_insert(plan->sites, site, lifetime);
	add_need(lifetime, g_hash_table_lookup(plan->sites, site));
	for (size_t i = 0; i < event->use_count; i++)
		add_need(lifetime, get_lifetime(plan, plan->objects, event->uses[i].object));
	if (event->call.route == ROUTE_CLOSE)
		lifetime->ended = number;
	else if (changes_lifetime(lifetime, event))
		g_array_append_val(lifetime->changes, number);
	step->resets = event__is(event, "modify_qp") &&
		       event__arg_number(event, "qp_state", IBV_QPS_ERR) == IBV_QPS_RESET;
}

static guint kind_of(const struct event *event)
{
	const json_t *notes = event->notes;

	if (event->kind == EVENT_CALL)
		return g_str_hash(event__verb(event)) * 4099 + (guint)event->call.err +
		       g_str_hash(json__text(notes, "origin.function", ""));
	return g_str_hash(
		json__text(notes, "event", json__text(notes, "status", event__kind_name(event))));
}

static void add_incident(struct flight_plan *plan, const struct event *event, guint number)
{
	struct incident incident = { .step = number, .kind = kind_of(event) };
	gpointer kind = GUINT_TO_POINTER(incident.kind);

	incident.rank = GPOINTER_TO_UINT(g_hash_table_lookup(plan->kinds, kind));
	g_hash_table_insert(plan->kinds, kind, GUINT_TO_POINTER(incident.rank + 1));
	g_array_append_val(plan->incidents, incident);
}

static void add_event(struct flight_plan *plan, const struct event *event)
{
	guint number = plan->steps->len;

	if (event->kind == EVENT_LOST)
		return;
	if (number && step_at(plan, number - 1)->seq == event->seq) {
		number--;
	} else {
		struct step step = { .seq = event->seq,
				     .harmless = event->harmless,
				     .mark = event__is_mark(event) };

		g_array_append_val(plan->steps, step);
		follow_lifetime(plan, event, number);
	}
	step_at(plan, number)->failure |= event__is_failure(event);
	if (event__is_failure(event) || json__flag(event->notes, "warning") ||
	    json__is_text(event->notes, "kind", "host_change"))
		add_incident(plan, event, number);
}

/* The number of the first step from @seq on. */
static guint find_step(const struct flight_plan *plan, uint64_t seq)
{
	guint low = 0, high = plan->steps->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (step_at(plan, middle)->seq < seq)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Among equals, failures come before other incidents, and later ones before earlier. */
static gint by_worth(gconstpointer left, gconstpointer right, gpointer plan)
{
	const struct incident *a = left, *b = right;
	bool a_failed = step_at(plan, a->step)->failure, b_failed = step_at(plan, b->step)->failure;

	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	if (a_failed != b_failed)
		return a_failed ? -1 : 1;
	return (a->step < b->step) - (a->step > b->step);
}

static void conclude(struct flight_plan *plan)
{
	for_each_pointer(struct lifetime, lifetime, plan->lifetimes)
		if (lifetime->object && lifetime->object->destroyed_seq)
			lifetime->ended = find_step(plan, lifetime->object->destroyed_seq);
	for_each_element(struct incident, incident, plan->incidents) {
		guint count = GPOINTER_TO_UINT(
			g_hash_table_lookup(plan->kinds, GUINT_TO_POINTER(incident->kind)));

		incident->rank = MIN(incident->rank, count - 1 - incident->rank);
	}
	g_array_sort_with_data(plan->incidents, by_worth, plan);
}

int flight_plan__read(struct flight_plan **out, const char *path)
{
	decoder_autoptr *decoder = NULL;
	int err = decoder__open(&decoder, path);
	struct flight_plan *plan;
	struct event *event;

	if (err)
		return err;
	plan = g_new0(struct flight_plan, 1);
	plan->steps = g_array_new(FALSE, FALSE, sizeof(struct step));
	plan->incidents = g_array_new(FALSE, FALSE, sizeof(struct incident));
	plan->lifetimes = g_ptr_array_new_with_free_func(free_lifetime);
	plan->objects = g_hash_table_new(NULL, NULL);
	plan->files = g_hash_table_new(NULL, NULL);
	plan->sites = g_hash_table_new(NULL, NULL);
	plan->kinds = g_hash_table_new(NULL, NULL);
	while (decoder__next(decoder, &event) > 0) {
		add_event(plan, event);
		event__unref(event);
	}
	conclude(plan);
	*out = plan;
	return 0;
}

void flight_plan__free(struct flight_plan *plan)
{
	g_array_unref(plan->steps);
	g_array_unref(plan->incidents);
	g_ptr_array_unref(plan->lifetimes);
	g_hash_table_unref(plan->objects);
	g_hash_table_unref(plan->files);
	g_hash_table_unref(plan->sites);
	g_hash_table_unref(plan->kinds);
	g_free(plan);
}

/* Keeps the creation of @lifetime, the changes that led to its state at @from, and its end. */
static void keep_history(struct flight_plan *plan, const struct lifetime *lifetime, guint from)
{
	const guint *changes = (const guint *)lifetime->changes->data;
	guint first = 0, count = 0;

	for (; count < lifetime->changes->len && changes[count] < from; count++)
		if (step_at(plan, changes[count])->resets)
			first = count;
	for (guint i = 0; i < count; i++)
		if (!i || (i >= first &&
			   (i < first + CHANGES_AT_EACH_END || i + CHANGES_AT_EACH_END >= count)))
			step_at(plan, changes[i])->kept = true;
	/* Without its end, it would seem to live for ever. */
	if (lifetime->ended < plan->steps->len && !step_at(plan, lifetime->ended)->harmless &&
	    (lifetime->object || lifetime->changes->len))
		step_at(plan, lifetime->ended)->kept = true;
}

static void keep_lifetime(struct flight_plan *plan, struct lifetime *lifetime, guint from,
			  GPtrArray *pending)
{
	g_ptr_array_add(pending, lifetime);
	while (pending->len) {
		lifetime = g_ptr_array_steal_index_fast(pending, pending->len - 1);
		if (!lifetime || lifetime->window == plan->window)
			continue;
		lifetime->window = plan->window;
		keep_history(plan, lifetime, from);
		g_ptr_array_extend(pending, lifetime->needs, NULL, NULL);
	}
}

/*
 * Harmless failures are left out: cut off from the retry that followed, one would look like a real
 * failure.
 */
static void keep_window(struct flight_plan *plan, guint from, guint to, unsigned objects)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();

	plan->window++;
	for (guint i = from; i < to; i++) {
		struct step *step = step_at(plan, i);

		if (!step->harmless) {
			step->kept = true;
			keep_lifetime(plan, step->lifetime, from, pending);
		}
	}
	for (guint i = plan->lifetimes->len; objects && i--;) {
		struct lifetime *lifetime = plan->lifetimes->pdata[i];

		if (lifetime->born < from && lifetime->ended >= from) {
			keep_lifetime(plan, lifetime, from, pending);
			objects--;
		}
	}
}

/* Without its own mark, a step would seem to belong to an earlier section. */
static void keep_marks(struct flight_plan *plan)
{
	bool wanted = false;

	for (guint i = plan->steps->len; i--;) {
		struct step *step = step_at(plan, i);

		step->kept |= step->mark && wanted;
		wanted = !step->mark && (wanted || step->kept);
	}
}

uint64_t flight_plan__choose(struct flight_plan *plan, const struct flight_budget *budget)
{
	guint count = plan->steps->len;
	uint64_t failures_shed = 0;

	for (guint i = 0; i < count; i++)
		step_at(plan, i)->kept = false;
	for (guint i = 0; i < MIN(plan->incidents->len, budget->incidents); i++) {
		guint step = g_array_index(plan->incidents, struct incident, i).step;

		keep_window(plan, step - MIN(step, budget->context),
			    MIN(step + budget->context + 1, count), budget->objects);
	}
	keep_window(plan, count - MIN(count, budget->recent), count, budget->objects);
	keep_marks(plan);
	for (guint i = 0; i < count; i++)
		failures_shed += step_at(plan, i)->failure && !step_at(plan, i)->kept;
	return failures_shed;
}

bool flight_plan__keeps(const struct flight_plan *plan, uint64_t seq)
{
	guint number = find_step(plan, seq);

	return number < plan->steps->len && step_at(plan, number)->seq == seq &&
	       step_at(plan, number)->kept;
}
