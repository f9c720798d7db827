/* Tells which of the errors that functions returned during a call is the one that the call gave. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <origin.h>

struct failed_call {
	const char *module; /* with @entry, the function by which it came in */
	const char *entry;
	int err;
	const struct ring_error_return *returns; /* in the order that they happened */
	size_t count;
	GHashTable *modules; /* the names of those that verbs run in */
	GHashTable *probed; /* the addresses of functions, as pointers */
};

/* New notes "origin", "stack" and "frames", or NULL if the evidence does not show the origin. */
json_t *failed_call__origin(const struct failed_call *call, const char *how);
