/* The memory of a running scenario, which is the only memory that its calls may touch. */
#pragma once

#include "reproduction/scenario/scenario.h"

/* Adds the mapping that a memory step describes to @regions, and gives its address. */
int memory__map(GArray *regions, const struct step *step, uint64_t *address);

GArray *memory__new_regions(void);

/* Whether all of the range lies in one of @regions, and if @readable, can be read. */
bool memory__holds(const GArray *regions, uint64_t address, uint64_t length, bool readable);

/* How many bytes of the range come before the end of the region that it starts in. */
uint64_t memory__reach(const GArray *regions, uint64_t address, uint64_t length);

/* Gives the RAM of such a range back. It reads as zeroes again. */
void memory__release(uint64_t address, uint64_t length);

/* Whether pinning from @address up meets a fault before any memory that is not the scenario's. */
bool memory__is_fenced(const GArray *regions, uint64_t address);
