/*
 * Records the verbs and CM steps of the kernel's own RDMA users, in whichever thread they run. One
 * program serves every entry and one every return, since probes of one event go away together.
 */
#include "arch.h"
#include "consumer_requests.h"

#include <bpf/bpf_tracing.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* A kprobe's instruction pointer is past any landing pad, and on x86 past the breakpoint too. */
#define PROBE_REACH 16
#define CM_EVENT_CONNECT_REQUEST 4

#define BIT(entry) (1u << CONSUMER_##entry)
#define MAKE_OBJECTS                                                                        \
	(BIT(CREATE_ID) | BIT(ALLOC_PD) | BIT(ALLOC_CQ) | BIT(CREATE_CQ) | BIT(CREATE_QP) | \
	 BIT(CREATE_SRQ) | BIT(ALLOC_MR))
#define RETURN_NOTHING (BIT(DESTROY_ID) | BIT(FREE_CQ))

/* User space writes these before it attaches anything to their module. */
__u64 entry_addresses[CONSUMER_ENTRY_COUNT];
__u64 listener_relay; /* the handler through which a wildcard listener gets its requests */

struct pending {
	__u64 stack; /* the stack pointer at its entry; 0 if the thread is in no such call */
	__u64 detail; /* a call's second argument, or the listener that an event is relayed to */
	struct ring_consumer_call record;
};

/*
 * The handler of an event calls the CM, and the CM calls verbs. What a step does through others of
 * its own kind is not recorded.
 */
struct consumer_thread {
	struct pending event, cm, verb;
};

_Static_assert(sizeof(struct consumer_thread) <= sizeof(blank_value), "blank_value is too small");

/* By tid, while the thread is in any of the three. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, CONSUMER_THREADS);
	__type(key, __u32);
	__type(value, struct consumer_thread);
} consumer_threads SEC(".maps");

/* The handles of the ids, listeners' contexts and QPs that go back to a followed thread. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, __u32);
	__type(value, __u32);
} followed_objects SEC(".maps");

static __always_inline struct consumer_thread *find_thread(bool create)
{
	__u32 tid = bpf_get_current_pid_tgid();
	struct consumer_thread *thread;

	if (create)
		bpf_map_update_elem(&consumer_threads, &tid, blank_value, BPF_NOEXIST);
	thread = bpf_map_lookup_elem(&consumer_threads, &tid);
	if (create && !thread)
		count_lost();
	return thread;
}

/* Tells the other probes which call the thread is in now, and forgets one that is in none. */
static __always_inline int publish(struct consumer_thread *thread)
{
	__u32 tid = bpf_get_current_pid_tgid();
	struct consumer_call call = {
		.run = control.run,
		.record = (__u64)(thread->verb.stack ? &thread->verb.record : &thread->cm.record),
	};

	if (thread->verb.stack || thread->cm.stack) {
		bpf_map_update_elem(&consumer_calls, &tid, &call, BPF_ANY);
		return 0;
	}
	bpf_map_delete_elem(&consumer_calls, &tid);
	if (!thread->event.stack)
		bpf_map_delete_elem(&consumer_threads, &tid);
	return 0;
}

static __always_inline bool has_followed(__u32 handle)
{
	return bpf_map_lookup_elem(&followed_objects, &handle);
}

/* A new object may have the address, and so the handle, of an earlier one. */
__noinline int set_followed(__u32 handle, __u32 is)
{
	if (is)
		bpf_map_update_elem(&followed_objects, &handle, &is, BPF_ANY);
	else
		bpf_map_delete_elem(&followed_objects, &handle);
	return 0;
}

/* What is known of a call before it has a record. */
struct subject {
	const char *name;
	void *handler;
	struct ib_device___vt *device;
	struct net___vt *net;
};

/* Without the name, user space tells from the handler whose id it is. */
static __always_inline struct subject subject_of_id(const struct cm_id_start *id)
{
	struct subject subject = { .device = PROBE_READ(id->device) };
	struct rdma_id_private___vt *private = (void *)id;

	if (bpf_core_field_exists(private->res)) {
		subject.name = BPF_CORE_READ(private, res.kern_name);
		subject.net = BPF_CORE_READ(private, id.route.addr.dev_addr.net);
	} else {
		subject.handler = PROBE_READ(id->event_handler);
	}
	return subject;
}

#define SUBJECT_OF(object)                                    \
	(struct subject)                                      \
	{                                                     \
		.name = BPF_CORE_READ(object, res.kern_name), \
		.device = BPF_CORE_READ(object, device)       \
	}

/* A QP goes by its PD's name: its own is "rdma_cm" if rdma_create_qp() made it. */
static __always_inline struct subject subject_of(__u32 entry, const __u64 *arg)
{
	struct ib_pd___vt *pd = (void *)arg[0];

	switch (entry) {
	case CONSUMER_CREATE_ID:
		return (struct subject){ .name = (void *)arg[5] };
	case CONSUMER_DESTROY_ID ... CONSUMER_DISCONNECT:
		return subject_of_id((void *)arg[0]);
	case CONSUMER_ALLOC_PD:
		return (struct subject){ .name = (void *)arg[2], .device = (void *)arg[0] };
	case CONSUMER_ALLOC_CQ:
	case CONSUMER_CREATE_CQ:
		return (struct subject){ .name = (void *)arg[5], .device = (void *)arg[0] };
	case CONSUMER_FREE_CQ:
	case CONSUMER_DESTROY_CQ:
		return SUBJECT_OF((struct ib_cq___vt *)arg[0]);
	case CONSUMER_MODIFY_QP:
	case CONSUMER_DESTROY_QP:
		pd = BPF_CORE_READ((struct ib_qp___vt *)arg[0], pd);
		break;
	case CONSUMER_DESTROY_SRQ:
		pd = BPF_CORE_READ((struct ib_srq___vt *)arg[0], pd);
		break;
	case CONSUMER_DEREG_MR:
		pd = BPF_CORE_READ((struct ib_mr___vt *)arg[0], pd);
	}
	return SUBJECT_OF(pd);
}

static __always_inline void begin(struct pending *call, __u32 entry, const struct subject *subject)
{
	struct ring_consumer_call *record = &call->record;
	struct ib_device___vt *device = subject->device;
	struct net___vt *net = subject->net;

	/* A read that faults fills its target with zeros. */
	bpf_probe_read_kernel(record, sizeof(*record), NULL);
	ring_fill_header(&record->header, RING_CONSUMER_CALL, sizeof(*record));
	record->entry = entry;
	record->pid = current_pid();
	record->consumer.handler = (__u64)subject->handler;
	bpf_probe_read_kernel_str(record->consumer.name, sizeof(record->consumer.name),
				  subject->name);
	bpf_core_read_str(record->device, sizeof(record->device), &device->name);
	COPY(record->network_namespace, net->ns.inum);
	bpf_get_current_comm(record->comm, sizeof(record->comm));
}

/* The reader is woken by a failure, to look at the network while it is as the call found it. */
static __always_inline void send(struct ring_consumer_call *record, bool failed)
{
	record->duration = bpf_ktime_get_ns() - record->header.time;
	if (!failed && ring_is_crowded())
		__sync_fetch_and_add(&control.shed, 1);
	else if (bpf_ringbuf_output(&ring, record, sizeof(*record),
				    failed ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		count_lost();
}

__noinline __u32 entry_at(__u64 address)
{
	__u32 entry = CONSUMER_CREATE_ID;

	while (entry < CONSUMER_ENTRY_COUNT && address - entry_addresses[entry] >= PROBE_REACH)
		entry++;
	return entry;
}

static __always_inline struct pending *pending_for(struct consumer_thread *thread, __u32 entry)
{
	return entry < CONSUMER_FIRST_VERB ? &thread->cm : &thread->verb;
}

SEC("kprobe")
int on_entry(struct pt_regs *registers)
{
	const __u64 arg[] = { PT_REGS_PARM1(registers), PT_REGS_PARM2(registers),
			      PT_REGS_PARM3(registers), PT_REGS_PARM4(registers),
			      PT_REGS_PARM5(registers), PARM6(registers) };
	__u32 entry = entry_at(PT_REGS_IP(registers));
	struct subject subject = subject_of(entry, arg);
	struct consumer_thread *thread;
	struct pending *call;

	/* What a driver makes for itself during a program's verb is part of that verb. */
	if ((!subject.name && !subject.handler) || entry >= CONSUMER_ENTRY_COUNT || current_call())
		return 0;
	thread = find_thread(true);
	if (!thread)
		return 0;
	call = pending_for(thread, entry);
	if (PT_REGS_SP(registers) < call->stack)
		return 0;
	/* Then the end of an earlier call was missed. */
	if (call->stack)
		count_lost();
	begin(call, entry, &subject);
	call->stack = PT_REGS_SP(registers);
	call->detail = arg[1];
	call->record.followed = is_followed() || has_followed(handle_of((void *)arg[0])) ||
				(thread->event.stack && thread->event.record.followed);
	/* The core fills its pool of shared CQs when a consumer's handler finds none free. */
	if (thread->event.stack && call->record.consumer.name[0] == *(const __u64 *)"ib_core")
		call->record.consumer = thread->event.record.consumer;
	bpf_get_stack(registers, call->record.frames, sizeof(call->record.frames), 0);
	if (entry < CONSUMER_FIRST_VERB)
		copy_cm_request(&call->record, arg);
	else
		copy_verb_request(&call->record, arg);
	return publish(thread);
}

SEC("kretprobe")
int on_return(struct pt_regs *registers)
{
	struct consumer_thread *thread = find_thread(false);
	__s64 result = PT_REGS_RC(registers);
	struct ring_consumer_call *record;
	struct pending *call;
	__u32 kind;

	if (!thread)
		return 0;
	call = thread->verb.stack ? &thread->verb : &thread->cm;
	if (!call->stack || PT_REGS_SP(registers) < call->stack)
		return 0;
	record = &call->record;
	kind = 1u << record->entry;
	if (!(kind & MAKE_OBJECTS))
		result = kind & RETURN_NOTHING ? 0 : (int)result;
	if (result < 0 && result >= -MAX_ERRNO)
		record->err = -result;
	else if (kind & MAKE_OBJECTS)
		copy_reply(record, (void *)result, call->detail);
	if (!record->err && kind & (BIT(CREATE_ID) | BIT(CREATE_QP)))
		set_followed(handle_of((void *)result), record->followed);
	if (kind & BIT(CREATE_ID))
		set_followed(((struct rdma_ucm_create_id *)record->request)->uid, record->followed);
	send(record, record->err);
	call->stack = 0;
	return publish(thread);
}

/*
 * An event with a status waits for its handler, whose lines in the log belong to it. A request for
 * a wildcard listener comes twice: with the new id, whose context is the listener, and with the
 * listener.
 */
SEC("raw_tp/cm_event_handler")
int BPF_PROG(on_cm_event, const struct cm_id_start *id, const struct cm_event_start *event)
{
	bool is_relayed = (__u64)PROBE_READ(id->event_handler) == listener_relay;
	const struct cm_id_start *owner = is_relayed ? PROBE_READ(id->context) : id;
	struct subject subject = subject_of_id(id);
	struct consumer_thread *thread;
	struct ring_consumer_call *record;
	struct rdma_ucm_event_resp *reply;

	if (!subject.name && !subject.handler)
		return 0;
	if (subject.handler)
		subject.handler = PROBE_READ(owner->event_handler);
	thread = find_thread(true);
	if (!thread || (thread->event.stack && thread->event.detail == (__u64)id))
		return 0;
	thread->event.detail = is_relayed ? (__u64)owner : 0;
	record = &thread->event.record;
	reply = (void *)record->reply;
	begin(&thread->event, CONSUMER_CM_EVENT, &subject);
	thread->event.stack = true;
	copy_event(record, id, event);
	reply->uid = uid_of(PROBE_READ(owner->context));
	if (reply->event == CM_EVENT_CONNECT_REQUEST)
		set_followed(reply->id, has_followed(reply->uid));
	record->followed = is_followed() || has_followed(reply->id);
	if (!reply->status)
		send(record, false);
	return 0;
}

/* A handler that returns an error has the CM destroy its id. */
SEC("raw_tp/cm_event_done")
int BPF_PROG(on_cm_event_done, const struct cm_id_start *id, const void *event, int result)
{
	struct consumer_thread *thread = find_thread(false);
	struct ring_consumer_call *record;

	if (!thread || !thread->event.stack)
		return 0;
	record = &thread->event.record;
	if (((struct rdma_ucm_event_resp *)record->reply)->status)
		send(record, true);
	if (result) {
		PART(request, rdma_ucm_destroy_id, request);

		*request = (struct rdma_ucm_destroy_id){ .id = handle_of(id) };
		record->entry = CONSUMER_DESTROY_ID;
		record->reply_size = 0;
		record->header.time = bpf_ktime_get_ns();
		send(record, false);
	}
	thread->event.stack = 0;
	return publish(thread);
}

static __always_inline int send_rejection(const struct ib_cm_id_start *id, __u32 reason)
{
	struct ib_device___vt *device = PROBE_READ(id->device);
	struct ring_cm_rejection record = { .service_id = PROBE_READ(id->service_id),
					    .reason = reason };

	bpf_core_read_str(record.device, sizeof(record.device), &device->name);
	ring_send(&record, RING_CM_REJECTION, sizeof(record), false);
	return 0;
}

SEC("raw_tp/icm_send_rej")
int BPF_PROG(on_rejection, const struct ib_cm_id_start *id, __u32 reason)
{
	return send_rejection(id, reason);
}

/* It is the only sign on a target of a request for the wrong port. */
SEC("raw_tp/icm_no_listener_err")
int BPF_PROG(on_no_listener, const struct ib_cm_id_start *id)
{
	return send_rejection(id, 0);
}
