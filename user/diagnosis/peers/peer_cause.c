/* Builds the sentences of a verdict. */
#include "diagnosis/peers/peer_cause.h"

#include "recording/decode/labels.h"
#include "util/json.h"

bool peer_cause__blame(struct peer_cause *verdict, const char *id, const char *format, ...)
{
	va_list arguments;

	g_free(verdict->cause);
	va_start(arguments, format);
	verdict->cause = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	verdict->id = id;
	return true;
}

bool peer_cause__add(struct peer_cause *verdict, const char *format, ...)
{
	g_autofree char *start = verdict->cause, *more = NULL;
	va_list arguments;

	va_start(arguments, format);
	more = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	verdict->cause = g_strconcat(start ? start : "", more, NULL);
	return true;
}

bool peer_cause__advise(struct peer_cause *verdict, const char *format, ...)
{
	va_list arguments;

	g_free(verdict->fix);
	va_start(arguments, format);
	verdict->fix = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return true;
}

void peer_cause__add_earlier_failure(struct peer_cause *verdict, const struct lifetime *lifetime,
				     uint64_t ns)
{
	const struct event *failure = lifetime__earlier_failure(lifetime, ns);

	if (!failure)
		return;
	peer_cause__add(verdict, ". Before that, %s had failed with %s in that process",
			event__verb(failure), errno__name(failure->call.err));
	verdict->consequence = true;
}

bool peer_cause__blame_fault(struct peer_cause *verdict, const struct event *fault)
{
	verdict->fault = fault;
	return fault && peer_cause__blame(verdict, "injected", "It was injected by the rule %s",
					  json__text(fault->notes, "rule", "that was given"));
}

void peer_cause__store(struct peer_cause *verdict, json_t *notes)
{
	if (verdict->fault)
		event__copy_labels(&(struct event){ .notes = notes }, verdict->fault);
	json__put(notes, "cause", json__string(verdict->cause));
	json__put(notes, "cause_id", json__string(verdict->id));
	if (verdict->fix) {
		json__put(notes, "fix.text", json__string(verdict->fix));
		json__put(notes, "fix.verified", json_false());
	}
	if (verdict->consequence)
		json__put(notes, "consequence", json_true());
	g_free(verdict->cause);
	g_free(verdict->fix);
	*verdict = (struct peer_cause){ 0 };
}
