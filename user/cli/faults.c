/* Decides whether a scenario's faults may be injected. */
#include "cli/faults.h"

#include <errno.h>

#include "util/error.h"

int faults__prepare(struct injector **injector, const struct scenario *scenario, bool allowed)
{
	g_autofree const char **faults = scenario__faults(scenario);

	*injector = NULL;
	if (!*faults)
		return 0;
	if (!scenario->built_in && !allowed)
		return fail(
			-EPERM,
			"%s injects the fault '%s' (--allow-faults permits that; rdmatest runs it without)",
			scenario->source, *faults);
	return injector__new(injector, faults, BACKEND_AUTO);
}
