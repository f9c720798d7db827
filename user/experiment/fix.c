/* Chooses among the theories on a failed call, by replaying it with one thing changed. */
#include "experiment/fix.h"

#include <errno.h>
#include <string.h>

#include "experiment/replay.h"
#include "util/error.h"
#include "util/json.h"

#define GUESSING_TIME (5 * G_TIME_SPAN_SECOND)

static int set_port(struct step *step, const struct edit *edit)
{
	g_autofree char *address = step__get(step, edit->field);
	g_autofree char *changed = NULL;
	char *colon = address ? strrchr(address, ':') : NULL;

	if (!colon)
		return fail(-EINVAL, "%s has no port", edit->field);
	*colon = '\0';
	changed = g_strjoin(":", address, edit->text, NULL);
	return step__set(step, edit->field, changed);
}

static int apply(struct scenario *scenario, unsigned *index, const struct edit *edit)
{
	switch (edit->kind) {
	case EDIT_ARGUMENT:
		return step__set(scenario__step(scenario, *index), edit->field, edit->text);
	case EDIT_PORT:
		return set_port(scenario__step(scenario, *index), edit);
	case EDIT_MEMLOCK:
		return scenario__set_memlock(scenario, index, edit->text);
	case EDIT_CAPABILITY:
		return scenario__keep_capability(scenario, index, edit->text);
	case EDIT_PROTECTION:
		return scenario__set_protection(scenario, *index, edit->text);
	default:
		return scenario__insert(scenario, (*index)++, edit->text);
	}
}

/*
 * Replays with @theory's edits. Returns the call's errno or 0, or a negative errno if it never ran.
 */
static int test(const struct scenario *scenario, const struct theory *theory)
{
	scenario_autofree struct scenario *changed = scenario__copy(scenario);
	unsigned index = changed->steps->len - 1;
	int result = theory->edits->len ? 0 : -ENOENT;
	struct replay *replay;

	for (guint i = 0; !result && i < theory->edits->len; i++)
		result = apply(changed, &index, &g_array_index(theory->edits, struct edit, i));
	if (result)
		return result;
	replay = replay__new(changed, NULL);
	result = replay__run(replay);
	if (!result && replay__verdict(replay, index) != VERDICT_SUCCEEDS)
		result = replay__outcomes(replay)[index].err ?: -ECANCELED;
	replay__free(replay);
	return result;
}

/*
 * Halves the distance between an accepted and a refused value, and leaves the theory at the first.
 * The given value's neighbour is tried before that, for a check that is no limit.
 */
static void narrow(const struct scenario *scenario, struct theory *theory, const struct event *call)
{
	uint64_t given = theory->refused, accepted = theory->accepted, refused = given;

	/* Nothing lies between a negative count and the smallest that makes sense. */
	if (theory->search->type == FIELD_INT && (int64_t)refused < 0)
		return;
	while (accepted + 1 < refused) {
		uint64_t middle =
			refused == given ? refused - 1 : accepted + (refused - accepted) / 2;

		theory__settle(theory, call, middle);
		*(test(scenario, theory) ? &refused : &accepted) = middle;
	}
	theory__settle(theory, call, accepted);
}

static void conclude(json_t *notes, const struct theory *theory, int result, int err)
{
	json__put(notes, "cause", json__string(theory->cause));
	if (!theory->fix)
		return;
	if (result > 0 && result != err)
		json__put(notes, "fix.text",
			  json__format("%s; the replay then fails with %s instead", theory->fix,
				       errno__name(result)));
	else if (result > 0)
		json__put(notes, "fix.text",
			  json__format("%s; with that alone the replay still fails", theory->fix));
	else
		json__put(notes, "fix.text", json__string(theory->fix));
	json__put(notes, "fix.verified", json_boolean(!result));
}

void experiment__find_fix(const struct evidence *evidence, const struct scenario *scenario,
			  json_t *notes)
{
	g_autoptr(GPtrArray) theories = theories__form(evidence);
	g_autofree char *observed = evidence__describe(evidence);
	gint64 deadline = g_get_monotonic_time() + GUESSING_TIME;
	const struct theory *fallback = NULL;
	int fallback_result = 0;

	for (guint i = 0; i < theories->len && g_get_monotonic_time() < deadline; i++) {
		struct theory *theory = theories->pdata[i];
		int result;

		/* A guess that happens to work must not displace what the evidence shows. */
		if (fallback && (fallback->conclusive || !theory->established))
			break;
		result = scenario ? test(scenario, theory) : -ENOENT;
		if (!result && theory->search)
			narrow(scenario, theory, evidence->call);
		if (!result) {
			conclude(notes, theory, result, evidence->call->call.err);
			return;
		}
		if (theory->established && !fallback) {
			fallback = theory;
			fallback_result = result;
		}
	}
	if (fallback)
		conclude(notes, fallback, fallback_result, evidence->call->call.err);
	else
		json__put(notes, "cause", json__string(observed));
}
