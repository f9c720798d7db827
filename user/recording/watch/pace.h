/* Spaces out the looks at processes, so that many threads and QPs are looked at less often. */
#pragma once

#include <glib.h>

#include "util/clock.h"

#define LOOK_PERIOD (300 * NS_PER_MS)
#define REST_PER_WORK 25
/* Of slow looks that come between quick ones, as when many threads fall asleep together. */
#define WORK_ON_CREDIT (10 * NS_PER_S)

struct pace {
	uint64_t next_look;
	uint64_t last_work; /* how long the last look took; 0 before the first has ended */
	uint64_t paid_off; /* when all looks so far will have had their rest */
};

/* One slow look, such as the one that first reads a stack, must not hide a short hang. */
static inline void pace__note_look(struct pace *pace, uint64_t began, uint64_t work)
{
	const uint64_t credit = WORK_ON_CREDIT * REST_PER_WORK;

	pace->paid_off = MAX(pace->paid_off, began) + work * REST_PER_WORK;
	pace->next_look = began + MAX(LOOK_PERIOD, MIN(work, pace->last_work) * REST_PER_WORK);
	if (pace->paid_off > pace->next_look + credit)
		pace->next_look = pace->paid_off - credit;
	pace->last_work = work;
}
