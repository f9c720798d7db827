/*
 * Learns which functions a call runs through, with the function tracer in an instance of our own.
 * It shows no results, but it arms a thousand functions in the time that twenty kprobes take.
 */
#pragma once

#include <stdbool.h>

#include "locate/origin/origin_plan.h"

struct ftrace;

/* Traces the modules of @plan, which must outlive it, in the children that this thread starts. */
int ftrace__start(struct ftrace **out, const struct origin_plan *plan);

/* Empties the trace. */
void ftrace__forget(struct ftrace *ftrace);

struct ftrace_entry {
	uint64_t function, caller; /* addresses within them */
};

/*
 * A new array of the functions that the thread @kernel_tid entered between two CLOCK_MONOTONIC
 * times. NULL if the trace no longer holds all of that.
 */
GArray *ftrace__entries(struct ftrace *ftrace, uint32_t kernel_tid, uint64_t from, uint64_t to);

/* A detached process removes the instance. Takes NULL too. */
void ftrace__stop(struct ftrace *ftrace);
