/* What the recorded calls and the CM's tracepoints tell of each RDMA CM id: its device and port. */
#pragma once

#include "recording/capture/processes.h"
#include "verbs/wire.h"

/* A table of ids by their number, which is unique on the host while they live. */
GHashTable *cm_ids__new(void);

/* Learns from a call on an rdma_cm file, and adds the notes "device" and "port_holder" to it. */
void cm_ids__take_call(GHashTable *ids, struct record *record, const struct wire_call *call,
		       const struct thread *thread);

/* Learns from an event in the kernel. Returns a new "cm_trace" event if it is an error, or NULL. */
json_t *cm_ids__take_event(GHashTable *ids, const struct ring_cm *event);

void cm_ids__close_file(GHashTable *ids, uint32_t file);
