/* The outcomes of a scenario's run, for a terminal. */
#pragma once

#include <stdio.h>

#include "reproduction/replay/run.h"

/*
 * Prints each call with what it gave, or with @brief only those that failed or are not as written,
 * and then the totals.
 */
void outcomes__print(FILE *out, const struct scenario *scenario, const struct outcome *outcomes,
		     bool brief);
