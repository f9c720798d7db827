/* Works out from modules' code which of their functions can be where a verb's error starts. */
#pragma once

#include "locate/binary/image.h"

/* The names of functions whose type rules out an errno, such as void and bool. */
struct result_types;

/* From the running kernel's BTF. Without that, or for a module with none, it knows no function. */
struct result_types *result_types__load(struct image *const *images, size_t count);

/* For a @function of @image, or with NULL of vmlinux. */
bool result_types__rule_out(const struct result_types *types, const struct image *image,
			    const char *function);

void result_types__free(struct result_types *types);

/* Whether @image registers an RDMA device. One read from memory may, as its imports are unknown. */
bool image__is_driver(const struct image *image);

/*
 * The functions (const struct symbol *) to probe among @images, of which the first @top_count take
 * calls from programs or are drivers, and the rest are the modules below those. @types may be NULL.
 * The caller frees the array.
 */
GPtrArray *callgraph__error_sources(struct image *const *images, size_t count, size_t top_count,
				    const struct result_types *types);
