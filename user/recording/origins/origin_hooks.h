/*
 * Puts fexit programs on the common functions whose successes would otherwise pass a return probe
 * or a shared exit. Such a program costs a third of the one, and half of the other.
 */
#pragma once

#include "locate/origin/origin_plan.h"
#include "recording/capture/probe_set.h"

struct origin_hooks;

/* Takes the functions that it can hook out of @plan's common ones. NULL if it can hook none. */
struct origin_hooks *origin_hooks__new(struct origin_plan *plan);

/*
 * Attaches a copy of @program to each, and leaves the links to @set. The functions that the kernel
 * accepts are added to @hooked, with their modules' interned names.
 */
void origin_hooks__attach(struct origin_hooks *hooks, const struct bpf_program *program,
			  struct probe_set *set, GHashTable *hooked);

/* These two take NULL too. */
uint64_t origin_hooks__skips(const struct origin_hooks *hooks);
void origin_hooks__free(struct origin_hooks *hooks);
