/* Works out from modules' code which of their functions can be where a verb's error starts. */
#pragma once

#include "locate/binary/image.h"

/* Whether @image registers an RDMA device. One read from memory may, as its imports are unknown. */
bool image__is_driver(const struct image *image);

/*
 * The functions (const struct symbol *) to probe among @images, of which the first @top_count take
 * calls from programs or are drivers, and the rest are the modules below those. If they are
 * @loaded, BTF rules out functions by their type. The caller frees the array.
 */
GPtrArray *callgraph__error_sources(struct image *const *images, size_t count, size_t top_count,
				    bool loaded);
