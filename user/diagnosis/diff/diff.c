/* Compares two runs: their outcomes, and then the arguments, calls and sections that led to those.
 */
#include "diagnosis/diff/diff.h"

#include <inttypes.h>

#include "diagnosis/diff/diff_match.h"
#include "diagnosis/diff/diff_private.h"
#include "diagnosis/diff/diff_tree.h"
#include "util/error.h"
#include "util/progress.h"

/* A change that is the same in this many requests is no accident. */
#define RECURRING 3

static const char *const side_names[] = { "good", "bad" };

/* The requests that only one run made, so far. */
struct others {
	struct diff *diff;
	GHashTable *partings; /* a section -> its first difference in outcome */
	GHashTable *listed; /* what makes a difference distinct -> struct difference */
};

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

static struct difference *add_argument(struct diff *diff, struct event *const calls[SIDES],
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
	return difference;
}

/* Network addresses differ between any two hosts, and matter only here, at a call that failed. */
static void add_arguments_of(struct diff *diff, const struct difference *outcome)
{
	struct event *const *calls = outcome->events;

	for_each_field(field, calls[GOOD] && calls[BAD] && calls[BAD]->verb ?
				      calls[BAD]->verb->args :
				      NULL) {
		bool is_address = field->type == FIELD_GID || field->type == FIELD_SOCKADDR;

		if ((is_address || diff__is_steady(diff, field)) &&
		    calls__differ_in(calls[GOOD], calls[BAD], field))
			add_argument(diff, calls, field)->mark = outcome->mark;
	}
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

/* Counts one more for the difference with this @key, if there is one yet. */
static bool count_again(struct others *others, const char *key, const char *mark)
{
	struct difference *known = g_hash_table_lookup(others->listed, key);

	if (known) {
		known->count++;
		known->mark = known->mark == mark ? mark : NULL;
	}
	return known;
}

/*
 * A program that is seen to draw some values at random may draw any, so a lone change is kept only
 * where it may have led to a failure. In a run without sections, that has to be a narrower guess.
 */
static bool is_suspect(const struct others *others, const char *mark, const struct field *field)
{
	return !g_hash_table_size(others->diff->random) ||
	       (g_hash_table_contains(others->partings, mark) &&
		(mark || field->type == FIELD_ENUM));
}

static void add_changes(struct others *others, enum side side, const struct request *request)
{
	const char *mark = request->step->mark;
	struct event *calls[SIDES];

	calls[side] = request->example;
	calls[!side] = request->partner->example;
	for_each_field(field, request->example->verb->args) {
		struct value good = { 0 }, bad = { 0 };
		struct difference *difference;
		g_autofree char *key = NULL;

		event__arg(calls[GOOD], field, &good);
		event__arg(calls[BAD], field, &bad);
		if (good.number == bad.number || !diff__is_steady(others->diff, field))
			continue;
		key = g_strdup_printf("%p %" PRIx64 " %" PRIx64, field, good.number, bad.number);
		if (!count_again(others, key, mark)) {
			difference = add_argument(others->diff, calls, field);
			difference->mark = mark;
			difference->maybe_random = true;
			g_hash_table_insert(others->listed, g_strdup(key), difference);
		}
		difference = g_hash_table_lookup(others->listed, key);
		difference->maybe_random &=
			difference->count < RECURRING && !is_suspect(others, mark, field);
	}
}

static void add_lone_request(struct others *others, enum side side, const struct request *request)
{
	const struct profile *theirs = &others->diff->runs[!side];
	const struct event *call = request->example;
	const struct field *state = fields__named(call->verb->args, "qp_state");
	g_autofree char *key = g_strdup_printf("%p", request->step);
	bool has_step = profile__step(theirs, request->step);
	g_autoptr(GString) name = NULL;
	struct difference *difference;
	json_t *counts[SIDES];
	struct value value;

	if ((has_step && g_hash_table_size(others->diff->random)) ||
	    count_again(others, key, request->step->mark))
		return;
	name = g_string_new(request->name);
	if (state && event__arg(call, state, &value))
		value__format(g_string_append(name, " to "), state, &value);
	counts[side] = json_integer((json_int_t)request->count);
	counts[!side] = json_integer(0);
	difference = diff__add(others->diff->differences, TOPIC_CALLS, name->str, counts[GOOD],
			       counts[BAD]);
	reword(difference, g_strdup_printf("%s, as at call %" PRIu64 ", is only in the %s run",
					   name->str, call->seq, side_names[side]));
	difference->mark = request->step->mark;
	difference->decisive = !theirs->incomplete && !has_step;
	g_hash_table_insert(others->listed, g_steal_pointer(&key), difference);
}

/* What a program does after a failure differs because of it. */
static bool precedes_parting(const struct others *others, enum side side,
			     const struct request *request)
{
	const struct difference *parting =
		g_hash_table_lookup(others->partings, request->step->mark);

	return !parting || !parting->events[side] ||
	       request->example->seq < parting->events[side]->seq;
}

static void add_other_requests(struct others *others, enum side side)
{
	const struct profile *runs = others->diff->runs;

	for_each_pointer(const struct request, request, runs[side].requests) {
		const struct request *partner = request->partner;
		const char *mark = request->step->mark;

		if (request->twin || !is_deliberate(request) ||
		    !precedes_parting(others, side, request) ||
		    (mark && !profile__place(&runs[!side], mark)))
			continue;
		/* Partners that both lack a twin are met from each side. */
		if (partner && (side == BAD || partner->twin))
			add_changes(others, side, request);
		else if (!partner)
			add_lone_request(others, side, request);
	}
}

static void add_lone_sections(struct diff *diff, enum side side)
{
	for_each_pointer(const char, mark, diff->runs[side].marks) {
		struct difference *difference;

		if (profile__place(&diff->runs[!side], mark))
			continue;
		difference = diff__add(diff->differences, TOPIC_SECTION, mark,
				       json_boolean(side == GOOD), json_boolean(side == BAD));
		reword(difference,
		       g_strdup_printf("%s is only in the %s run", mark, side_names[side]));
		difference->decisive = !diff->runs[!side].incomplete;
	}
}

/* Limits and hosts are compared at the first difference in outcome. */
static void take_places(struct diff *diff, const struct difference *first)
{
	for (enum side side = GOOD; side < SIDES; side++) {
		if (!first->events[side] || !first->events[side]->device)
			continue;
		event__unref(diff->runs[side].event);
		diff->runs[side].event = event__ref(first->events[side]);
	}
}

static void add_leads(struct diff *diff)
{
	g_autoptr(GHashTable) partings = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct others others = { diff, partings, listed };

	for (guint i = 0, count = diff->differences->len; i < count; i++) {
		struct difference *outcome = diff->differences->pdata[i];

		if (!i)
			take_places(diff, outcome);
		if (!g_hash_table_contains(partings, outcome->mark))
			g_hash_table_insert(partings, (char *)outcome->mark, outcome);
		add_arguments_of(diff, outcome);
	}
	for (int side = BAD; side >= GOOD; side--) {
		add_other_requests(&others, side);
		add_lone_sections(diff, side);
	}
}

static bool share_a_section(const struct profile runs[SIDES])
{
	for_each_pointer(const char, mark, runs[GOOD].marks)
		if (profile__place(&runs[BAD], mark))
			return true;
	return false;
}

static int read_runs(struct profile runs[SIDES], const char *const paths[SIDES])
{
	int err = profile__read(&runs[GOOD], paths[GOOD], true) ?:
			  profile__read(&runs[BAD], paths[BAD], true);
	bool aligned = err || share_a_section(runs);

	for (enum side side = GOOD; !err && side < SIDES; side++) {
		if (!aligned && runs[side].marks->len) {
			notice("the marks of %s are passed over: the other run has none of them",
			       paths[side]);
			profile__clear(&runs[side]);
			err = profile__read(&runs[side], paths[side], false);
		}
		if (runs[side].incomplete)
			notice("warning: not every call of %s could be compared", paths[side]);
	}
	return err;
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

/* Moves the differences worth listing to a new array, and frees the rest with @all. */
static GPtrArray *drop_random(GPtrArray *all)
{
	GPtrArray *kept = g_ptr_array_new_with_free_func(free_difference);

	for_each_pointer(struct difference, difference, all) {
		if (difference->maybe_random)
			free_difference(difference);
		else
			g_ptr_array_add(kept, difference);
	}
	g_ptr_array_unref(all);
	return kept;
}

int diff__recordings(const char *good, const char *bad, GPtrArray **differences,
		     struct tree_diff **trees)
{
	progress_auto *stage = progress__start("comparing");
	struct diff diff = { .differences = g_ptr_array_new() };
	int err = read_runs(diff.runs, (const char *[]){ good, bad });

	if (!err) {
		diff.random = requests__match(diff.runs);
		err = diff__add_outcomes(&diff);
		add_leads(&diff);
		diff__add_context(diff.differences, diff.runs);
		g_hash_table_unref(diff.random);
		*trees = tree_diff__new(diff.runs[GOOD].traced, diff.runs[BAD].traced);
	}
	*differences = drop_random(diff.differences);
	profile__clear(&diff.runs[GOOD]);
	profile__clear(&diff.runs[BAD]);
	return err;
}
