/* Writes a scenario as a stand-alone C program. */
#pragma once

#include "reproduction/scenario/scenario.h"

/*
 * The program makes the calls up to the scenario's failure. It exits with 1 if that recurs, 0 if
 * the call succeeds and 125 otherwise. With no failure it makes every call and exits with 0.
 */
void scenario__print_program(GString *out, const struct scenario *scenario);
