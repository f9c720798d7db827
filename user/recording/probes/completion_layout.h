/* Finds where the running kernel keeps what the completion and event probes read. */
#pragma once

#include "drivers/driver.h"

/* Fills in the groups of @layout for which the loaded modules have BTF. Nothing is guessed. */
void kernel_layout__read(struct kernel_layout *layout);
