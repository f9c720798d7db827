/* Finds the RDMA objects that a command left in the kernel, as `rdma resource` lists them. */
#pragma once

#include <glib.h>
#include <jansson.h>

/*
 * {KIND: count} of the objects whose process has ended, or is in the set @pids, which may be NULL.
 * Those of other programs and of the kernel do not count. A new reference.
 */
json_t *orphans__count(GHashTable *pids);

/*
 * Describes the orphans that have come since @before was counted and that do not go within a
 * moment. NULL if there are none; otherwise the caller frees it.
 */
char *orphans__describe_new(const json_t *before, GHashTable *pids);
