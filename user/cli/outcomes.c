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

int outcomes__conclude(const struct scenario *scenario, const struct replay *replay, bool brief)
{
	const struct outcome *outcomes = replay__outcomes(replay);
	int status = 0;

	outcomes__print(stdout, scenario, outcomes,
			brief || scenario->steps->len > MAX_STEPS_SHOWN);
	for (unsigned i = 0; i < scenario->steps->len; i++) {
		const struct step *step = scenario__step(scenario, i);

		switch (outcomes[i].state) {
		case STEP_AS_WRITTEN:
			break;
		case STEP_SKIPPED:
			status |= !step__is(step, "unreplayable");
			break;
		case STEP_DIFFERENT:
			status = 1;
			break;
		case STEP_UNMET:
			say_at(scenario, step, outcomes[i].text);
			return EXIT_TROUBLE;
		default:
			say_at(scenario, step,
			       "the process ended here: the library or the kernel crashed, or it was killed");
			return 1;
		}
	}
	return status;
}
