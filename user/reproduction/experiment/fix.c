/* Chooses among the hypotheses on a failed call, by replaying it with one thing changed. */
#include "reproduction/experiment/fix.h"

#include <errno.h>
#include <string.h>

#include "reproduction/experiment/replay.h"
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
 * Replays with @hypothesis's edits. Returns the call's errno or 0, or a negative errno if it never
 * ran.
 */
static int test(const struct scenario *scenario, const struct hypothesis *hypothesis)
{
	scenario_autofree struct scenario *changed = scenario__copy(scenario);
	unsigned index = changed->steps->len - 1;
	int result = hypothesis->edits->len ? 0 : -ENOENT;
	struct replay *replay;

	for (guint i = 0; !result && i < hypothesis->edits->len; i++)
		result = apply(changed, &index, &g_array_index(hypothesis->edits, struct edit, i));
	if (result)
		return result;
	replay = replay__new(changed, NULL);
	result = replay__run(replay);
	if (!result && replay__result(replay, index) != REPLAY_SUCCEEDS)
		result = replay__outcomes(replay)[index].err ?: -ECANCELED;
	replay__free(replay);
	return result;
}

/*
 * Halves the distance between an accepted and a refused value, and leaves the hypothesis at the
 * first. The given value's neighbour is tried before that, for a check that is no limit.
 */
static void narrow(const struct scenario *scenario, struct hypothesis *hypothesis,
		   const struct event *call)
{
	uint64_t given = hypothesis->refused, accepted = hypothesis->accepted, refused = given;

	/* Nothing lies between a negative count and the smallest that makes sense. */
	if (hypothesis->search->type == FIELD_INT && (int64_t)refused < 0)
		return;
	while (accepted + 1 < refused) {
		uint64_t middle =
			refused == given ? refused - 1 : accepted + (refused - accepted) / 2;

		hypothesis__settle(hypothesis, call, middle);
		*(test(scenario, hypothesis) ? &refused : &accepted) = middle;
	}
	hypothesis__settle(hypothesis, call, accepted);
}

static void conclude(json_t *notes, const struct hypothesis *hypothesis, int result, int err)
{
	json__put(notes, "cause", json__string(hypothesis->cause));
	if (!hypothesis->fix)
		return;
	if (result > 0 && result != err)
		json__put(notes, "fix.text",
			  json__format("%s; the replay then fails with %s instead", hypothesis->fix,
				       errno__name(result)));
	else if (result > 0)
		json__put(notes, "fix.text",
			  json__format("%s; with that alone the replay still fails",
				       hypothesis->fix));
	else
		json__put(notes, "fix.text", json__string(hypothesis->fix));
	json__put(notes, "fix.verified", json_boolean(!result));
}

void experiment__find_fix(const struct evidence *evidence, const struct scenario *scenario,
			  json_t *notes)
{
	g_autoptr(GPtrArray) hypotheses = hypotheses__form(evidence);
	g_autofree char *observed = evidence__describe(evidence);
	gint64 deadline = g_get_monotonic_time() + GUESSING_TIME;
	const struct hypothesis *fallback = NULL;
	int fallback_result = 0;

	for (guint i = 0; i < hypotheses->len && g_get_monotonic_time() < deadline; i++) {
		struct hypothesis *hypothesis = hypotheses->pdata[i];
		int result;

		/* A guess that happens to work must not displace what the evidence shows. */
		if (fallback && (fallback->conclusive || !hypothesis->established))
			break;
		result = scenario ? test(scenario, hypothesis) : -ENOENT;
		if (!result && hypothesis->search)
			narrow(scenario, hypothesis, evidence->call);
		if (!result) {
			conclude(notes, hypothesis, result, evidence->call->call.err);
			return;
		}
		if (hypothesis->established && !fallback) {
			fallback = hypothesis;
			fallback_result = result;
		}
	}
	if (fallback)
		conclude(notes, fallback, fallback_result, evidence->call->call.err);
	else
		json__put(notes, "cause", json__string(observed));
}
