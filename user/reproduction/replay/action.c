/* Looks actions up. */
#include "reproduction/replay/action.h"

#include "reproduction/scenario/step.h"

const struct action *action__of(const struct verb *verb)
{
	static const struct action *const families[] = { resource_actions, queue_actions,
							 work_actions, cm_actions };

	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		for (const struct action *action = families[i]; action->name; action++)
			if (g_str_equal(action->name, verb->name))
				return action;
	return NULL;
}

bool implied_bit__applies(const struct implied_bit *implied, const struct step *step)
{
	return !implied->field || step__reference(step, implied->field) ||
	       step__number(step, implied->field);
}
