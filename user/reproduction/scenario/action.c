/* Looks actions up. */
#include "reproduction/scenario/action.h"

#include "reproduction/scenario/step.h"

const struct action *action__named(const char *name)
{
	static const struct action *const families[] = { resource_actions, queue_actions,
							 work_actions, cm_actions };

	for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
		for (const struct action *action = families[i]; action->name; action++)
			if (!g_ascii_strcasecmp(action->name, name))
				return action;
	return NULL;
}

const struct verb *action__verb(const struct action *action)
{
	return action->signature ?: verb__named(action->name);
}

bool implied_bit__applies(const struct implied_bit *implied, const struct step *step)
{
	return !implied->field || step__reference(step, implied->field) ||
	       step__number(step, implied->field);
}
