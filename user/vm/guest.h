/* One guest's life, from boot to CMD's exit status. */
#pragma once

#include "vm/qemu.h"

/*
 * Runs CMD in a guest and returns the status for verbtrace-vm, having said what went wrong.
 * @number is 1, or 2 for the second of a pair. @partner is a socket to the process that runs the
 * other guest, or -1.
 */
int guest__run(struct machine *machine, int number, int partner);

/* The status for a run that a signal or the timeout stopped, or that failed with a message set. */
int guest__trouble(void);
