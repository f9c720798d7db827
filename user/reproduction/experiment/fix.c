/* Chooses among the hypotheses on a failed call, by replaying it with one thing changed. */
#include "reproduction/experiment/fix.h"

#include "reproduction/experiment/correction.h"

#define GUESSING_TIME (5 * G_TIME_SPAN_SECOND)

/*
 * Halves the distance between an accepted and a refused value, and leaves the hypothesis at the
 * first. The given value's neighbour is tried before that, for a check that is no limit.
 */
static void narrow(struct hypothesis *hypothesis, const struct evidence *evidence,
		   const struct scenario *scenario)
{
	uint64_t given = event__arg_number(evidence->call, hypothesis->field->name, 0);
	uint64_t accepted = hypothesis->accepted, refused = given;

	/* Nothing lies between a negative count and the smallest that makes sense. */
	if (hypothesis->field->type == FIELD_INT && (int64_t)refused < 0)
		return;
	while (accepted + 1 < refused) {
		uint64_t middle =
			refused == given ? refused - 1 : accepted + (refused - accepted) / 2;

		hypothesis__settle(hypothesis, evidence, middle);
		*(correction__works(hypothesis, scenario, NULL) ? &accepted : &refused) = middle;
	}
	hypothesis__settle(hypothesis, evidence, accepted);
	hypothesis->result = 0;
}

/* If the check does not show it and its fix changes nothing, something else refused the call. */
static bool is_refuted(const struct hypothesis *hypothesis, const struct evidence *evidence)
{
	return evidence->check && hypothesis->cause.certainty == CERTAINTY_INFERRED &&
	       hypothesis->result == evidence->call->call.err;
}

static struct hypothesis *choose(const struct evidence *evidence, const struct scenario *scenario,
				 const GPtrArray *established, const GPtrArray *guesses)
{
	int64_t deadline = g_get_monotonic_time() + GUESSING_TIME;
	struct hypothesis *found =
		scenario ? correction__find(established, scenario, NULL, deadline) : NULL;

	/* A guess that happens to work must not displace what the evidence shows. */
	for (guint i = 0; !found && i < established->len; i++)
		if (!is_refuted(established->pdata[i], evidence))
			found = established->pdata[i];
	if (!found && scenario)
		found = correction__find(guesses, scenario, NULL, deadline);
	if (found && found->narrows)
		narrow(found, evidence, scenario);
	return found;
}

void experiment__find_fix(const struct evidence *evidence, const struct scenario *scenario,
			  struct cause *cause)
{
	g_autoptr(GPtrArray) established = NULL, guesses = NULL;
	struct hypothesis *found;

	hypotheses__form(*evidence, &established, &guesses);
	found = choose(evidence, scenario, established, guesses);
	if (!found) {
		evidence__describe(evidence, cause);
		return;
	}
	cause__copy(cause, &found->cause);
	if (found->result == evidence->call->call.err)
		cause__advise(cause, "%s; with that alone the replay still fails", cause->fix.text);
	else if (found->result > 0)
		cause__advise(cause, "%s; the replay then fails with %s instead", cause->fix.text,
			      errno__name(found->result));
	cause->fix.verified = !found->result;
}
