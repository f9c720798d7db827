/* Turns the ring's records of async events into events. */
#include "recording/probes/async.h"

#include <infiniband/verbs.h>

#include "util/intern.h"
#include "util/json.h"
#include "verbs/constants.h"

/* A port that goes down is left out: the program may well be using another one. */
static bool is_error(enum ibv_event_type type)
{
	switch (type) {
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_DEVICE_FATAL:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_WQ_FATAL:
		return true;
	default:
		return false;
	}
}

/* The event with its subject filled in, or NULL if that is nobody's concern. */
static json_t *start_event(struct qp_tracker *tracker, const struct ring_async_event *record)
{
	static const char *const kinds[] = {
		[ASYNC_QP] = "qp", [ASYNC_CQ] = "cq", [ASYNC_SRQ] = "srq", [ASYNC_WQ] = "wq"
	};
	struct owned_qp *qp = record->subject == ASYNC_QP ?
				      qp_tracker__qp(tracker, record->device, record->number) :
				      NULL;
	json_t *event;

	if (qp) {
		qp->reported |= is_error(record->event);
		return owned_qp__event(qp, "async_event");
	}
	if (record->subject == ASYNC_DEVICE) {
		if (!g_hash_table_contains(qp_tracker__used_devices(tracker),
					   intern(record->device)))
			return NULL;
		event = json_pack("{s:s}", "kind", "async_event");
		if (record->event != IBV_EVENT_DEVICE_FATAL)
			json__put(event, "port", json_integer(record->number & UINT8_MAX));
	} else if (record->file) {
		event = json_pack("{s:s, s:I, s:s, s:I, s:I}", "kind", "async_event", "pid",
				  (json_int_t)qp_tracker__file_pid(tracker, record->file),
				  "object_kind", kinds[record->subject], "file",
				  (json_int_t)record->file, "handle", (json_int_t)record->handle);
	} else {
		return NULL;
	}
	json__put(event, "device", json__string(record->device));
	return event;
}

void async_event__store(struct capture *capture, struct qp_tracker *tracker,
			const struct ring_async_event *record)
{
	const char *name = constant_set__name(&async_event_types, record->event);
	json_t *event = start_event(tracker, record);

	if (!event)
		return;
	json__put(event, "event", name ? json_string(name) : json__format("%u", record->event));
	json__put(event, "failed", json_boolean(is_error(record->event)));
	json__put(event, "text",
		  json__format("%s (%s) on %s", json__text(event, "event", ""),
			       ibv_event_type_str(record->event), record->device));
	capture__add_event(capture, record->header.time, event);
}
