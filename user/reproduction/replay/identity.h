/*
 * Changes this process's user, capabilities and locked-memory limit. Each can be given up and
 * taken back, but never goes above what the process started with.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Call it once, before the others. */
void identity__remember(void);

/* The effective capabilities. */
uint64_t identity__capabilities(void);

/*
 * User 0 is whoever the process started as. Only root can take another; the rest stay as they are.
 */
int identity__set_user(uint64_t uid);

/* Keeps those of @capabilities that the process started with, and no others. */
int identity__set_capabilities(uint64_t capabilities);

/* How much memory the kernel would now let this process lock. */
uint64_t identity__lockable(void);

/* Sets the limit, or the highest that is allowed, and says whether that was all of @bytes. */
bool identity__set_memlock(uint64_t bytes);
