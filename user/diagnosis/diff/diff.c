/* Pairs the requests of two runs, and finds the first that ended differently. */
#include "diagnosis/diff/diff.h"

#include <inttypes.h>
#include <string.h>

#include "diagnosis/diff/diff_context.h"
#include "util/error.h"

#define MOST_OTHER_REQUESTS 12
/* A distance between two calls that no number of differing arguments reaches. */
#define ANOTHER_STEP 1000

struct diff {
	struct profile runs[SIDES];
	GPtrArray *differences;
	GHashTable *paired; /* the requests that a difference has dealt with */
};

/* A failure that the other run does not share. */
struct parting {
	enum side side;
	const struct request *request;
	const struct outcome_count *outcome;
};

/* More of the same failure is no difference, unless the other run got something else instead. */
static bool is_shared(const struct request *request, const struct outcome_count *outcome,
		      const struct request *twin)
{
	uint64_t theirs = request__count(twin, outcome->outcome);

	return theirs && (theirs >= outcome->count ||
			  twin->count - theirs <= request->count - outcome->count);
}

static bool find_parting(const struct diff *diff, enum side side, struct parting *first)
{
	for_each_pointer(const struct request, request, diff->runs[side].requests) {
		const struct request *twin = profile__find(&diff->runs[!side], request->key);

		for_each_element(const struct outcome_count, outcome, request->outcomes)
			if (outcome->failure && !is_shared(request, outcome, twin) &&
			    (!first->outcome || outcome->first_seq < first->outcome->first_seq))
				*first = (struct parting){ side, request, outcome };
	}
	return first->outcome;
}

static bool argument_differs(const struct event *a, const struct event *b,
			     const struct field *field)
{
	struct value left = { 0 }, right = { 0 };

	event__arg(a, field, &left);
	event__arg(b, field, &right);
	return memcmp(&left, &right, sizeof(left));
}

static unsigned count_differences(const struct event *a, const struct event *b)
{
	unsigned count = 0;

	/* Moves to different states are different steps, however alike they are otherwise. */
	for_each_field(field, a->verb->args)
		if (field__is_repeatable(field) && argument_differs(a, b, field))
			count += strcmp(field->name, "qp_state") ? 1 : ANOTHER_STEP;
	return count;
}

/* Whether the run on @side made @request more often than the other, so that one lacks a partner. */
static bool is_spare(const struct diff *diff, enum side side, const struct request *request)
{
	const struct request *twin = profile__find(&diff->runs[!side], request->key);

	return !twin || twin->count < request->count;
}

/* The request on @side that is most like @wanted, from the other side. Spare ones come first. */
static const struct request *find_nearest(const struct diff *diff, enum side side,
					  const struct request *wanted, bool only_spare)
{
	const struct request *nearest = NULL;
	unsigned least = UINT_MAX;

	for_each_pointer(const struct request, request, diff->runs[side].requests) {
		unsigned distance;

		if (!wanted->example->verb || request->example->verb != wanted->example->verb ||
		    g_hash_table_contains(diff->paired, request) ||
		    (only_spare && !is_spare(diff, side, request)))
			continue;
		distance = count_differences(wanted->example, request->example);
		if (distance >= ANOTHER_STEP)
			continue;
		distance += is_spare(diff, side, request) ? 0 : ANOTHER_STEP;
		if (distance < least) {
			least = distance;
			nearest = request;
		}
	}
	return nearest;
}

static json_t *argument_json(const struct event *call, const struct field *field, GString *text)
{
	struct value value;

	if (!event__arg(call, field, &value)) {
		g_string_append(text, "not given");
		return NULL;
	}
	value__format(text, field, &value);
	return value__json(field, &value);
}

/* Replaces the text of @difference. Takes @text. */
static void reword(struct difference *difference, char *text)
{
	g_free(difference->text);
	difference->text = text;
}

static void add_argument(struct diff *diff, struct event *const calls[SIDES],
			 const struct field *field)
{
	GString *text = g_string_new(NULL);
	struct difference *difference;
	json_t *good, *bad;

	g_string_printf(text, "%s %s: ", event__verb(calls[GOOD]), field->name);
	good = argument_json(calls[GOOD], field, text);
	bad = argument_json(calls[BAD], field, g_string_append(text, " -> "));
	g_string_append_printf(text, " (calls %" PRIu64 " and %" PRIu64 ")", calls[GOOD]->seq,
			       calls[BAD]->seq);
	difference = diff__add(diff->differences, TOPIC_ARGUMENT, field->name, good, bad);
	reword(difference, g_string_free(text, FALSE));
	for (enum side side = GOOD; side < SIDES; side++)
		difference->events[side] = event__ref(calls[side]);
}

/* Network addresses differ between any two hosts, and matter only at the call that failed. */
static void add_arguments(struct diff *diff, struct event *const calls[SIDES], bool addresses)
{
	for_each_field(field, calls[GOOD]->verb ? calls[GOOD]->verb->args : NULL) {
		bool address = field->type == FIELD_GID || field->type == FIELD_SOCKADDR;

		if ((address ? addresses : field__is_repeatable(field)) &&
		    argument_differs(calls[GOOD], calls[BAD], field))
			add_argument(diff, calls, field);
	}
}

static void add_outcome(struct diff *diff, const char *name, struct event *const events[SIDES])
{
	struct difference *difference =
		diff__add(diff->differences, TOPIC_OUTCOME, name,
			  events[GOOD] ? json_string(event__outcome(events[GOOD])) : NULL,
			  events[BAD] ? json_string(event__outcome(events[BAD])) : NULL);

	difference->decisive = true;
	for (enum side side = GOOD; side < SIDES; side++)
		difference->events[side] = events[side] ? event__ref(events[side]) : NULL;
	if (events[GOOD] && events[BAD])
		add_arguments(diff, events, true);
}

/* Which making of @twin to show: the same one, unless that failed in the same way as well. */
static uint64_t partner_ordinal(const struct parting *parting, const struct request *twin)
{
	if (request__count(twin, parting->outcome->outcome))
		for_each_element(const struct outcome_count, other, twin->outcomes)
			if (other->outcome != parting->outcome->outcome)
				return other->first_ordinal;
	return MIN(parting->outcome->first_ordinal, twin->count - 1);
}

static int add_parting(struct diff *diff, const struct parting *parting)
{
	struct profile *ours = &diff->runs[parting->side], *theirs = &diff->runs[!parting->side];
	const struct request *twin = profile__find(theirs, parting->request->key);
	struct event *events[SIDES] = { NULL };
	int err = profile__visit(ours, parting->request, parting->outcome->first_ordinal);

	if (!twin)
		twin = find_nearest(diff, !parting->side, parting->request, false);
	if (!err && twin)
		err = profile__visit(theirs, twin, partner_ordinal(parting, twin));
	if (err)
		return err;
	events[parting->side] = ours->event;
	events[!parting->side] = twin ? theirs->event : NULL;
	add_outcome(diff, parting->request->name, events);
	g_hash_table_add(diff->paired, (gpointer)parting->request);
	g_hash_table_add(diff->paired, (gpointer)twin);
	return 0;
}

/* Whether a program makes such a call by its own choice, and in every run that goes alike. */
static bool is_deliberate(const struct request *request)
{
	const struct event *call = request->example;

	return call->kind == EVENT_CALL && call->verb &&
	       !(call->verb->flags &
		 (VERB_QUERY | VERB_INTERNAL | VERB_DATA_PATH | VERB_DESTROYS)) &&
	       !event__is(call, "rdma_get_cm_event") && !event__is(call, "rdma_disconnect") &&
	       !event__is(call, "rdma_notify");
}

/* Whether @run has a call of the same verb as @call, to the same state if it has one. */
static bool has_step(const struct profile *run, const struct event *call)
{
	for_each_pointer(const struct request, other, run->requests)
		if (other->example->verb == call->verb &&
		    count_differences(call, other->example) < ANOTHER_STEP)
			return true;
	return false;
}

static void add_lone_request(struct diff *diff, enum side side, const struct request *request)
{
	const struct event *call = request->example;
	const struct field *state = fields__named(call->verb->args, "qp_state");
	g_autoptr(GString) name = g_string_new(request->name);
	struct difference *difference;
	json_t *counts[SIDES];
	struct value value;

	if (state && event__arg(call, state, &value))
		value__format(g_string_append(name, " to "), state, &value);
	counts[side] = json_integer((json_int_t)request->count);
	counts[!side] = json_integer(0);
	difference =
		diff__add(diff->differences, TOPIC_CALLS, name->str, counts[GOOD], counts[BAD]);
	reword(difference, g_strdup_printf("%s, as at call %" PRIu64 ", is only in the %s run",
					   name->str, call->seq, side == GOOD ? "good" : "bad"));
	difference->decisive = !diff->runs[!side].incomplete && !has_step(&diff->runs[!side], call);
}

/* Requests that only the run on @side made, before its call @limit. */
static void add_other_requests(struct diff *diff, enum side side, uint64_t limit)
{
	const GPtrArray *requests = diff->runs[side].requests;

	for (guint i = 0, added = 0; i < requests->len && added < MOST_OTHER_REQUESTS; i++) {
		const struct request *request = requests->pdata[i], *nearest;
		struct event *calls[SIDES];

		if (request->example->seq >= limit || !is_deliberate(request) ||
		    profile__find(&diff->runs[!side], request->key) ||
		    !g_hash_table_add(diff->paired, (gpointer)request))
			continue;
		added++;
		nearest = find_nearest(diff, !side, request, true);
		if (!nearest) {
			add_lone_request(diff, side, request);
			continue;
		}
		g_hash_table_add(diff->paired, (gpointer)nearest);
		calls[side] = request->example;
		calls[!side] = nearest->example;
		add_arguments(diff, calls, false);
	}
}

static int compare_runs(struct diff *diff)
{
	struct parting parting = { 0 };
	bool parted = find_parting(diff, BAD, &parting) || find_parting(diff, GOOD, &parting);
	int err = parted ? add_parting(diff, &parting) : 0;

	if (err)
		return err;
	for (int side = BAD; side >= GOOD; side--) {
		const struct profile *run = &diff->runs[side];

		/* What a program does after a failure differs because of it. */
		add_other_requests(diff, side, parted && run->event ? run->event->seq : UINT64_MAX);
		if (run->incomplete)
			notice("warning: not every call of %s could be compared", run->path);
	}
	diff__add_context(diff->differences, diff->runs);
	return 0;
}

static void free_difference(void *data)
{
	struct difference *difference = data;

	for (enum side side = GOOD; side < SIDES; side++) {
		json_decref(difference->values[side]);
		event__unref(difference->events[side]);
	}
	g_free(difference->text);
	g_free(difference->name);
	g_free(difference);
}

int diff__recordings(const char *good, const char *bad, GPtrArray **differences)
{
	g_autoptr(GHashTable) paired = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(free_difference);
	struct diff diff = { .differences = found, .paired = paired };
	int err = profile__read(&diff.runs[GOOD], good);

	if (!err)
		err = profile__read(&diff.runs[BAD], bad);
	if (!err)
		err = compare_runs(&diff);
	if (!err)
		*differences = g_steal_pointer(&found);
	profile__clear(&diff.runs[GOOD]);
	profile__clear(&diff.runs[BAD]);
	return err;
}
