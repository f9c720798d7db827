/* Failures fold into one if they are the same mistake, and nothing known of them differs. */
#include "diagnosis/summary/fold.h"

#include <inttypes.h>

#include "recording/decode/same_call.h"
#include "util/json.h"

char *failure__key(const struct event *event, bool detailed)
{
	static const char *const notes[] = { "rule", "status", "event", "work_request.opcode" };
	const struct diagnosis *diagnosis = event__diagnosis(event);
	GString *key = g_string_new(NULL);

	g_string_printf(key, "%s %s %d %d\n%s\n%s\n%s", event__kind_name(event), event__verb(event),
			event->call.err, event->recovered,
			diagnosis->origin ? diagnosis->origin->frame.function : "",
			diagnosis->check ? diagnosis->check->text : "", diagnosis->cause.id ?: "");
	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
		g_string_append_printf(key, "\n%s", json__text(event->notes, notes[i], ""));
	/* Each report of a lasting loss has its own count in its text. */
	if (event->kind == EVENT_LOST && json__number(event->notes, "count", 0))
		return g_string_free(g_string_append(key, json__text(event->notes, "reason", "")),
				     FALSE);
	if (!detailed || event->recovered)
		return g_string_free(key, FALSE);
	/* The text of any other finding with a cause names objects, which differ between ranks. */
	if (event->kind >= EVENT_FINDING &&
	    (!diagnosis->cause.id || cause__is(&diagnosis->cause, "short_grant")))
		g_string_append(key, json__text(event->notes, "text", ""));
	g_string_append_printf(key, "\n%" PRIx64, call__key(event, SAME_MISTAKE));
	return g_string_free(key, FALSE);
}
