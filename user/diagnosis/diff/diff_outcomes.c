/* Finds the failures that only one of two runs has, each with what the other run got instead. */
#include <inttypes.h>

#include "diagnosis/diff/diff_match.h"
#include "diagnosis/diff/diff_private.h"
#include "util/json.h"

/* Of one step and outcome. Further requests are counted with the last of these. */
#define MOST_LISTED 10

/* A failure that the other run does not share. */
struct parting {
	enum side side;
	guint section; /* its place in the bad run, or after those in the good one */
	const struct request *requests[SIDES];
	const struct outcome_count *outcomes[SIDES]; /* NULL where there is nothing like it */
};

/* More of the same failure is no difference, unless the other run got something else instead. */
static bool is_shared(const struct outcome_count *failure, const struct request *request,
		      const struct request *other)
{
	uint64_t theirs = outcomes__count(other->outcomes, failure->outcome);

	return theirs && (theirs >= failure->count ||
			  other->count - theirs <= request->count - failure->count);
}

/* Equal for events of @step that ended alike and agree in all that is not random. Free it. */
static char *steady_key(const struct diff *diff, const struct request_step *step,
			const struct event *event)
{
	GString *key = g_string_new(NULL);

	g_string_printf(key, "%" PRIx64 " %s", step->key, event__outcome(event));
	for_each_field(field, event->verb ? event->verb->args : NULL) {
		struct value value = { 0 };

		if (diff__is_steady(diff, field))
			event__arg(event, field, &value);
		g_string_append_printf(key, " %" PRIx64, value.number);
	}
	return g_string_free(key, FALSE);
}

static GHashTable *list_failures(const struct diff *diff, enum side side)
{
	GHashTable *keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for_each_pointer(const struct request, request, diff->runs[side].requests)
		for_each_element(const struct outcome_count, outcome, request->outcomes)
			if (outcome->failure)
				g_hash_table_add(keys,
						 steady_key(diff, request->step, outcome->first));
	return keys;
}

/* Where values are random, the other run's like failure has other arguments. */
static bool is_shared_by_step(const struct diff *diff, enum side side,
			      const struct request *request, const struct outcome_count *failure,
			      GHashTable *their_failures)
{
	const struct request_step *other = profile__step(&diff->runs[!side], request->step);
	uint64_t theirs = other ? outcomes__count(other->outcomes, failure->outcome) : 0;
	g_autofree char *key = steady_key(diff, request->step, failure->first);

	return theirs >= outcomes__count(request->step->outcomes, failure->outcome) ||
	       (theirs && !request->partner && g_hash_table_size(diff->random)) ||
	       g_hash_table_contains(their_failures, key);
}

/* What @other got in place of @request's @failure: if it can be, more of it than @request did. */
static const struct outcome_count *find_instead(const struct outcome_count *failure,
						const struct request *request,
						const struct request *other)
{
	const struct outcome_count *any = NULL;

	for_each_element(const struct outcome_count, outcome, other->outcomes) {
		if (outcome->outcome == failure->outcome)
			continue;
		if (outcome->count > outcomes__count(request->outcomes, outcome->outcome))
			return outcome;
		any = any ?: outcome;
	}
	return request->example->kind == EVENT_CALL ? any : NULL;
}

static void consider(const struct diff *diff, enum side side, const struct request *request,
		     const struct outcome_count *failure, GHashTable *their_failures,
		     GArray *partings)
{
	const struct profile *theirs = &diff->runs[!side];
	const struct request *other = request->twin ?: request->partner;
	const char *mark = request->step->mark;
	struct parting parting = { side, profile__place(&diff->runs[BAD], mark) };

	if ((other && is_shared(failure, request, other)) ||
	    (!request->twin && is_shared_by_step(diff, side, request, failure, their_failures)) ||
	    (mark && theirs->incomplete && !profile__place(theirs, mark)))
		return;
	if (mark && !parting.section)
		parting.section =
			diff->runs[BAD].marks->len + profile__place(&diff->runs[GOOD], mark);
	other = other ?: request__nearest(request, theirs);
	parting.requests[side] = request;
	parting.requests[!side] = other;
	parting.outcomes[side] = failure;
	parting.outcomes[!side] = other ? find_instead(failure, request, other) : NULL;
	g_array_append_val(partings, parting);
}

static gint by_place(gconstpointer a, gconstpointer b)
{
	const struct parting *left = a, *right = b;
	uint64_t left_seq = left->outcomes[left->side]->first->seq;
	uint64_t right_seq = right->outcomes[right->side]->first->seq;

	if (left->section != right->section)
		return left->section < right->section ? -1 : 1;
	if (left->side != right->side)
		return left->side == BAD ? -1 : 1;
	return (left_seq > right_seq) - (left_seq < right_seq);
}

static const char *outcome_on(const struct parting *parting, enum side side)
{
	return parting->outcomes[side] ? parting->outcomes[side]->outcome : NULL;
}

/* Equal for partings in one step with the same outcomes. The caller frees it. */
static char *kind_of(const struct parting *parting)
{
	return g_strdup_printf("%" PRIx64 " %p %p", parting->requests[parting->side]->step->key,
			       outcome_on(parting, GOOD), outcome_on(parting, BAD));
}

/* Equal if they also agree in all that is not random, whichever run they were found from. */
static char *key_of(const struct diff *diff, const struct parting *parting)
{
	const struct event *event = (parting->outcomes[BAD] ?: parting->outcomes[GOOD])->first;
	g_autofree char *kind = kind_of(parting);
	g_autofree char *steady = steady_key(diff, parting->requests[parting->side]->step, event);

	return g_strjoin(" ", kind, steady, json__text(event->notes, "origin.function", ""), NULL);
}

/* Where the other run always ended one way, the same making of the request stands beside it. */
static struct difference *add_outcome(struct diff *diff, const struct parting *parting,
				      GArray *const makings[SIDES])
{
	const struct request *request = parting->requests[parting->side];
	const struct request *other = parting->requests[!parting->side];
	struct difference *difference = diff__add(diff->differences, TOPIC_OUTCOME, request->name,
						  json__string(outcome_on(parting, GOOD)),
						  json__string(outcome_on(parting, BAD)));

	difference->decisive = true;
	difference->mark = request->step->mark;
	difference->count = 0;
	for (enum side side = GOOD; side < SIDES; side++)
		if (parting->outcomes[side])
			difference->events[side] = event__ref(parting->outcomes[side]->first);
	if (parting->outcomes[!parting->side] && other->outcomes->len == 1) {
		struct making making = { other,
					 MIN(parting->outcomes[parting->side]->first_ordinal,
					     other->count - 1),
					 &difference->events[!parting->side] };

		if (making.ordinal)
			g_array_append_val(makings[!parting->side], making);
	}
	return difference;
}

/* The differences of one kind_of() so far. */
struct listed {
	unsigned count;
	enum side side;
	struct difference *last;
};

static void add_partings(struct diff *diff, const GArray *partings, GArray *const makings[SIDES])
{
	g_autoptr(GHashTable) kinds =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for_each_element(const struct parting, parting, partings) {
		g_autofree char *kind = kind_of(parting), *key = key_of(diff, parting);
		struct difference *difference = g_hash_table_lookup(keys, key);
		struct listed *listed = g_hash_table_lookup(kinds, kind);

		if (!listed) {
			listed = g_memdup2(&(struct listed){ .side = parting->side },
					   sizeof(*listed));
			g_hash_table_insert(kinds, g_steal_pointer(&kind), listed);
		}
		/* Two different failures of one request are found from both runs. */
		if (difference && listed->side != parting->side)
			continue;
		if (!difference && listed->count++ < MOST_LISTED) {
			listed->last = add_outcome(diff, parting, makings);
			g_hash_table_insert(keys, g_steal_pointer(&key), listed->last);
		}
		(difference ?: listed->last)->count += parting->outcomes[parting->side]->count;
	}
}

int diff__add_outcomes(struct diff *diff)
{
	g_autoptr(GArray) partings = g_array_new(FALSE, FALSE, sizeof(struct parting));
	g_autoptr(GArray) good = g_array_new(FALSE, FALSE, sizeof(struct making));
	g_autoptr(GArray) bad = g_array_new(FALSE, FALSE, sizeof(struct making));

	for (enum side side = GOOD; side < SIDES; side++) {
		g_autoptr(GHashTable) theirs = list_failures(diff, !side);

		for_each_pointer(const struct request, request, diff->runs[side].requests)
			for_each_element(const struct outcome_count, outcome, request->outcomes)
				if (outcome->failure)
					consider(diff, side, request, outcome, theirs, partings);
	}
	g_array_sort(partings, by_place);
	add_partings(diff, partings, (GArray *[]){ good, bad });
	return profile__fetch(&diff->runs[GOOD], good) ?: profile__fetch(&diff->runs[BAD], bad);
}
