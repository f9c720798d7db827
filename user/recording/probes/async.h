/* Stores async events. */
#pragma once

#include "completion_records.h"
#include "recording/probes/qp_tracker.h"

/* Stores @record if its object, or its device, is in use by a followed process. */
void async_event__store(struct capture *capture, struct qp_tracker *tracker,
			const struct ring_async_event *record);
