/* Sees async events of any driver, and error completions in the drivers that have probes. */
#include "driver_mlx5.h"
#include "driver_rxe.h"
#include "driver_siw.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* @uobject_at is where the event's element points to its user object, which starts every kind. */
static __always_inline int send_async(void *event, enum async_subject subject, __u32 uobject_at)
{
	struct ring_async_event record = { .subject = subject };
	const struct call_state *call = current_call();
	void *element, *uobject;

	/* The injector records the events that it raises. */
	if (!enabled || (call && call->injecting))
		return 0;
	record.event = READ(__u32, event, layout.event_type);
	read_device_name(record.device, READ(void *, event, layout.event_device));
	if (subject == ASYNC_DEVICE) {
		record.number = READ(__u32, event, layout.event_element);
	} else {
		element = READ(void *, event, layout.event_element);
		uobject = READ(void *, element, uobject_at);
		record.file = file_number(READ(void *, uobject, layout.uobject_file));
		record.handle = READ(__u32, uobject, layout.uobject_id);
		if (subject == ASYNC_QP)
			record.number = READ(__u32, element, layout.qp_num);
		else if (!record.file)
			return 0;
	}
	ring_send(&record, RING_ASYNC_EVENT, sizeof(record), false);
	return 0;
}

#define ON_EVENT(function, subject, uobject_at)                             \
	SEC("kprobe/" #function) int BPF_KPROBE(on_##function, void *event) \
	{                                                                   \
		return send_async(event, subject, uobject_at);              \
	}

ON_EVENT(ib_dispatch_event, ASYNC_DEVICE, 0)
ON_EVENT(ib_uverbs_qp_event_handler, ASYNC_QP, layout.qp_uobject)
ON_EVENT(ib_uverbs_cq_event_handler, ASYNC_CQ, layout.cq_uobject)
ON_EVENT(ib_uverbs_srq_event_handler, ASYNC_SRQ, layout.srq_uobject)
ON_EVENT(ib_uverbs_wq_event_handler, ASYNC_WQ, layout.wq_uobject)
