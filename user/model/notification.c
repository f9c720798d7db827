/* Reads a completion, a QP's error, an async event, a CM event or counters from JSON. */
#include "model/notification.h"

#include "util/json.h"

static const char *const kinds[] = {
	[NOTIFICATION_COMPLETION] = "completion", [NOTIFICATION_QP_ERROR] = "qp_error",
	[NOTIFICATION_ASYNC] = "async_event",	  [NOTIFICATION_CM] = "cm_event",
	[NOTIFICATION_COUNTERS] = "counters",	  [NOTIFICATION_QP_STATE] = "qp_state",
};

static const char *const sources[] = {
	[SEEN_IN_DRIVER] = "driver",
	[SEEN_IN_PROVIDER] = "provider",
	[SEEN_IN_STATUS_STR] = "ibv_wc_status_str",
	[SEEN_IN_QP_STATE] = "qp_state",
};

static void read_queue(struct notification *self, const json_t *json, constant_lookup *lookup)
{
	const json_t *listed = json__at(json, "same_number_here");
	const json_t *holder = json_array_get(listed, 0);
	int64_t count = json__number(json, "count", 1);

	self->source = json__enum(json, "source", sources, SEEN_UNNAMED);
	self->status = lookup(json__text(json, "status", NULL)		       ?:
				      json__text(json, "refused.status", NULL) ?:
				      json__text(json, "driver_status", ""));
	self->names_qp = json__at(json, "qp_num");
	self->receive = json__is_text(json, "queue", "receive");
	self->wr_id = json__text(json, "wr_id", NULL);
	self->still_ns = (uint64_t)json__number(json, "still_ns", 0);
	self->count = CLAMP(count, 1, UINT32_MAX);
	work_request__read(&self->request, json__at(json, "work_request"), lookup);
	work_request__read(&self->refused, json__at(json, "refused"), lookup);
	self->destination = (struct listed_qp){
		.asked = listed,
		.found = holder,
		.comm = json__text(holder, "comm", NULL),
		.pid = (int)json__number(holder, "pid", 0),
		.state = (int)json__number(holder, "state", UNSET),
	};
}

static void read_cm(struct notification *self, const json_t *json)
{
	self->status = (int)json__number(json, "status", 0);
	self->reason = json__text(json, "reason", NULL);
	self->kernel_event = json__text(json, "kernel_event", NULL);
	self->failed_call = (uint64_t)json__number(json, "failed_call", 0);
}

static void read_rises(struct notification *self, json_t *rises)
{
	const char *name;
	json_t *rise;

	self->rises.items = g_new(struct counter_rise, json_object_size(rises));
	json_object_foreach(rises, name, rise)
		self->rises.items[self->rises.count++] =
			(struct counter_rise){ name, json_integer_value(rise) };
}

struct notification *notification__read(json_t *json, constant_lookup *lookup)
{
	int kind = json__enum(json, "kind", kinds, -1);
	struct notification *self;

	if (kind < 0)
		return NULL;
	self = g_new0(struct notification, 1);
	self->json = json_incref(json);
	self->kind = kind;
	self->text = json__text(json, "text", NULL);
	self->type = lookup(json__text(json, "event", ""));
	if (kind == NOTIFICATION_CM)
		read_cm(self, json);
	else if (kind == NOTIFICATION_COUNTERS)
		read_rises(self, json__at(json, "rises"));
	else
		read_queue(self, json, lookup);
	return self;
}

void notification__free(struct notification *notification)
{
	if (!notification)
		return;
	g_free(notification->rises.items);
	json_decref(notification->json);
	g_free(notification);
}

bool notification__completes(const struct notification *notification, int status)
{
	return notification && notification->kind == NOTIFICATION_COMPLETION &&
	       notification->status == status;
}
