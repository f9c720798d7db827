/*
 * An instrument that puts the host's changes on the timeline: "host_change" events for devices,
 * ports, GIDs, links and addresses, and "kernel_log" events for RDMA's lines and kernel warnings.
 */
#pragma once

#include "recording/capture/instrument.h"

struct instrument *watcher__new(void);
void watcher__free(struct instrument *watcher);
