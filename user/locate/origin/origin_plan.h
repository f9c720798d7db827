/* Where in the running kernel to put the probes that find origins. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A common function that has no exits, but can have an fexit program. The names are interned. */
struct hookable_function {
	uint64_t address;
	const char *module, *name;
};

struct origin_plan {
	GHashTable *modules; /* the interned names of the modules that verbs run in */
	GArray *addresses; /* of functions, as uint64_t, rising */
	GHashTable
		*exits; /* from such an address to its struct error_exit, if it has any to go by */
	GPtrArray *common; /* the addresses of those whose exits a recording arms at its start */
	GArray *hookable; /* struct hookable_function */
	GArray *sparing; /* @addresses for a run that keeps probes off software drivers' messages */
};

/*
 * For the RDMA modules that are loaded now; with none, it is empty. The analysis is kept in
 * /var/cache/verbtrace by build id. The caller frees *@plan.
 */
int origin_plan__make(struct origin_plan **plan);
void origin_plan__free(struct origin_plan *plan);

/* Gives a new set like the @modules of a plan, without the analysis that a plan takes. */
int origin_plan__find_modules(GHashTable **names);

/* A number that changes when one of the plan's modules is unloaded, even if it comes back. */
uint64_t origin_plan__stamp(const struct origin_plan *plan);

/* The function of @plan whose first few bytes hold @address, or 0. */
uint64_t origin_plan__function_at(const struct origin_plan *plan, uint64_t address);

/* Whether system calls enter the RDMA modules by a function of this name. These get no probe. */
bool origin_plan__is_entry(const char *function);
