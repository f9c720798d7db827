/* Decides at once what `report` decides after reading a whole recording. */
#pragma once

#include "recording/decode/decoder.h"

struct verdicts {
	const struct decoder *decoder; /* that the events come from */
	bool has_gaps;
	struct event *last_error; /* completion, or NULL; its owner unrefs it in the end */
};

/* Takes each event that is no call, and marks it as failed if a report would take it for trouble.
 */
void verdicts__judge(struct verdicts *verdicts, struct event *event);
