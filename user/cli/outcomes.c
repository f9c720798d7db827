/* Shows a run of a scenario and turns it into an exit status. */
#include "cli/outcomes.h"

#include "cli/cli.h"
#include "render/replay.h"

/* Longer scenarios show only what failed or differs. */
#define MAX_STEPS_SHOWN 100

static void say_at(const struct scenario *scenario, const struct step *step, const char *text)
{
	fflush(stdout);
	if (step->line)
		cli__say("%s:%u: %s", scenario->source, step->line, text);
	else
		cli__say("%s: %s: %s", scenario->source, step->verb->name, text);
}

/* The step that ended the run early, or -1. */
static int find_stop(const struct scenario *scenario, const struct outcome *outcomes)
{
	for (unsigned i = 0; i < scenario->steps->len; i++)
		if (outcomes[i].state == STEP_UNMET || outcomes[i].state == STEP_RUNNING ||
		    outcomes[i].state == STEP_NOT_REACHED)
			return i;
	return -1;
}

int outcomes__status(const struct scenario *scenario, const struct replay *replay)
{
	const struct outcome *outcomes = replay__outcomes(replay);
	int stop = find_stop(scenario, outcomes);

	if (stop >= 0)
		return outcomes[stop].state == STEP_UNMET ? EXIT_TROUBLE : 1;
	for (unsigned i = 0; i < scenario->steps->len; i++)
		if (outcomes[i].state != STEP_AS_WRITTEN &&
		    !step__is(scenario__step(scenario, i), "unreplayable"))
			return 1;
	return 0;
}

int outcomes__conclude(const struct scenario *scenario, const struct replay *replay, bool brief)
{
	const struct outcome *outcomes = replay__outcomes(replay);
	int stop = find_stop(scenario, outcomes);

	outcomes__print(stdout, scenario, outcomes,
			brief || scenario->steps->len > MAX_STEPS_SHOWN);
	if (stop >= 0)
		say_at(scenario, scenario__step(scenario, stop),
		       outcomes[stop].state == STEP_UNMET ?
			       outcomes[stop].text :
			       "the process ended here: the library or the kernel crashed, or it was killed");
	return outcomes__status(scenario, replay);
}
