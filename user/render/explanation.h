/* What `explain` prints for one failure. */
#pragma once

#include <stdio.h>

#include "diagnosis/summary/summary.h"

void explanation__print(FILE *out, const struct summary *summary, const struct failure_group *group,
			bool json);
