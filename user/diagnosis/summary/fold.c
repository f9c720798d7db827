/*
 * Ranks that make the same mistake differ in their addresses, so only the kind of an address
 * counts. One function can refuse for many reasons, so all else that may have decided counts too.
 */
#include "diagnosis/summary/fold.h"

#include <inttypes.h>

#include "model/network.h"
#include "util/json.h"
#include "verbs/sockaddr.h"

/* Whether two ranks that make the same mistake would pass the same value. */
static bool is_portable(const struct field *field)
{
	if (field->type == FIELD_OBJECT || g_str_has_suffix(field->name, "_psn") ||
	    g_str_has_suffix(field->name, "lid"))
		return false;
	return field->role == ROLE_PLAIN || field->role == ROLE_GID_INDEX;
}

static void add_argument(GString *key, const struct field *field, const struct value *value)
{
	g_autofree char *address = NULL;

	if (field->type == FIELD_GID) {
		address = value__text(field, value);
		g_string_append_printf(key, " %s=%s", field->name, address__kind(address));
	} else if (field->type == FIELD_SOCKADDR) {
		address = sockaddr__address(value);
		g_string_append_printf(key, " %s=%s,%d", field->name,
				       address ? address__kind(address) : "",
				       port__is_privileged(sockaddr__port(value)));
	} else if (is_portable(field) && value->number) {
		g_string_append_printf(key, " %s=%" PRIu64, field->name, value->number);
	}
}

/* The same request can be wrong in different ways for different memory, QPs and CM ids. */
static void add_circumstances(GString *key, const struct event *call)
{
	g_string_append_printf(
		key, "\n%s %s %d\n%" PRIu64 " %" PRIu64,
		json__text(call->notes, "memory.backing", ""),
		json__text(call->notes, "memory.prot", ""), json__flag(call->notes, "memory.hole"),
		event__recall(call, "qp_type", 0), event__recall(call, "qp_state", 0));
	if (!call->object || call->object->kind != OBJECT_CM_ID)
		return;
	for (guint i = 0; call->history && i < call->history->len; i++) {
		const struct event *earlier = call->history->pdata[i];

		if (earlier->object == call->object && !event__is(earlier, "rdma_get_cm_event"))
			g_string_append_printf(key, " %s", event__verb(earlier));
	}
}

char *failure__key(const struct event *event, bool detailed)
{
	static const char *const notes[] = {
		"origin.function", "check.text",	 "rule", "status", "event",
		"cause_id",	   "work_request.opcode"
	};
	GString *key = g_string_new(NULL);
	struct value value;

	g_string_printf(key, "%s %s %d %d", event__kind_name(event), event__verb(event),
			event->call.err, event->recovered);
	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++)
		g_string_append_printf(key, "\n%s", json__text(event->notes, notes[i], ""));
	if (!detailed || event->recovered)
		return g_string_free(key, FALSE);
	if (event->kind >= EVENT_FINDING && !json__at(event->notes, "cause_id"))
		g_string_append(key, json__text(event->notes, "text", ""));
	for_each_field(field, event->verb ? event->verb->args : NULL)
		if (event__arg(event, field, &value))
			add_argument(key, field, &value);
	if (event->kind == EVENT_CALL)
		add_circumstances(key, event);
	return g_string_free(key, FALSE);
}
