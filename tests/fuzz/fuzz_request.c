/*
 * Takes the input as the ring records of a program that sends whatever it likes, and follows each
 * from the recorder's unpacking to its JSON. No file is involved, so it is quick.
 */
#include <string.h>

#include "recording/capture/failure_context.h"
#include "recording/capture/parts.h"
#include "recording/decode/cm_event.h"
#include "recording/decode/grant.h"
#include "recording/decode/objects.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Followed by that many words of attributes and parts. */
struct request {
	uint8_t verb;
	uint8_t form;
	uint8_t err;
	uint8_t attribute_count;
	uint8_t words;
};

static void choose_command(struct ring_call *record, const struct request *request)
{
	unsigned skip = request->verb;

	record->route = ROUTE_IOCTL;
	record->command = request->form < 128 ? METHOD(0, 0) : request->form;
	for_each_verb(verb) {
		const struct encoding *form = &verb->forms[request->form % FORM_COUNT];

		if (form->route && !skip--) {
			record->route = form->route;
			record->command = form->command;
		}
	}
}

/* The bytes lie in memory of their own size, so that the sanitizer sees any read past them. */
static struct event *unpack(struct host *host, const struct request *request, const uint8_t *bytes,
			    uint64_t seq)
{
	size_t size = sizeof(struct ring_call) + request->words * sizeof(uint64_t);
	g_autofree struct ring_call *ring = g_malloc(size);
	struct record record = { .type = RECORD_CALL, .seq = seq };
	struct raw_part parts[RAW_MAX_PARTS];
	struct wire_call call = { &record.call };

	*ring = (struct ring_call){ .file = 1, .err = request->err < 128 ? 0 : request->err - 127 };
	choose_command(ring, request);
	if (ring->route == ROUTE_IOCTL)
		ring->attribute_count = request->attribute_count;
	memcpy(ring + 1, bytes, size - sizeof(*ring));
	call.verb = parts__unpack(ring, size, &record.call, parts, &call.form);
	if (call.verb)
		failure_context__involve_network(&call);
	return event__new(host, &record);
}

static void describe(struct event *event)
{
	if (event)
		json_decref(event__json(event));
	event__unref(event);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GHashTable) cm_events = cm_events__new();
	struct objects *objects = objects__new();
	struct quick_table grants = quick_table__make(g_free);
	struct host *host = host__new("fuzz");
	const uint8_t *end = data + size;
	struct request request;

	for (uint64_t seq = 1; end - data >= (ptrdiff_t)sizeof(request); seq++) {
		struct event *call;

		memcpy(&request, data, sizeof(request));
		data += sizeof(request);
		request.words = MIN(request.words, (end - data) / sizeof(uint64_t));
		call = unpack(host, &request, data, seq);
		data += request.words * sizeof(uint64_t);

		objects__follow(objects, call);
		describe(cm_event__from_call(cm_events, call));
		describe(grant__from_call(&grants, call));
		describe(call);
	}
	quick_table__free(&grants);
	objects__free(objects);
	host__unref(host);
	return 0;
}
