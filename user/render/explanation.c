/* Prints one explained failure, and says so where no cause was found. */
#include "render/explanation.h"

#include "render/failure.h"
#include "render/report.h"
#include "util/json.h"

void explanation__print(FILE *out, const struct summary *summary, const struct failure_group *group,
			bool json)
{
	const struct event *event = group->first;
	text_writer_auto writer = text_writer__for(out);

	if (json) {
		json_t *object = event__json(event);

		json__put(object, "occurrences", json_integer((json_int_t)group->count));
		report__print_json_line(out, object);
	} else {
		text_writer__end_line(&writer);
		failure__add(&writer, group, summary->hosts->len > 1);
		if (!event__diagnosis(event)->cause.text && event->kind != EVENT_LOST)
			text_writer__row(&writer, "cause",
					 "unknown: the evidence at hand does not settle it");
		text_writer__flush(&writer, out);
	}
	fflush(out);
}
