/* Works out from modules' code which of their functions can be where a verb's error starts. */
#pragma once

#include "locate/origin/origin_exits.h"

/* Whether @image registers an RDMA device. One read from memory may, as its imports are unknown. */
bool image__is_driver(const struct image *image);

/* What a software driver runs for each message can be spared, as a card's such functions always
 * are. */
enum source_role {
	SOURCE_PLAIN,
	SOURCE_PER_MESSAGE,
	SOURCE_STAND_IN, /* it hands on their errors, so it needs a probe only if they are spared */
};

struct error_source {
	const struct symbol *function;
	GArray *exits; /* from code__error_exits(), or NULL */
	enum source_role role;
	bool is_hookable; /* it has no exits, but can have an fexit program for its return probe */
	bool is_common; /* jobs are expected to run it often, so it starts with no return probe */
};

/*
 * The functions (struct error_source) to probe among @images, of which the first @top_count take
 * calls from programs or are drivers, and the rest are the modules below those. If they are
 * @loaded, BTF rules out functions by their type. The caller frees the array.
 */
GArray *callgraph__error_sources(struct image *const *images, size_t count, size_t top_count,
				 bool loaded);
