/* Shows a run of a scenario and turns it into an exit status. */
#include "cli/outcomes.h"

#include "cli/cli.h"
#include "render/replay.h"

/* Longer scenarios show only what failed or differs. */
#define MAX_STEPS_SHOWN 100

/* The step that ended the run early, or -1. */
static int find_stop(const struct replay *replay)
{
	for (unsigned i = 0; i < replay->scenario->steps->len; i++) {
		enum step_state state = replay->outcomes[i].state;

		if (state == STEP_UNMET || state == STEP_RUNNING || state == STEP_NOT_REACHED)
			return i;
	}
	return -1;
}

int outcomes__status(const struct replay *replay)
{
	int stop = find_stop(replay);

	if (stop >= 0)
		return replay->outcomes[stop].state == STEP_UNMET ? EXIT_TROUBLE : 1;
	for (unsigned i = 0; i < replay->scenario->steps->len; i++)
		if (replay->outcomes[i].state != STEP_AS_WRITTEN &&
		    !step__is(scenario__step(replay->scenario, i), "unreplayable"))
			return 1;
	return 0;
}

static void say_why_stopped(const struct replay *replay, unsigned stop)
{
	const struct step *step = scenario__step(replay->scenario, stop);
	const char *why =
		"the process ended here: the library or the kernel crashed, or it was killed";

	if (replay->outcomes[stop].state == STEP_UNMET)
		why = replay->outcomes[stop].text;
	if (step->line)
		cli__say("%s:%u: %s", replay->scenario->source, step->line, why);
	else
		cli__say("%s: %s: %s", replay->scenario->source, step->verb->name, why);
}

int outcomes__conclude(const struct replay *replay, bool brief)
{
	int stop = find_stop(replay);

	outcomes__print(stdout, replay->scenario, replay->outcomes,
			brief || replay->scenario->steps->len > MAX_STEPS_SHOWN);
	fflush(stdout);
	if (stop >= 0)
		say_why_stopped(replay, stop);
	return outcomes__status(replay);
}
