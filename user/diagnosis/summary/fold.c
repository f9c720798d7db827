/*
 * Ranks that make the same mistake differ in their addresses, so only the kind of an address
 * counts. One function can refuse for many reasons, so all else that may have decided counts too.
 */
#include "diagnosis/summary/fold.h"

#include <inttypes.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "model/network.h"
#include "util/json.h"
#include "verbs/sockaddr.h"

/* Whether two ranks that make the same mistake would pass the same value. */
static bool is_portable(const struct field *field)
{
	if (g_str_has_suffix(field->name, "_psn") || g_str_has_suffix(field->name, "lid"))
		return false;
	return field->role == ROLE_PLAIN || field->role == ROLE_GID_INDEX;
}

/* Its family, and whether it is zero, a group's or the loopback's. */
static void add_address(GString *key, const char *address)
{
	const char *plain = address__plain(address);

	g_string_append_printf(key, "%s,%d%d%d", address__kind(address),
			       !strcmp(plain, "::") || !strcmp(plain, "0.0.0.0"),
			       address__match("ff00::/8", plain) >= 0 ||
				       address__match("224.0.0.0/4", plain) >= 0,
			       !strcmp(plain, "::1") || g_str_has_prefix(plain, "127."));
}

static void add_argument(GString *key, const struct event *call, const struct field *field)
{
	g_autofree char *address = NULL;
	struct value value;

	if (!event__arg(call, field, &value) || event__object_in(call, field) ||
	    (field->type != FIELD_OBJECT && value__is_zero(&value)))
		return;
	g_string_append_printf(key, " %s=", field->name);
	if (field->type == FIELD_GID) {
		add_address(key, address = value__text(field, &value));
	} else if (field->type == FIELD_SOCKADDR) {
		address = sockaddr__address(&value);
		add_address(key, address ?: "");
		g_string_append_printf(key, "%d%d", port__is_privileged(sockaddr__port(&value)),
				       sockaddr__lacks_scope(&value));
	} else if (is_portable(field)) {
		g_string_append_printf(key, "%" PRIu64, value.number);
	}
}

/* The process that made a call, as far as that decides what it may do. */
static void add_rights(GString *key, const struct event *call)
{
	g_string_append_printf(key, " %d %s %" PRId64, !json__number(call->process, "euid", 0),
			       json__text(call->process, "caps_effective", ""),
			       json__number(call->process, "memlock", 0));
}

/* The same request can be wrong in different ways for different processes, memory and objects. */
static void add_circumstances(GString *key, const struct event *call)
{
	const struct event *creation = call__creation(call);
	const struct object *object = creation ? creation->object : call->object;
	const struct verb *last = NULL;

	add_rights(key, call);
	g_string_append_printf(key, "\n%s %s %d %d\n%" PRIu64 " %" PRIu64,
			       json__text(call->notes, "memory.backing", ""),
			       json__text(call->notes, "memory.prot", ""),
			       json__flag(call->notes, "memory.hole"),
			       !json__at(call->notes, "port_holder"),
			       creation ? event__arg_number(creation, "qp_type", 0) : 0,
			       event__recall(call, "qp_state", 0));
	if (creation) {
		add_rights(key, creation);
		g_string_append(key, creation->pid == call->pid ? "" : " inherited");
	}
	for (guint i = 0; call->history && i < call->history->len; i++) {
		const struct event *earlier = call->history->pdata[i];

		if (earlier->object != object || earlier->verb == last ||
		    event__is(earlier, "rdma_get_cm_event"))
			continue;
		g_string_append_printf(key, " %s", event__verb(earlier));
		last = earlier->verb;
	}
}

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
	for_each_field(field, event->verb ? event->verb->args : NULL)
		add_argument(key, event, field);
	if (event->kind == EVENT_CALL)
		add_circumstances(key, event);
	return g_string_free(key, FALSE);
}
