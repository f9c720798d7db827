/* The instruments that find failures with no failing system call. */
#pragma once

#include <glib.h>

#include "capture/instrument.h"

struct silent_options {
	bool data_path; /* probe the providers' post and poll functions */
	bool library; /* record refusals inside libibverbs, the providers and librdmacm */
	bool no_driver_hooks; /* treat rxe and siw as hardware */
	pid_t pid; /* a running process whose older QPs count too, or 0 */
	bool all; /* every process's older QPs count */
};

struct silent;

/* Appends to @instruments those that @options call for. They live as long as the result. */
struct silent *silent__new(const struct silent_options *options, GPtrArray *instruments);
void silent__free(struct silent *silent);
