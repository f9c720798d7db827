/* Keeps a scenario from taking the host's RAM, through regions, queues or many objects. */
#pragma once

#include "reproduction/replay/call.h"

/* Returns the bytes that this run may take. Should RAM still run out, this process goes first. */
uint64_t budget__start(void);

/* Fails, with the figures, if the run may not take @bytes more. */
int budget__check(const struct runner *runner, uint64_t bytes);

/* Before a call: fails if what it would make or enlarge does not fit. */
int budget__admit(const struct call *call);

/* After a call that succeeded: counts what it made, resized or destroyed. */
void budget__settle(struct call *call);
