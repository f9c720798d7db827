/* Notes on the state around a failed call that its arguments do not show: memory and network. */
#pragma once

#include "recording/capture/processes.h"
#include "verbs/wire.h"

/* The note "memory" for a failed registration. A new reference. */
json_t *failure_context__memory(const struct ring_mapping *record, const struct thread *thread);

/* Whether @call failed, or delivered an error event, in a way that the network may explain. */
bool failure_context__involve_network(const struct wire_call *call);
