/*
 * Builds the record of a verb between its entry and its exit. A program that refuses a verb before
 * the capture's hooks see it records it by calling an enter_*() and then the matching leave_*().
 */
#pragma once

#include "capture_failure.h"
#include "capture_requests.h"
#include "capture_sieve.h"
#include "capture_site.h"
#include "context_records.h"
#include "identity.h"

#define WAKE_BYTES (RING_BYTES / 16)
/* The calls after a failure show whether the program fell back or retried, so they are not shed. */
#define KEPT_AFTER_FAILURE 8

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} doorbells SEC(".maps");

/*
 * The same throughout one system call, and hardly ever for two different verbs: the program's stack
 * pointer, mixed with the place and size of its request.
 */
#define SYSTEM_CALL_OF(user, read) \
	(read(PT_REGS_SP(user)) + read(PT_REGS_PARM2(user)) * 3 + (read(PT_REGS_PARM3(user)) << 24))

static __always_inline __u64 system_call_of(struct task_struct___vt *task)
{
	const struct pt_regs *user = user_registers_of(task);

	return lacks.task_pt_regs ? SYSTEM_CALL_OF(user, PROBE_READ) : SYSTEM_CALL_OF(user, );
}

/* The state for a call that the current thread begins, or NULL if it is not followed. */
static __always_inline struct call_state *begin_call(__u32 route, __u32 command, void *file)
{
	struct task_struct___vt *task = current_task();
	__u32 tid = TASK_READ(task->pid);
	struct thread_state *thread = state_if_followed(task, tid);
	struct call_state *call;

	if (!thread)
		return NULL;
	/* The last call's end was missed: a function has only so many return probes at once. */
	if (thread->in_call)
		count_lost();
	thread->in_call = true;
	call = &thread->call;
	call->system_call = system_call_of(task);
	call->used = 0;
	call->doorbell = false;
	call->injecting = false;
	call->kernel_file = (__u64)file;
	call->reply_size = 0;
	call->driver_reply_size = 0;
	call->has_outputs = false;
	call->write_command = RING_NO_COMMAND;
	call->record.route = route;
	call->record.command = command;
	call->record.site = 0;
	call->record.file = 0;
	call->record.attribute_count = 0;
	call->record.header =
		(struct ring_header){ .type = RING_CALL, .tid = tid, .time = bpf_ktime_get_ns() };
	return call;
}

/* The state of a thread that was in a call until now, with the outcome filled in, or NULL. */
static __always_inline struct thread_state *leave_call(int result)
{
	struct task_struct___vt *task = current_task();
	struct thread_state *thread = state_of(task, TASK_READ(task->pid));

	if (!thread || !thread->in_call || thread->exit_deferred)
		return NULL;
	thread->in_call = false;
	/* If one call's exit and a later one's entry were both skipped, this outcome is not its. */
	if (control.may_skip_entries && thread->call.system_call != system_call_of(task)) {
		count_lost();
		return NULL;
	}
	thread->call.record.err = result < 0 ? -result : 0;
	/* The program sees either EINTR or, after a restart, another call. */
	if (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK)
		thread->call.record.err = EINTR;
	return thread;
}

/* Wakes the reader once for every WAKE_BYTES that wait, since each wake-up costs half a verb. */
static __always_inline void ring_output(void *record, __u64 size, __u64 waiting, bool urgent)
{
	urgent |= (waiting ^ (waiting + BPF_RINGBUF_HDR_SZ + size)) >= WAKE_BYTES;
	if (bpf_ringbuf_output(&ring, record, size,
			       urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		count_lost();
}

static __always_inline int send_call(struct thread_state *thread, bool urgent)
{
	struct call_state *call = &thread->call;
	__u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	__u64 size;

	if (urgent) {
		thread->unsheddable = KEPT_AFTER_FAILURE;
	} else if (thread->unsheddable) {
		thread->unsheddable--;
	} else if (waiting > RING_CROWDED) {
		__sync_fetch_and_add(&control.shed, 1);
		return 0;
	}
	size = sizeof(call->record) + at_most(call->used, sizeof(call->parts));
	call->record.header.size = size;
	ring_output(&call->record, size, waiting, urgent);
	return 0;
}

/* The thread must have been announced. */
__noinline int finish_call(struct thread_state *thread)
{
	struct call_state *call;
	bool notable;

	/* A call that blocked may outlast its run. */
	if (!thread || thread->run != control.run)
		return 0;
	call = &thread->call;
	call->record.duration = bpf_ktime_get_ns() - call->record.header.time;
	if (call->kernel_file)
		call->record.file = number_of_file(thread, call->kernel_file);
	if (!(call->record.err | control.all_stacks))
		return send_call(thread, false);
	notable = call->record.err && !is_routine_failure(call);
	if (notable || control.all_stacks)
		send_stack();
	return send_call(thread, notable);
}

static __always_inline void finish_verb(struct thread_state *thread)
{
	if (thread->call.record.err)
		describe_registration(&thread->call);
	else
		note_site_of_creation(thread);
	finish_call(thread);
}

/* It may be the one that uses a stale region. */
static __always_inline void tell_of_send(struct thread_state *thread)
{
	struct ring_pages record = { .change = PAGES_THEN_SENT };

	thread->changed_pages = false;
	record.pid = current_pid();
	ring_send(&record, RING_PAGES, sizeof(record), false);
}

/* A send that succeeds is only counted. True if this call was one. */
static __always_inline bool count_doorbell(struct thread_state *thread)
{
	__u32 zero = 0;
	__u64 *count;

	if (thread->call.record.err || !thread->call.doorbell)
		return false;
	count = bpf_map_lookup_elem(&doorbells, &zero);
	if (count)
		++*count;
	if (thread->changed_pages)
		tell_of_send(thread);
	return true;
}

static __always_inline int enter_ioctl(void *file, __u32 command, __u64 address)
{
	struct call_state *call;

	if (command != RDMA_VERBS_IOCTL)
		return 0;
	call = begin_call(RING_ROUTE_IOCTL, RING_NO_COMMAND, file);
	if (call)
		copy_ioctl_request(call, address);
	return 0;
}

static __always_inline int leave_ioctl(int result)
{
	struct thread_state *thread = leave_call(result);

	if (!thread || count_doorbell(thread) || sift(thread))
		return 0;
	/* With EREMOTEIO, a vendor's method still gives the firmware's reply. */
	if (result < 0 && !(result == -EREMOTEIO && is_vendors(thread->call.record.command)))
		unwrap_write(&thread->call);
	else if (thread->call.has_outputs)
		copy_ioctl_reply(&thread->call);
	announce_thread_quickly(thread);
	finish_verb(thread);
	return 0;
}

static __always_inline int enter_write(void *file, __u64 address, __u64 size)
{
	struct call_state *call = begin_call(RING_ROUTE_WRITE, RING_NO_COMMAND, file);

	if (call)
		copy_write_request(call, address, size);
	return 0;
}

static __always_inline int leave_write(int result)
{
	struct thread_state *thread = leave_call(result);

	if (!thread || count_doorbell(thread) || sift(thread))
		return 0;
	if (result >= 0)
		copy_write_reply(&thread->call);
	announce_thread(thread);
	finish_verb(thread);
	return 0;
}

static __always_inline int leave_mmap(int result)
{
	struct thread_state *thread = leave_call(result);

	if (!thread || sift(thread))
		return 0;
	/* A queue is mapped right after the verb that made it. */
	if (result < 0 || !thread->announced)
		announce_thread(thread);
	finish_call(thread);
	return 0;
}

static __always_inline int enter_cm_write(void *file, __u64 address, __u64 size)
{
	struct call_state *call = begin_call(RING_ROUTE_CM, RING_NO_COMMAND, file);

	if (call)
		copy_cm_request(call, address, size);
	return 0;
}

static __always_inline int leave_cm_write(int result)
{
	struct thread_state *thread = leave_call(result);

	if (!thread)
		return 0;
	announce_thread(thread);
	if (result >= 0) {
		copy_cm_reply(&thread->call);
		note_site_of_creation(thread);
	}
	finish_call(thread);
	return 0;
}
