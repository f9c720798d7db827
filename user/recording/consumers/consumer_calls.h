/* Makes the recording's calls of what the probes for the kernel's own users send. */
#pragma once

#include "recording/capture/instrument.h"
#include "records.h"

struct consumer_calls;

struct consumer_calls *consumer_calls__new(struct capture *capture);
void consumer_calls__free(struct consumer_calls *calls);

/* Takes any record of the ring, and stores those that are its own. */
void consumer_calls__take(struct consumer_calls *calls, const struct ring_header *record,
			  size_t size);
