/* The probes in the kernel: error completions of rxe and siw, and async events of any driver. */
#pragma once

#include "recording/probes/qp_tracker.h"
#include "wait_records.h"

struct completion_hooks;

enum hooked_drivers {
	DRIVERS_NONE,
	DRIVERS_OF_CARDS,
	DRIVERS_ALL,
};

/*
 * Probes the modules that are loaded, and of the drivers only @drivers. A probe that the
 * kernel refuses gives a notice, and the rest go on. Returns NULL after a notice if none can work.
 */
struct completion_hooks *completion_hooks__arm(struct capture *capture, struct qp_tracker *tracker,
					       enum hooked_drivers drivers);

/* Hooks the module that has just been @loaded, or for NULL every one that is present. */
void completion_hooks__on_idle(struct completion_hooks *hooks);
void completion_hooks__on_module(struct completion_hooks *hooks, const char *loaded);

void completion_hooks__on_record(struct completion_hooks *hooks, const struct ring_header *record);

/* Whether the hooks see every completion of @device. @hooks may be NULL. */
bool completion_hooks__cover(const struct completion_hooks *hooks, const char *device);

/*
 * host__queue_pairs() for @device, after which completion_hooks__queried() may know more of each.
 * @hooks may be NULL.
 */
json_t *completion_hooks__list_qps(struct completion_hooks *hooks, const struct device *device);
bool completion_hooks__queried(struct completion_hooks *hooks, uint32_t qp_num,
			       struct queried_qp *queried);

void completion_hooks__disarm(struct completion_hooks *hooks);
