/* The instrument that finds failures with no failing system call. */
#pragma once

#include "recording/capture/instrument.h"

struct async_failure_options {
	bool data_path; /* probe the providers' post and poll functions */
	bool library; /* record refusals inside libibverbs, the providers and librdmacm */
	bool no_driver_hooks; /* treat rxe and siw as hardware */
	bool spare_software; /* the same, but a card's firmware is still watched */
	bool hands_off; /* put no probe into any program */
	bool running; /* the processes were there before, and their older QPs count too */
	bool several; /* the first of them is not the last to matter */
};

/* g_free() it. */
struct instrument *async_failures__new(const struct async_failure_options *options);
