/* Decides whether a scenario's faults may be injected. */
#pragma once

#include "reproduction/inject/injector.h"
#include "reproduction/scenario/scenario.h"

/*
 * Gives an injector that the caller frees, or NULL if @scenario has no faults. Fails if it has some
 * and is neither built in nor @allowed.
 */
int faults__prepare(struct injector **injector, const struct scenario *scenario, bool allowed);
