/* Chooses among the hypotheses on a failed call, by replaying it with one thing changed. */
#include "reproduction/experiment/fix.h"

#include <inttypes.h>

#include "reproduction/experiment/correction.h"
#include "util/progress.h"

#define GUESSING_TIME (5 * G_TIME_SPAN_SECOND)

static void set_number(struct edit *edit, uint64_t number)
{
	g_free(edit->text);
	edit->text = g_strdup_printf("%" PRIu64, number);
}

/*
 * Halves the distance between a value of @edit that is accepted and one that is refused, and leaves
 * it at the first. The refused one's neighbour is tried before that: it is often the answer.
 */
static uint64_t bisect(struct hypothesis *hypothesis, struct edit *edit, uint64_t accepted,
		       uint64_t refused, const struct scenario *scenario)
{
	for (uint64_t middle = refused - 1; accepted + 1 < refused;
	     middle = accepted + (refused - accepted) / 2) {
		set_number(edit, middle);
		*(correction__works(hypothesis, scenario, NULL) ? &accepted : &refused) = middle;
	}
	set_number(edit, accepted);
	hypothesis->result = 0;
	return accepted;
}

static void narrow(struct hypothesis *hypothesis, const struct evidence *evidence,
		   const struct scenario *scenario)
{
	uint64_t given = event__arg_number(evidence->call, hypothesis->field->name, 0);

	/* Nothing lies between a negative count and the smallest that makes sense. */
	if (hypothesis->field->type != FIELD_INT || (int64_t)given >= 0)
		hypothesis__settle(hypothesis, evidence,
				   bisect(hypothesis,
					  (struct edit *)(void *)hypothesis->edits->data,
					  hypothesis->accepted, given, scenario));
}

/* A provider rounds sizes up and adds to them, so a device's limit itself may be too much. */
static bool lower(struct hypothesis *hypothesis, const struct scenario *scenario)
{
	struct edit *edits = (struct edit *)(void *)hypothesis->edits->data;
	guint count = hypothesis->edits->len;
	g_autofree uint64_t *limits = g_new(uint64_t, count);
	int at_limits = hypothesis->result;
	bool works;

	for (guint i = 0; i < count; i++) {
		limits[i] = g_ascii_strtoull(edits[i].text, NULL, 10);
		set_number(&edits[i], 1);
	}
	works = correction__works(hypothesis, scenario, NULL);
	for (guint i = 0; i < count; i++)
		if (works)
			bisect(hypothesis, &edits[i], 1, limits[i] + (count > 1), scenario);
		else
			set_number(&edits[i], limits[i]);
	if (!works) {
		hypothesis->result = at_limits;
		return false;
	}
	cause__append(&hypothesis->cause,
		      ". The limit itself is refused too; the fix has the most that replays got");
	hypothesis__advise_edits(hypothesis);
	return true;
}

/* If no check shows it and its fix changes nothing, something else refused the call. */
static bool is_refuted(const struct hypothesis *hypothesis, const struct evidence *evidence)
{
	return (evidence->check || evidence->call->call.route == ROUTE_LIBRARY) &&
	       hypothesis->cause.certainty == CERTAINTY_INFERRED &&
	       hypothesis->result == evidence->call->call.err;
}

/* The first of @hypotheses whose fix works, if need be with less than the limits that it names. */
static struct hypothesis *find(const GPtrArray *hypotheses, const struct scenario *scenario,
			       int64_t deadline)
{
	for_each_pointer(struct hypothesis, each, hypotheses) {
		if (!scenario || g_get_monotonic_time() >= deadline)
			break;
		if (correction__works(each, scenario, NULL) ||
		    (each->lowers && each->result > 0 && lower(each, scenario)))
			return each;
	}
	return NULL;
}

static struct hypothesis *choose(const struct evidence *evidence, const struct scenario *scenario,
				 const GPtrArray *established, const GPtrArray *guesses)
{
	int64_t deadline = g_get_monotonic_time() + GUESSING_TIME;
	struct hypothesis *found = find(established, scenario, deadline);

	/* A guess that happens to work must not displace what the evidence shows. */
	for (guint i = 0; !found && i < established->len; i++)
		if (!is_refuted(established->pdata[i], evidence))
			found = established->pdata[i];
	found = found ?: find(guesses, scenario, deadline);
	if (found && found->narrows)
		narrow(found, evidence, scenario);
	return found;
}

void experiment__find_fix(const struct evidence *evidence, const struct scenario *scenario,
			  struct cause *cause)
{
	g_autoptr(GPtrArray) established = NULL, guesses = NULL;
	progress_auto *stage = progress__start("testing fixes");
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
