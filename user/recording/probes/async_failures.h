/* The instruments that find failures with no failing system call. */
#pragma once

#include <glib.h>

#include "recording/capture/instrument.h"

struct async_failure_options {
	bool data_path; /* probe the providers' post and poll functions */
	bool library; /* record refusals inside libibverbs, the providers and librdmacm */
	bool no_driver_hooks; /* treat rxe and siw as hardware */
	pid_t pid; /* a running process whose older QPs count too, or 0 */
	bool all; /* every process's older QPs count */
};

struct async_failures;

/* Appends to @instruments those that @options call for. They live as long as the result. */
struct async_failures *async_failures__new(const struct async_failure_options *options,
					   GPtrArray *instruments);
void async_failures__free(struct async_failures *failures);
