/* Tells which of the errors that functions returned during a call is the one that the call gave. */
#pragma once

#include <origin.h>

#include "model/kernel_function.h"
#include "model/origin.h"

struct origin_plan;

struct failed_call {
	const char *module; /* with @entry, the function by which it came in */
	const char *entry;
	const struct kernel_function *consumer_entry; /* the same, if a module called it; or NULL */
	int err;
	const struct ring_error_return *returns; /* in the order that they happened */
	size_t count;
	const struct origin_plan *plan;
	GHashTable *probed; /* the addresses of functions, as pointers */
	uint64_t implied; /* the address of an EXIT_IMPLIED that held throughout the call, or 0 */
};

/* Decodes that entry and what it calls, as the first failure there would have to. */
void origin_chain__warm_up(const char *module, const char *entry);

/* A new origin, or NULL if the evidence does not show one. */
struct origin *failed_call__origin(const struct failed_call *call, enum origin_how how);
