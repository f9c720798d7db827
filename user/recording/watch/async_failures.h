/* The instrument that finds failures with no failing system call. */
#pragma once

#include "recording/capture/instrument.h"

struct async_failure_options {
	bool data_path; /* probe the providers' post and poll functions */
	bool library; /* record refusals inside libibverbs, the providers and librdmacm */
	bool no_driver_hooks; /* treat rxe and siw as hardware */
	bool hands_off; /* put no probe into any program */
	pid_t pid; /* a running process whose older QPs count too, or 0 */
	bool all; /* every process's older QPs count */
};

/* g_free() it. */
struct instrument *async_failures__new(const struct async_failure_options *options);
