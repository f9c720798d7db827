/* Pairs the requests of two runs, and learns from the pairs which arguments are drawn at random. */
#pragma once

#include "diagnosis/diff/diff.h"
#include "diagnosis/diff/diff_profile.h"

/*
 * Sets each request's twin, which is the same request in the other run. One without a twin gets a
 * partner if it can: a like request of that step which the other run made instead. Returns the set
 * of the random fields.
 */
GHashTable *requests__match(struct profile runs[SIDES]);

/* The request of @run that is most like @wanted in the same step, taken or not. Or NULL. */
struct request *request__nearest(const struct request *wanted, const struct profile *run);

/* Whether two calls of one verb differ in @field. */
bool calls__differ_in(const struct event *a, const struct event *b, const struct field *field);
