/* The parts of a diff that are not about calls, and what all of its parts share. */
#pragma once

#include "diagnosis/diff/diff.h"
#include "diagnosis/diff/diff_profile.h"

/* Appends a difference that is not decisive, and returns it. Takes @good and @bad. */
struct difference *diff__add(GPtrArray *differences, enum topic topic, const char *name,
			     json_t *good, json_t *bad);

/* Compares the limits of the two processes and devices, and the two hosts, at each run's place. */
void diff__add_context(GPtrArray *differences, const struct profile runs[SIDES]);
