/* Decodes the records of a run as they come, and shows those that pass a filter. */
#pragma once

#include "diagnosis/summary/filter.h"
#include "live/display.h"
#include "reproduction/experiment/recorder.h"

struct live_options {
	bool shows_blocked; /* calls that have not returned */
	bool may_drop; /* no recording is saved, so the kernel may drop what the filter hides */
	bool driver_hooks;
};

/* Takes @display, which the viewer's close() closes. @filter must last until then. */
struct viewer *live__new(struct display *display, const struct filter *filter,
			 struct live_options options);
