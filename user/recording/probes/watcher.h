/*
 * An instrument that puts the host's changes on the timeline: "host_change" events for devices,
 * ports, GIDs, links and addresses, and "kernel_log" events for RDMA's lines and kernel warnings.
 */
#pragma once

#include "recording/capture/instrument.h"

/* With @live_origins, it says at the first warning that they garble backtraces. g_free() it. */
struct instrument *watcher__new(bool live_origins);
