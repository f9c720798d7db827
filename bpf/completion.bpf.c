/* Sees async events of any driver, and error completions in the drivers that have probes. */
#include "driver_mlx5.h"
#include "driver_rxe.h"
#include "driver_siw.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* @uobject_at is where the event's element points to its user object, which starts every kind. */
static __always_inline int send_async(void *event, enum async_subject subject,
				      const __u32 *uobject_at)
{
	struct ring_async_event record = { .subject = subject };
	const struct call_state *call = current_call();
	void *element, *uobject;

	/* The injector records the events that it raises. */
	if (!enabled || (call && call->injecting))
		return 0;
	record.event = READ(__u32, event, layout.event_type);
	read_ib_device_name(record.device, READ(void *, event, layout.event_device));
	if (subject == ASYNC_DEVICE) {
		record.number = READ(__u32, event, layout.event_element);
	} else {
		element = READ(void *, event, layout.event_element);
		if (subject == ASYNC_QP && !know_qps(element))
			return 0;
		uobject = READ(void *, element, *uobject_at);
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

ON_EVENT(ib_dispatch_event, ASYNC_DEVICE, NULL)
ON_EVENT(ib_uverbs_qp_event_handler, ASYNC_QP, &layout.qp_uobject)
ON_EVENT(ib_uverbs_cq_event_handler, ASYNC_CQ, &layout.cq_uobject)
ON_EVENT(ib_uverbs_srq_event_handler, ASYNC_SRQ, &layout.srq_uobject)
ON_EVENT(ib_uverbs_wq_event_handler, ASYNC_WQ, &layout.wq_uobject)

/*
 * To list a QP over netlink, the kernel asks its driver for all of its attributes and passes on a
 * few. These two keep the rest, while the recorder itself is asking.
 */
struct {
	__u32 pid; /* the recorder's, or 0 */
	__u32 driver_id; /* of the device, if its queues are to be read too */
	__u64 qp, attr;
	__u64 count; /* of @queried */
} query;

/*
 * The recorder reads these from memory. If it were preempted in a system call on a map, the kernel
 * would skip every kprobe on that CPU until it ran again.
 */
struct queried_qp queried[MOST_QUERIED_QPS];

static __always_inline bool is_own_query(void)
{
	return query.pid && current_pid() == query.pid;
}

SEC("kprobe/ib_query_qp")
int BPF_KPROBE(before_query, __u64 qp, __u64 attr)
{
	if (is_own_query()) {
		query.qp = qp;
		query.attr = attr;
	}
	return 0;
}

static __always_inline void read_attributes(struct queried_qp *qp, const void *attr)
{
	bpf_probe_read_kernel(qp->dgid, sizeof(qp->dgid), attr + layout.attr_dgid);
	qp->ah_flags = READ(__u8, attr, layout.attr_ah_flags);
	qp->gid_index = READ(__u8, attr, layout.attr_gid_index);
	qp->port = READ(__u8, attr, layout.attr_port);
	qp->timeout = READ(__u8, attr, layout.attr_timeout);
	qp->retry_cnt = READ(__u8, attr, layout.attr_retry_cnt);
	qp->rnr_retry = READ(__u8, attr, layout.attr_rnr_retry);
	qp->max_rd_atomic = READ(__u8, attr, layout.attr_max_rd_atomic);
}

SEC("kretprobe/ib_query_qp")
int after_query(void *ctx)
{
	struct queried_qp qp = {};
	__u64 place;

	if (!is_own_query() || !know_qps((void *)query.qp))
		return 0;
	if (know_attributes((void *)query.attr))
		read_attributes(&qp, (void *)query.attr);
	if (query.driver_id == RDMA_DRIVER_RXE && layout.drivers & 1 << RDMA_DRIVER_RXE)
		read_rxe_queues(&qp, (void *)query.qp - layout.rxe_base);
	qp.qp_num = READ(__u32, query.qp, layout.qp_num);
	place = query.count;
	if (place < MOST_QUERIED_QPS) {
		queried[place] = qp;
		query.count = place + 1;
	}
	return 0;
}
