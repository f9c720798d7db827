/* Prints one explained failure, and says so where no cause was found. */
#include "render/explanation.h"

#include "render/failure.h"
#include "render/report.h"
#include "util/json.h"

void explanation__print(FILE *out, const struct digest *digest, const struct failure_group *group,
			bool json)
{
	const struct event *event = group->first;
	pen_auto pen = pen__for(out);

	if (json) {
		json_t *object = event__json(event);

		json__put(object, "occurrences", json_integer((json_int_t)group->count));
		report__print_json_line(out, object);
	} else {
		pen__end_line(&pen);
		failure__add(&pen, group, digest->hosts->len > 1);
		if (!json__at(event->notes, "cause") && event->kind != EVENT_LOST)
			pen__row(&pen, "cause", "unknown: the evidence at hand does not settle it");
		pen__flush(&pen, out);
	}
	fflush(out);
}
