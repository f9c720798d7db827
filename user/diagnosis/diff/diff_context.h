/* The parts of a diff that are not about calls, and what all of its parts share. */
#pragma once

#include "diagnosis/diff/diff_profile.h"

enum side {
	GOOD,
	BAD,
	SIDES,
};

/* Appends a finding that is not decisive, and returns it. Takes @good and @bad; NULL is absence. */
json_t *diff__add(json_t *findings, const char *topic, const char *name, json_t *good, json_t *bad);

/* Compares the limits of the two processes and devices, and the two hosts, at each run's place. */
void diff__add_context(json_t *findings, const struct profile runs[SIDES]);
