/*
 * Learns which functions a call runs through, with the function tracer in an instance of our own.
 * It arms a thousand functions in the time that twenty kprobes take. It shows no results, so return
 * probes can be added for some functions, and these write to the same buffer.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct ftrace;

/* Traces the modules that verbs run in, in the children that this thread starts. */
int ftrace__start(struct ftrace **out);

/* From now on, the trace also has the returns of the function that starts at @address. */
int ftrace__add_return(struct ftrace *ftrace, uint64_t address);

/* Empties the trace. */
void ftrace__forget(struct ftrace *ftrace);

struct ftrace_entry {
	uint64_t function, caller; /* addresses within them */
	uint64_t time; /* CLOCK_MONOTONIC */
	uint64_t result; /* the whole register */
	uint32_t kernel_tid;
	bool returns; /* else the function is entered, and there is no result */
};

/*
 * A new array of what the thread @kernel_tid did between two CLOCK_MONOTONIC times, without what
 * interrupted it. It has one more entry at each end if the trace does, since a call is timed
 * inside its first function. NULL if the trace no longer holds all of that.
 */
GArray *ftrace__entries(struct ftrace *ftrace, uint32_t kernel_tid, uint64_t from, uint64_t to);

/* A detached process removes the instance and the probes. Takes NULL too. */
void ftrace__stop(struct ftrace *ftrace);
