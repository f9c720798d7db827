/* Finds the store by which a driver granted less than was asked. */
#pragma once

#include "locate/path/probe.h"

struct lowering {
	const char *operation; /* the member of struct ib_device_ops: "create_qp" */
	const char *member; /* of a struct that this is given: "max_inline_data" */
	uint32_t asked, granted;
	/* Of const struct symbol: the driver's functions that the call entered. */
	GPtrArray *functions;
	GPtrArray *entries; /* those of them that were called from outside the driver */
};

struct store {
	const struct hit *hit; /* NULL if none was seen */
	const struct effect *effect; /* of its instruction */
	unsigned skipped; /* the bytes that it wrote before the member's */
};

/* Asks @plan for the probes that show it, and looks for it among the @hits of one call. */
struct store lowering__find_store(const struct lowering *lowering, struct plan *plan,
				  const struct hit *hits, size_t count);
