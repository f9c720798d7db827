/* Failures fold into one if they are the same mistake, and nothing known of them differs. */
#include "diagnosis/summary/fold.h"

#include <inttypes.h>

#include "recording/decode/remarks.h"
#include "recording/decode/same_call.h"
#include "util/json.h"

char *failure__key(const struct event *event, bool detailed)
{
	static const char *const notes[] = {
		"origin.function", "function", "headline",	     "check.text", "rule",
		"status",	   "event",    "work_request.opcode"
	};
	/* Only the first of a group is shown, so the diagnoses of the others are never read. */
	const char *cause = event->diagnosis ? event->diagnosis->cause.id :
					       json__text(event->notes, "cause_id", NULL);
	GString *key = g_string_new(NULL);
	struct firmware_answer answer;

	g_string_printf(key, "%s %s %d %d %s", event__kind_name(event), event__verb(event),
			event->call.err, event->recovered, cause ?: "");
	g_string_append_printf(key, " %s %d", event->consumer ?: "", event->background);
	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
		g_string_append_printf(key, "\n%s", json__text(event->notes, notes[i], ""));
	if (event__firmware(event, &answer))
		g_string_append_printf(key, "\n%s %x %x", answer.command, answer.refusal.status,
				       answer.refusal.syndrome);
	/* Each report of a lasting loss has its own count in its text. */
	if (event->lost)
		return g_string_free(g_string_append(key, json__text(event->notes, "reason", "")),
				     FALSE);
	if (event->mark && !event->recovered)
		g_string_append_printf(key, "\n%s\n", event->mark);
	if (!detailed || event->recovered)
		return g_string_free(key, FALSE);
	/* The text of any other finding with a cause names objects, which differ between ranks. */
	if (event->kind >= EVENT_FINDING && (!cause || g_str_equal(cause, "short_grant")))
		g_string_append(key, event__text(event) ?: "");
	g_string_append_printf(key, "\n%" PRIx64, call__key(event, SAME_MISTAKE));
	return g_string_free(key, FALSE);
}
