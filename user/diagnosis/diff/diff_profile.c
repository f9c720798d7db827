/* Counts a recording's requests and their outcomes. */
#include "diagnosis/diff/diff_profile.h"

#include "recording/decode/decoder.h"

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

static struct outcome_count *find_outcome(const struct request *request, const char *outcome)
{
	for_each_element(struct outcome_count, known, request->outcomes)
		if (known->outcome == outcome)
			return known;
	return NULL;
}

uint64_t request__count(const struct request *request, const char *outcome)
{
	const struct outcome_count *found = request ? find_outcome(request, outcome) : NULL;

	return found ? found->count : 0;
}

struct request *profile__find(const struct profile *profile, uint64_t key)
{
	return g_hash_table_lookup(profile->by_key, &key);
}

static void free_request(gpointer data)
{
	struct request *request = data;

	event__unref(request->example);
	g_array_unref(request->outcomes);
	g_free(request);
}

static struct request *get_request(struct profile *profile, struct event *event)
{
	uint64_t key = call__key(event, SAME_REQUEST);
	struct request *request = profile__find(profile, key);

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
		.outcomes = g_array_new(FALSE, FALSE, sizeof(struct outcome_count)),
	};
	g_ptr_array_add(profile->requests, request);
	g_hash_table_add(profile->by_key, request);
	return request;
}

static void count_outcome(struct request *request, const struct event *event)
{
	struct outcome_count first = { event__outcome(event), event__is_failure(event), 1,
				       event->seq, request->count++ };
	struct outcome_count *known = find_outcome(request, first.outcome);

	if (!known) {
		if (request->outcomes->len < MAX_OUTCOMES)
			g_array_append_val(request->outcomes, first);
		return;
	}
	first.count += known->count;
	if (first.failure && !known->failure)
		*known = first;
	known->count = first.count;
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

static void take_place(struct profile *profile, struct event *event)
{
	event__unref(profile->event);
	profile->event = event__ref(event);
}

/* The host keeps its facts as they were where the decoder stopped. */
static void take_host(struct profile *profile, const struct decoder *decoder)
{
	host__unref(profile->host);
	profile->host = g_rc_box_acquire(decoder__host(decoder));
}

static void add_event(struct profile *profile, struct event *event)
{
	struct request *request = is_compared(event) ? get_request(profile, event) : NULL;

	profile->incomplete |= event->kind == EVENT_LOST;
	if (request)
		count_outcome(request, event);
	if (event->process->json && (event->device || !profile->event))
		take_place(profile, event);
	if (event->device && !event->failed &&
	    (event__is(event, "query_device") || event__is(event, "query_port")))
		keep_query(profile, event);
}

int profile__read(struct profile *profile, const char *path)
{
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int status;

	*profile = (struct profile){
		.path = path,
		.requests = g_ptr_array_new_with_free_func(free_request),
		.by_key = g_hash_table_new(g_int64_hash, g_int64_equal),
		.queries =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
	};
	status = decoder__open(&decoder, path);
	if (status)
		return status;
	while ((status = decoder__next(decoder, &event)) > 0) {
		add_event(profile, event);
		event__unref(event);
	}
	take_host(profile, decoder);
	return status;
}

int profile__visit(struct profile *profile, const struct request *request, uint64_t ordinal)
{
	decoder_autoptr *decoder = NULL;
	int status = decoder__open(&decoder, profile->path);
	bool found = false;
	struct event *event;

	if (status)
		return status;
	take_place(profile, request->example);
	while (!found && (status = decoder__next(decoder, &event)) > 0) {
		found = is_compared(event) && call__key(event, SAME_REQUEST) == request->key &&
			!ordinal--;
		if (found)
			take_place(profile, event);
		event__unref(event);
	}
	take_host(profile, decoder);
	return MIN(status, 0);
}

void profile__clear(struct profile *profile)
{
	if (!profile->requests)
		return;
	g_hash_table_unref(profile->by_key);
	g_ptr_array_unref(profile->requests);
	g_hash_table_unref(profile->queries);
	host__unref(profile->host);
	event__unref(profile->event);
}
