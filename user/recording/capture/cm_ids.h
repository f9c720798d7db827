/* What the recorded calls and the CM's tracepoints tell of each RDMA CM id: its device and port. */
#pragma once

#include "recording/capture/processes.h"
#include "verbs/wire.h"

struct cm_ids;

struct cm_ids *cm_ids__new(void);
void cm_ids__free(struct cm_ids *ids);

/* Learns from a call on an rdma_cm file, and adds the notes "device" and "port_holder" to it. */
void cm_ids__take_call(struct cm_ids *ids, struct record *record, const struct verb *verb,
		       enum form form, const struct thread *thread);

/* Learns from an event in the kernel. Returns a new "cm_trace" event if it is an error, or NULL. */
json_t *cm_ids__take_event(struct cm_ids *ids, const struct ring_cm *event);

void cm_ids__close_file(struct cm_ids *ids, uint32_t file);
