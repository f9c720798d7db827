/* Names one failing call of a workload that is about to be run again. */
#pragma once

#include "drivers/driver.h"

struct target {
	const struct verb *verb;
	int err;
	unsigned skip; /* how many calls of that verb fail with that errno before it */
};

/* Whether @call is the target. Offer each call of a run once, with *@seen 0 at the start. */
static inline bool target__matches(const struct target *target, const struct raw_call *call,
				   unsigned *seen)
{
	enum form form;

	return call->err == target->err && call__identify(call, &form) == target->verb &&
	       (*seen)++ == target->skip;
}
