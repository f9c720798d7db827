/* What `explain` prints for one failure. */
#pragma once

#include <stdio.h>

#include "explain/digest.h"

void explanation__print(FILE *out, const struct digest *digest, const struct failure_group *group,
			bool json);
