/* Pairs the requests of two runs, and learns from the pairs which arguments are drawn at random. */
#include "diagnosis/diff/diff_match.h"

#include <string.h>

/* A counterpart is looked for this far from a request's own place in its step. */
#define REACH 32
/* Distances that no number of differing arguments reaches. */
#define OTHER_OUTCOME 1000
#define TAKEN 2000
/* Random values rarely all move in one direction this many times. */
#define MOST_DELIBERATE_CHANGES 6

/* How a field differs between partners that ended alike. */
struct changes {
	bool rose, fell;
	unsigned count;
	uint64_t distinct[MOST_DELIBERATE_CHANGES];
};

bool calls__differ_in(const struct event *a, const struct event *b, const struct field *field)
{
	struct value left = { 0 }, right = { 0 };

	event__arg(a, field, &left);
	event__arg(b, field, &right);
	return memcmp(&left, &right, sizeof(left));
}

static const char *failure_of(const struct request *request)
{
	const struct outcome_count *failure = request__failure(request);

	return failure ? failure->outcome : NULL;
}

/* Whether its run made it more often than the other did, and nothing stands for it there yet. */
static bool is_free(const struct request *request)
{
	return !request->partner && (!request->twin || request->twin->count < request->count);
}

/* It need not count beyond @limit. */
static unsigned distance(const struct request *wanted, const struct request *other, unsigned limit)
{
	unsigned count = (is_free(other) ? 0 : TAKEN) +
			 (failure_of(wanted) == failure_of(other) ? 0 : OTHER_OUTCOME);

	/* Among those that are taken, a failure is best compared with what succeeded. */
	if (!is_free(other))
		count = TAKEN + (failure_of(other) ? OTHER_OUTCOME : 0);
	for_each_field(field, wanted->example->verb->args) {
		if (count >= limit)
			break;
		count += calls__differ_in(wanted->example, other->example, field) &&
			 field__is_repeatable(field);
	}
	return count;
}

struct request *request__nearest(const struct request *wanted, const struct profile *run)
{
	const struct request_step *step = profile__step(run, wanted->step);
	struct request *nearest = NULL;
	unsigned least = UINT_MAX;

	/* Outwards from the same place, so that of equals the closest in order wins. */
	for (guint i = 0; step && wanted->example->verb && i <= 2 * REACH && least > 1; i++) {
		guint middle = MIN(wanted->place, step->requests->len - 1);
		guint place = i % 2 ? middle - (i + 1) / 2 : middle + i / 2;
		struct request *other =
			place < step->requests->len ? step->requests->pdata[place] : NULL;
		unsigned far = other ? distance(wanted, other, least) : UINT_MAX;

		if (far < least) {
			least = far;
			nearest = other;
		}
	}
	return nearest;
}

static uint64_t count_failures(const struct request_step *step)
{
	uint64_t count = 0;

	for_each_element(const struct outcome_count, outcome, step->outcomes)
		count += outcome->failure ? outcome->count : 0;
	return count;
}

/*
 * Failures choose first, and first in the run that has fewer in their step: those that are then
 * left over in the other run are the ones that it has in addition.
 */
static int turn_of(const struct request *request, const struct profile *other)
{
	const struct request_step *theirs = profile__step(other, request->step);

	if (!theirs || !request__failure(request))
		return 2;
	return count_failures(request->step) > count_failures(theirs);
}

static void choose_partners(struct profile runs[SIDES], int turn, enum side side)
{
	for_each_pointer(struct request, request, runs[side].requests) {
		struct request *nearest;

		if (request->twin || request->partner || turn_of(request, &runs[!side]) != turn)
			continue;
		nearest = request__nearest(request, &runs[!side]);
		if (nearest && is_free(nearest)) {
			request->partner = nearest;
			nearest->partner = request;
		}
	}
}

/* Returns whether the field now looks random. */
static bool note_change(struct changes *changes, uint64_t good, uint64_t bad)
{
	uint64_t change = good * 0x9e3779b97f4a7c15u + bad;
	unsigned place = 0;

	changes->rose |= bad > good;
	changes->fell |= bad < good;
	while (place < changes->count && changes->distinct[place] != change)
		place++;
	if (place == changes->count && place < MOST_DELIBERATE_CHANGES)
		changes->distinct[changes->count++] = change;
	return (changes->rose && changes->fell) || changes->count == MOST_DELIBERATE_CHANGES;
}

static GHashTable *find_random_fields(const struct profile *good)
{
	g_autoptr(GHashTable) all = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	GHashTable *random = g_hash_table_new(NULL, NULL);

	for_each_pointer(const struct request, request, good->requests) {
		if (!request->partner || failure_of(request) != failure_of(request->partner) ||
		    request->example->verb->flags & VERB_INTERNAL)
			continue;
		for_each_field(field, request->example->verb->args) {
			struct changes *changes = g_hash_table_lookup(all, field);
			struct value from = { 0 }, to = { 0 };

			event__arg(request->example, field, &from);
			event__arg(request->partner->example, field, &to);
			if (from.number == to.number || !field__is_repeatable(field))
				continue;
			if (!changes)
				g_hash_table_insert(all, (void *)field,
						    changes = g_new0(struct changes, 1));
			if (note_change(changes, from.number, to.number))
				g_hash_table_add(random, (void *)field);
		}
	}
	return random;
}

GHashTable *requests__match(struct profile runs[SIDES])
{
	for (enum side side = GOOD; side < SIDES; side++)
		for_each_pointer(struct request, request, runs[side].requests)
			request->twin = profile__request(&runs[!side], request);
	for (int turn = 0; turn < 3; turn++) {
		choose_partners(runs, turn, BAD);
		choose_partners(runs, turn, GOOD);
	}
	return find_random_fields(&runs[GOOD]);
}
