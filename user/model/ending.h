/* How a process ended or was asked to, and the JSON form of that. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* An event of the kind "exit", or of the kind "signal" if the process handled that signal. */
struct ending {
	uint32_t pid;
	const char *comm; /* borrowed */
	bool exited;
	bool first; /* it is the command, or the process that -p named */
	int status; /* that it gave to exit() */
	int signal; /* or 0 */
	uint64_t address; /* that a fault was about, or 0 */
};

json_t *ending__write(const struct ending *ending);

/* False if @json, which may be NULL or a stranger's, is another kind of event. */
bool ending__read(struct ending *ending, const json_t *json);

/* "app (pid 812) was killed by SIGKILL". The caller frees it. */
char *ending__describe(const struct ending *ending);

/* Whether the signal is one by which a user or a time limit stops a program, healthy or not. */
bool ending__was_requested(const struct ending *ending);

/* Whether the signal is one that a program's own fault raises. */
bool signal__is_crash(int signal);
