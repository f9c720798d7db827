/* Finds where the running kernel keeps what the completion and event probes read. */
#pragma once

#include "drivers/driver.h"

/* Fills in the groups of @layout for which the loaded modules have BTF. Nothing is guessed. */
void kernel_layout__read(struct kernel_layout *layout);

/* The offset of the member @path of the struct @type in @module. False if BTF does not have it. */
bool kernel_layout__offset(const char *module, const char *type, const char *path,
			   uint32_t *offset);
