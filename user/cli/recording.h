/* The options and the flow that every command that makes a recording shares. */
#pragma once

#include "cli/cli.h"
#include "recording/watch/async_failures.h"
#include "reproduction/experiment/recorder.h"

enum origin_mode {
	ORIGIN_DEFAULT, /* live where that is quick to arm, else by replay */
	ORIGIN_LIVE,
	ORIGIN_REPLAY,
	ORIGIN_OFF,
};

/* What to record, and how. Zero is the default of all but the workload. */
struct recording {
	struct workload workload;
	const char *output; /* with %h and %p; under a viewer, NULL saves nothing */
	enum origin_mode origin;
	struct async_failure_options probes;
	enum hook_kind hooks;
	bool kernel_users; /* the user asked for them */
	bool kernel_users_if_possible;
	bool no_summary;
	struct instrument *faults;
	struct instrument *marker;
	struct recorder *recorder; /* the caller's own, if it has one open already */
};

/* The options that record, trace and inject share, and the recording that they describe. */
extern const struct cli_option recording_options[];
extern struct recording asked_recording;

/* Takes the argument of -p into it. */
int recording__parse_pid(const char *text);

/* Takes the operands as its CMD. Returns 0, or EXIT_TROUBLE unless there is just one target. */
int recording__take_target(const struct command *command, char **operands);

/* Records the workload, finds the origins, and prints the summary on stderr. Sets its *@status. */
int recording__make(const struct recording *recording, int *status);

/* The same for a command: returns the workload's exit status, or EXIT_TROUBLE after a message. */
int recording__run(const struct recording *recording);
