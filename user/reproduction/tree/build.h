/* Makes a tree of the entries and returns that were traced during one call. */
#pragma once

#include "model/diagnosis.h"
#include "reproduction/tree/functions.h"

/*
 * @entries are those of ftrace__entries(), and @functions has the struct traced_function for each
 * address in them. @err is the call's errno. Fails with -EAGAIN unless they pair up exactly.
 */
int call_tree__build(struct call_tree **result, const GArray *entries, GHashTable *functions,
		     int err);

/* Marks the run of the function that holds the check or is the origin, if it is certain which. */
void call_tree__mark(struct call_tree *tree, const struct diagnosis *diagnosis);
