/* The options and the flow that every command that makes a recording shares. */
#pragma once

#include "cli/cli.h"
#include "reproduction/experiment/recorder.h"

enum origin_mode {
	ORIGIN_DEFAULT, /* live where that is quick to arm, else by replay */
	ORIGIN_LIVE,
	ORIGIN_REPLAY,
	ORIGIN_OFF,
};

/* Zero it for the defaults. */
struct recording_options {
	const char *output; /* with %h and %p */
	enum origin_mode origin;
	bool data_path;
	bool library;
	bool no_driver_hooks;
	enum hook_kind hooks;
	bool no_summary;
	const char *user;
	uint64_t flight_bytes;
	struct recorder *recorder; /* the caller's own, if it has one open already */
};

/* A command's own long options start at RECORDING_KEY_END. */
enum recording_key {
	RECORDING_KEY_ORIGIN = CLI_LONG_ONLY,
	RECORDING_KEY_DATA_PATH,
	RECORDING_KEY_LIBRARY,
	RECORDING_KEY_NO_DRIVER_HOOKS,
	RECORDING_KEY_HOOKS,
	RECORDING_KEY_FLIGHT,
	RECORDING_KEY_END,
};

/* For a command's table of options. */
/* clang-format off */
#define RECORDING_OPTIONS \
	{ 'o', "output", "FILE", "write FILE (%h: host name, %p: pid), not " DEFAULT_RECORDING }, \
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits" }, \
	{ RECORDING_KEY_ORIGIN, "origin", "HOW", "find where calls fail: live, replay or off" }, \
	{ RECORDING_KEY_DATA_PATH, "data-path", NULL, "also probe the data path, at a cost" }, \
	{ RECORDING_KEY_LIBRARY, "library", NULL, "also record what libibverbs itself refuses" }, \
	{ RECORDING_KEY_NO_DRIVER_HOOKS, "no-driver-hooks", NULL, "treat rxe and siw as hardware" }, \
	{ RECORDING_KEY_FLIGHT, "flight", "SIZE", "keep the file under SIZE, for long runs" }, \
	{ RECORDING_KEY_HOOKS, "hooks", "KIND", "auto (the default), fentry or kprobes" }
/* clang-format on */

/* Takes one of those options with its @value. Exits on a usage error. */
void recording__take_option(struct recording_options *options, const struct command *command,
			    int key, const char *value);

/*
 * Records @workload under the default instruments and @extra (NULL, or a NULL-terminated list),
 * finds the origins, and prints the summary on stderr. Sets *@status to the workload's.
 */
int recording__make(const struct recording_options *options, const struct workload *workload,
		    struct instrument *const *extra, int *status);

/* The same for a command: returns the workload's exit status, or EXIT_TROUBLE after a message. */
int recording__run(const struct recording_options *options, const struct workload *workload,
		   struct instrument *const *extra);
