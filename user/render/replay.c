/* Prints the outcomes of a scenario's run. */
#include "render/replay.h"

#include <errno.h>

#include "reproduction/scenario/step.h"
#include "util/text.h"

static void print_step(FILE *out, const struct step *step, const struct outcome *outcome)
{
	static const char *const labels[] = {
		[STEP_RUNNING] = "DIED",    [STEP_AS_WRITTEN] = "ok", [STEP_DIFFERENT] = "DIFFERS",
		[STEP_SKIPPED] = "skipped", [STEP_UNMET] = "unmet",
	};
	g_autofree char *text = text__printable(outcome->text);
	g_autoptr(GString) line = g_string_new(NULL);
	bool recurs = outcome->state == STEP_AS_WRITTEN && outcome->failed;

	step__print(line, step);
	fprintf(out, "%-8s %s\n", recurs ? "recurs" : labels[outcome->state], line->str);
	if (outcome->state == STEP_DIFFERENT)
		fprintf(out, "%-8s   it gave: %s%s\n", "", text,
			outcome->err == ETIME ? " (nothing came in time)" : "");
	else if (*text && outcome->state != STEP_UNMET &&
		 (outcome->state != STEP_AS_WRITTEN || !step__is_call(step)))
		fprintf(out, "%-8s   %s\n", "", text);
}

static bool is_notable(const struct step *step, const struct outcome *outcome)
{
	return outcome->state != STEP_AS_WRITTEN || outcome->failed ||
	       (!step__is_call(step) && *outcome->text);
}

void outcomes__print(FILE *out, const struct scenario *scenario, const struct outcome *outcomes,
		     bool brief)
{
	g_autofree char *source = text__printable(scenario->source);
	unsigned counts[STEP_UNMET + 1] = { 0 };
	unsigned calls = 0, failures = 0, recurred = 0;

	for (unsigned i = 0; i < scenario->steps->len; i++) {
		const struct step *step = scenario__step(scenario, i);
		const struct outcome *outcome = &outcomes[i];
		bool call = step__is_call(step) || step__is(step, "unreplayable");

		calls += call;
		counts[outcome->state] += call;
		failures += step__should_fail(step);
		recurred += outcome->state == STEP_AS_WRITTEN && outcome->failed;
		if (outcome->state != STEP_NOT_REACHED &&
		    (is_notable(step, outcome) || (call && !brief)))
			print_step(out, step, outcome);
	}
	fprintf(out, "%s: %u of %u calls as written", source, counts[STEP_AS_WRITTEN], calls);
	if (counts[STEP_DIFFERENT])
		fprintf(out, ", %u different", counts[STEP_DIFFERENT]);
	if (counts[STEP_SKIPPED])
		fprintf(out, ", %u skipped", counts[STEP_SKIPPED]);
	if (failures)
		fprintf(out, "; %u of %u failures recurred", recurred, failures);
	fputc('\n', out);
}
