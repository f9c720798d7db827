/* Runs workloads under a capture and its instruments, into one recording. */
#pragma once

#include <glib.h>

#include "recording/capture/instrument.h"

/* Sees the records of a run as they are made. An implementation has this as its first member. */
struct viewer {
	/* The run begins, and its time_ns is 0 at the CLOCK_MONOTONIC time @when. */
	void (*start)(struct viewer *self, uint64_t when);
	void (*take)(struct viewer *self, const struct record *record);

	/*
	 * Comes about ten times a second, with the time_ns up to which all has been taken, or 0 if
	 * that is not known. False ends a run that has no command to wait for.
	 */
	bool (*catch_up)(struct viewer *self, uint64_t read_until);

	/* For its owner, after the run. */
	int (*close)(struct viewer *self, bool interrupted);

	struct instrument *instruments[2]; /* that it wants in the run; each may be NULL */
};

/* Exactly one of argv, function, pid and all is set. */
struct workload {
	char **argv;
	int (*function)(void *context); /* called in a forked child; returns its exit status */
	void *context;
	pid_t pid;
	GArray *trees; /* of pid_t, from @pid on, with their descendants; NULL for @pid alone */
	bool all;

	const char *user; /* run argv as this user, with that user's groups and limits */
	bool stdout_to_stderr;
	bool quiet; /* stdin, stdout and stderr are /dev/null */
	bool all_call_sites; /* successful calls get a "call_site" note too */
	bool creation_sites; /* those that make objects get a site, if there is a file to keep it in
			      */
	const char *origin_mode; /* for the host facts */
	uint64_t flight_bytes; /* the recording is kept under this size; 0 for no limit */
	uint64_t timeout_ns; /* then the workload and its descendants are killed; 0 for never */
	bool ends_at_oops; /* it also times out a second after the kernel has had one */
	struct viewer *viewer; /* or NULL */
};

struct run_result {
	int status; /* as a shell gives it: 128+N for signal N, 126 or 127 if it could not start */
	int signal; /* that ended it, or 0 */
	int descendant_signal; /* the first of SEGV, BUS, ABRT, ILL and FPE to end any process */
	bool timed_out;
	pid_t unkillable; /* then the first process, if it is stuck in the kernel; or 0 */
	bool interrupted; /* the user asked verbtrace to stop */
	uint64_t duration_ns;
	uint64_t calls;
	uint64_t doorbells; /* sends that went through the kernel, which are not among the calls */
	uint64_t lost;
};

struct recorder;

/* Loads the capture, unless *@result is open already: that takes a while, so one serves many runs.
 */
int recorder__open(struct recorder **result, enum hook_kind hooks);

/*
 * Arms @instruments (NULL, or a NULL-terminated list), runs @workload to its end, and disarms them.
 * The recording is written to @output, unless that is NULL.
 */
int recorder__run(struct recorder *recorder, const struct workload *workload,
		  struct instrument *const *instruments, const char *output,
		  struct run_result *result);

void recorder__close(struct recorder *recorder);
