/* Makes findings, all in one form. */
#include "recording/decode/finding.h"

#include "util/json.h"

struct event *finding__new(const struct event *near, const char *type, const char *text)
{
	struct event *finding = event__derive(near, EVENT_FINDING,
					      json_pack("{ss ss so}", "kind", "finding", "finding",
							type, "text", json__string(text)));

	finding->object = object__ref(near->object);
	return finding;
}

void finding__tie(struct event *finding, const struct event *call)
{
	finding->seq = call->seq;
	finding->device = call->device;
	finding->object = finding->object ?: object__ref(call->object);
	json__put(finding->notes, "verb", json__string(event__verb(call)));
	if (call->kind == EVENT_CALL)
		json__put(finding->notes, "args", event__fields_json(call, DIRECTION_IN));
}

const char *finding__type(const struct event *event)
{
	return event->kind == EVENT_FINDING ? json__text(event->notes, "finding", NULL) : NULL;
}
