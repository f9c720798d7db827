/* Counts a recording's requests and their outcomes. */
#include "diagnosis/diff/diff_profile.h"

#include "diagnosis/diff/diff_tree.h"
#include "recording/decode/decoder.h"
#include "util/json.h"

#define MAX_REQUESTS 100000
#define MAX_OUTCOMES 64

/* How many work requests a disconnect flushes is a matter of timing. */
static bool is_compared(const struct event *event)
{
	if (event->kind == EVENT_CALL)
		return !event->harmless || event->recovered;
	return event->kind != EVENT_LOST && event->kind != EVENT_OTHER &&
	       !notification__completes(event__notification(event), IBV_WC_WR_FLUSH_ERR);
}

static struct outcome_count *find_outcome(const GArray *outcomes, const char *outcome)
{
	for_each_element(struct outcome_count, known, outcomes)
		if (known->outcome == outcome)
			return known;
	return NULL;
}

uint64_t outcomes__count(const GArray *outcomes, const char *outcome)
{
	const struct outcome_count *found = find_outcome(outcomes, outcome);

	return found ? found->count : 0;
}

const struct outcome_count *request__failure(const struct request *request)
{
	for_each_element(const struct outcome_count, known, request->outcomes)
		if (known->failure)
			return known;
	return NULL;
}

struct request *profile__request(const struct profile *profile, const struct request *other)
{
	return g_hash_table_lookup(profile->by_key, &other->key);
}

struct request_step *profile__step(const struct profile *profile, const struct request_step *other)
{
	return g_hash_table_lookup(profile->steps, &other->key);
}

guint profile__place(const struct profile *profile, const char *mark)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(profile->mark_places, mark));
}

static void clear_outcome(gpointer data)
{
	event__unref(((struct outcome_count *)data)->first);
}

static GArray *new_outcomes(void)
{
	GArray *outcomes = g_array_new(FALSE, FALSE, sizeof(struct outcome_count));

	g_array_set_clear_func(outcomes, clear_outcome);
	return outcomes;
}

static void free_request(gpointer data)
{
	struct request *request = data;

	event__unref(request->example);
	g_array_unref(request->outcomes);
	g_free(request);
}

static void free_step(gpointer data)
{
	struct request_step *step = data;

	g_ptr_array_unref(step->requests);
	g_array_unref(step->outcomes);
	g_free(step);
}

static uint64_t in_section(const struct profile *profile, const struct event *event, uint64_t key)
{
	return key + (profile->by_mark ? (uintptr_t)event->mark * 0x9e3779b97f4a7c15u : 0);
}

static uint64_t request_key(const struct profile *profile, const struct event *event)
{
	uint64_t key = call__key(event, SAME_REQUEST);

	if (event->kind == EVENT_COMPLETION)
		key += g_str_hash(json__text(event->notes, "work_request.opcode", ""));
	return in_section(profile, event, key);
}

/* What has no fields to compare is like nothing but itself. */
static struct request_step *get_step(struct profile *profile, const struct event *event)
{
	uint64_t state = event__arg_number(event, "qp_state", UINT8_MAX);
	uint64_t key = event->verb ?
			       in_section(profile, event, (uintptr_t)event->verb ^ state << 56) :
			       request_key(profile, event);
	struct request_step *step = g_hash_table_lookup(profile->steps, &key);

	if (step)
		return step;
	step = g_new(struct request_step, 1);
	*step = (struct request_step){ key, profile->by_mark ? event->mark : NULL,
				       g_ptr_array_new(), new_outcomes() };
	g_hash_table_add(profile->steps, step);
	return step;
}

static struct request *get_request(struct profile *profile, struct event *event)
{
	uint64_t key = request_key(profile, event);
	struct request *request = g_hash_table_lookup(profile->by_key, &key);

	if (request)
		return request;
	if (profile->requests->len >= (event->failed ? 2 : 1) * (guint)MAX_REQUESTS) {
		profile->incomplete = true;
		return NULL;
	}
	request = g_new(struct request, 1);
	*request = (struct request){
		.key = key,
		.name = g_intern_string(event->kind == EVENT_CALL ? event__verb(event) :
								    event__kind_name(event)),
		.example = event__ref(event),
		.step = get_step(profile, event),
		.outcomes = new_outcomes(),
	};
	request->place = request->step->requests->len;
	g_ptr_array_add(request->step->requests, request);
	g_ptr_array_add(profile->requests, request);
	g_hash_table_add(profile->by_key, request);
	return request;
}

/* A real failure replaces a recovered one as the example of its outcome. */
static void count_outcome(GArray *outcomes, const char *outcome, struct event *event,
			  uint64_t ordinal)
{
	struct outcome_count *known = find_outcome(outcomes, outcome);
	struct outcome_count fresh = { outcome, event__is_failure(event), 1, event, ordinal };

	if (known && (known->failure || !fresh.failure)) {
		known->count++;
	} else if (known) {
		fresh.count += known->count;
		event__unref(known->first);
		event__ref(event);
		*known = fresh;
	} else if (outcomes->len < MAX_OUTCOMES) {
		event__ref(event);
		g_array_append_val(outcomes, fresh);
	}
}

static void keep_query(struct profile *profile, struct event *call)
{
	GPtrArray *queries = g_hash_table_lookup(profile->queries, call->device);
	guint place = 0;

	if (!queries)
		g_hash_table_insert(profile->queries, (void *)call->device,
				    queries = events__new());
	while (place < queries->len && ((struct event *)queries->pdata[place])->verb != call->verb)
		place++;
	if (place < queries->len)
		g_ptr_array_remove_index(queries, place);
	g_ptr_array_insert(queries, (int)place, event__ref(call));
}

static void add_event(struct profile *profile, struct event *event)
{
	struct request *request = is_compared(event) ? get_request(profile, event) : NULL;

	profile->incomplete |= event->kind == EVENT_LOST;
	if (request) {
		const char *outcome = event__outcome(event);

		count_outcome(request->outcomes, outcome, event, request->count++);
		count_outcome(request->step->outcomes, outcome, event, 0);
	}
	if (profile->by_mark && event->mark && !profile__place(profile, event->mark)) {
		g_ptr_array_add(profile->marks, (char *)event->mark);
		g_hash_table_insert(profile->mark_places, (char *)event->mark,
				    GUINT_TO_POINTER(profile->marks->len));
	}
	if (event->process->json && (event->device || !profile->event)) {
		event__unref(profile->event);
		profile->event = event__ref(event);
	}
	if (event->device && !event->failed &&
	    (event__is(event, "query_device") || event__is(event, "query_port")))
		keep_query(profile, event);
}

int profile__read(struct profile *profile, const char *path, bool by_mark)
{
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int status;

	*profile = (struct profile){
		.path = path,
		.by_mark = by_mark,
		.marks = g_ptr_array_new(),
		.traced = events__new(),
		.mark_places = g_hash_table_new(NULL, NULL),
		.requests = g_ptr_array_new_with_free_func(free_request),
		.by_key = g_hash_table_new(g_int64_hash, g_int64_equal),
		.steps = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_step, NULL),
		.queries =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
	};
	status = decoder__open(&decoder, path);
	if (status)
		return status;
	profile->host = g_rc_box_acquire(decoder__host(decoder));
	while ((status = decoder__next(decoder, &event)) > 0) {
		add_event(profile, event);
		tree_diff__collect(profile->traced, event);
		event__unref(event);
	}
	return status;
}

/* The makings that are wanted of one request. */
struct wanted {
	uint64_t key; /* first, for g_int64_hash() */
	uint64_t seen;
	GSList *makings;
};

static void free_wanted(gpointer data)
{
	g_slist_free(((struct wanted *)data)->makings);
	g_free(data);
}

/* Returns how many makings @event is. */
static guint hand_out(struct wanted *wanted, struct event *event)
{
	guint found = 0;

	for (const GSList *link = wanted->makings; link; link = link->next) {
		const struct making *making = link->data;

		if (making->ordinal != wanted->seen)
			continue;
		event__unref(*making->event);
		*making->event = event__ref(event);
		found++;
	}
	wanted->seen++;
	return found;
}

int profile__fetch(const struct profile *profile, const GArray *makings)
{
	g_autoptr(GHashTable) table =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, free_wanted, NULL);
	decoder_autoptr *decoder = NULL;
	guint left = makings->len;
	int status = left ? decoder__open(&decoder, profile->path) : 0;

	for_each_element(struct making, making, makings) {
		struct wanted *wanted = g_hash_table_lookup(table, &making->request->key);

		if (!wanted) {
			wanted = g_memdup2(&(struct wanted){ making->request->key },
					   sizeof(*wanted));
			g_hash_table_add(table, wanted);
		}
		wanted->makings = g_slist_prepend(wanted->makings, making);
	}
	for (struct event *event;
	     left && status >= 0 && (status = decoder__next(decoder, &event)) > 0;
	     event__unref(event)) {
		uint64_t key = request_key(profile, event);
		struct wanted *wanted = g_hash_table_lookup(table, &key);

		left -= wanted && is_compared(event) ? hand_out(wanted, event) : 0;
	}
	return MIN(status, 0);
}

void profile__clear(struct profile *profile)
{
	if (!profile->requests)
		return;
	g_hash_table_unref(profile->steps);
	g_hash_table_unref(profile->by_key);
	g_ptr_array_unref(profile->requests);
	g_hash_table_unref(profile->mark_places);
	g_ptr_array_unref(profile->marks);
	g_ptr_array_unref(profile->traced);
	g_hash_table_unref(profile->queries);
	host__unref(profile->host);
	event__unref(profile->event);
	*profile = (struct profile){ 0 };
}
