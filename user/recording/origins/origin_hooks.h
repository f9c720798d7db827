/*
 * Gives the common functions that have no exits an fexit program, which costs less than half of a
 * return probe. Each is slow to remove, so functions with a shared exit keep that.
 */
#pragma once

#include "locate/origin/origin_plan.h"
#include "recording/capture/hooks.h"
#include "recording/capture/probe_set.h"

/* Whether @plan has such functions, and they can be relied on beside the capture's @hooks. */
bool origin_hooks__are_possible(const struct origin_plan *plan, const struct hooks *hooks);

/*
 * Attaches a copy of @program to each, in @set. The functions that the kernel accepts are added to
 * @hooked, with their modules' interned names.
 */
void origin_hooks__attach(const struct origin_plan *plan, const struct bpf_program *program,
			  struct probe_set *set, GHashTable *hooked);
