/*
 * A bug report ready to paste: the failures, the hosts, and a scenario that reproduces the first.
 */
#pragma once

#include <stdio.h>

#include "diagnosis/summary/summary.h"

/* It is on the @chosen failure alone, unless that is NULL. With @masked, addresses and host names
 * are replaced by stand-ins. */
void markdown__print(FILE *out, const struct summary *summary, const struct failure_group *chosen,
		     bool masked);
