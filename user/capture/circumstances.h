/* Notes on the state around a failed call that its arguments do not show: memory and network. */
#pragma once

#include "capture/processes.h"
#include "verbs/wire.h"

/* The note "memory" for a failed registration. A new reference. */
json_t *circumstances__memory(const struct ring_mapping *mapping, const struct thread *thread);

/* Whether @call failed, or delivered an error event, in a way that the network may explain. */
bool circumstances__involve_network(const struct raw_call *call, const struct verb *verb,
				    enum form form);
