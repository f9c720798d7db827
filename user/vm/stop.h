/*
 * Timeouts and signals. A stop kills QEMU from the signal handler, which closes every channel, so
 * no wait needs a deadline of its own.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Installs the handlers. */
void stop__init(void);

/* Stops the run after @seconds. */
void stop__after(unsigned int seconds);

/* Names the process group that a stop kills, or 0 for none. Returns the one before. */
pid_t stop__guard(pid_t group);

/* From now on the first signal other than SIGQUIT is kept for CMD, which gets time to end. */
void stop__defer_signals(void);

/* Returns that signal once, else 0. */
int stop__take_deferred(void);

/* The signal that stopped the run, SIGALRM for the timeout, or 0. */
int stop__reason(void);
