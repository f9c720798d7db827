/* Runs workloads under a capture and its instruments, into one recording. */
#pragma once

#include "recording/capture/instrument.h"

/* Exactly one of argv, function, pid and all is set. */
struct workload {
	char **argv;
	int (*function)(void *context); /* called in a forked child; returns its exit status */
	void *context;
	pid_t pid;
	bool all;

	const char *user; /* run argv as this user, with that user's groups and limits */
	bool stdout_to_stderr;
	bool quiet; /* stdin, stdout and stderr are /dev/null */
	bool all_call_sites; /* successful calls get a "call_site" note too */
	const char *origin_mode; /* for the host facts */
	uint64_t flight_bytes; /* the recording is kept under this size; 0 for no limit */
	uint64_t timeout_ns; /* then the workload and its descendants are killed; 0 for never */
};

struct run_result {
	int status; /* as a shell gives it: 128+N for signal N, 126 or 127 if it could not start */
	int signal; /* that ended it, or 0 */
	int descendant_signal; /* the first of SEGV, BUS, ABRT, ILL and FPE to end any process */
	bool timed_out;
	bool interrupted; /* the user asked verbtrace to stop */
	uint64_t calls;
	uint64_t lost;
};

struct recorder;

/* Loads the capture, unless *@result is open already: that takes a while, so one serves many runs.
 */
int recorder__open(struct recorder **result, enum hook_kind hooks);

/*
 * Arms @instruments (NULL, or a NULL-terminated list), runs @workload to its end, and disarms them.
 * The recording is written to @output; with NULL, only the instruments see the calls.
 */
int recorder__run(struct recorder *recorder, const struct workload *workload,
		  struct instrument *const *instruments, const char *output,
		  struct run_result *result);

void recorder__close(struct recorder *recorder);
