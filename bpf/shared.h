/*
 * What every BPF object shares with the capture: the ring, the loss counter, and who is followed.
 * User space joins the maps with capture__share_maps().
 */
#pragma once

#include "portable.h"
#include "records.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc
#define MAX_ERRNO 4095

/* The call that a thread is in. Its record is built here, and sent once the outcome is known. */
struct call_state {
	__u32 used; /* bytes of @parts */
	__u32 doorbell; /* a send, which is only counted if it succeeds */
	__u32 injecting; /* an injector is raising an event in this call */
	__u64 system_call; /* tells it from the thread's other calls */
	__u64 kernel_file; /* struct file * */
	__u64 request; /* user addresses; an ioctl's attributes are at @reply */
	__u64 reply;
	__u32 reply_size;
	__u32 driver_reply_size;
	__u32 has_outputs; /* an ioctl's attributes may change */
	__u32 write_command; /* of a plain write or an INVOKE_WRITE, else RING_NO_COMMAND */
	struct ring_call record;
	__u8 parts[RING_CALL_BYTES + sizeof(struct ring_part) + RING_PART_BYTES];
};

/* Changes whenever what a call depends on does: credentials, limits, namespaces or the program. */
struct thread_identity {
	__u64 credentials;
	__u64 capabilities; /* since new credentials may reuse the address of older ones */
	__u64 memlock;
	__u64 namespaces;
	__u64 cgroup_id;
	__u64 exec_id;
};

/* Made for a followed thread when it first touches a device. */
struct thread_state {
	__u64 task; /* these two say whose a seat is, and are 0 in a free one */
	__u32 tid;
	__u32 run;
	__u8 in_call;
	__u8 announced;
	__u8 changed_pages; /* since its last send doorbell */
	__u8 searching; /* it has begun to list the devices, and has opened none since */
	__u8 exit_deferred; /* an injector may yet change the reply, and then finishes the call */
	__u8 unsheddable; /* how many more calls are kept even when the ring is crowded */
	struct thread_identity identity;
	struct {
		__u64 address; /* struct file * */
		__u32 closes; /* when it was looked up: a later file may get the same address */
		__u32 number;
	} last_file;
	struct call_state call;
};

_Static_assert(sizeof(struct thread_state) <= sizeof(blank_value), "blank_value is too small");

struct file_state {
	__u32 run;
	__u32 number;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} ring SEC(".maps");

struct capture_control control SEC(CONTROL_SECTION);

TASK_MAP(followed, struct followed_task);
TASK_MAP(threads, struct thread_state); /* see seats.h */

/* From the pid of a running process, as the recorder sees it, to the run that follows it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MOST_ATTACHED);
	__type(key, __u32);
	__type(value, __u32);
} attached SEC(".maps");

/* Keyed by a file's private data: a struct ib_uverbs_file or a struct ucma_file. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, struct file_state);
} files SEC(".maps");

#define CONSUMER_THREADS 512

struct consumer_call {
	__u64 run;
	__u64 record; /* the address of its struct ring_consumer_call */
};

/* By tid: the threads that are in a recorded call of one of the kernel's own users. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, CONSUMER_THREADS);
	__type(key, __u32);
	__type(value, struct consumer_call);
} consumer_calls SEC(".maps");

static __always_inline void count_lost(void)
{
	__sync_fetch_and_add(&control.lost, 1);
}

/* The last quarter of the ring is kept for failures: drop what is merely useful beyond this. */
#define RING_CROWDED (RING_BYTES / 4 * 3)

static __always_inline bool ring_is_crowded(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > RING_CROWDED;
}

static __always_inline void ring_fill_header(struct ring_header *header, __u16 type, __u16 size)
{
	header->type = type;
	header->size = size;
	header->tid = (__u32)bpf_get_current_pid_tgid();
	header->time = bpf_ktime_get_ns();
}

/*
 * Sends @record, which starts with a struct ring_header that this fills in, or counts it as lost.
 * The reader comes by itself a few times a second; an @urgent record wakes it, which is costly.
 */
static __always_inline bool ring_send(void *record, __u16 type, __u16 size, bool urgent)
{
	ring_fill_header(record, type, size);
	if (!bpf_ringbuf_output(&ring, record, size,
				urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		return true;
	count_lost();
	return false;
}

/* Room for a record of constant @size with its header filled in, or NULL after counting a loss. */
static __always_inline void *ring_reserve(__u16 type, __u16 size)
{
	struct ring_header *header = bpf_ringbuf_reserve(&ring, size, 0);

	if (header)
		ring_fill_header(header, type, size);
	else
		count_lost();
	return header;
}

static __always_inline void ring_submit(void *record, bool urgent)
{
	bpf_ringbuf_submit(record, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* The current process as the recorder's PID namespace sees it, if it is the initial one or ours. */
static __always_inline __u32 current_pid(void)
{
	struct bpf_pidns_info ids = {};

	if (control.pid_namespace == INITIAL_PID_NAMESPACE)
		return bpf_get_current_pid_tgid() >> 32;
	bpf_get_ns_current_pid_tgid(control.namespace_device, control.pid_namespace, &ids,
				    sizeof(ids));
	return ids.tgid;
}

static __always_inline bool follows_pid(__u32 pid)
{
	const __u32 *run;

	if (pid == control.follow_pid)
		return true;
	run = control.follow_more ? bpf_map_lookup_elem(&attached, &pid) : NULL;
	return run && *run == control.run;
}

/* User space can mark only the leader of a process that is already running. */
static __always_inline bool is_followed_unmarked(void)
{
	return control.follow_all || (control.follow_pid && follows_pid(current_pid()));
}

/* Whether the current task is being recorded. In an interrupt, that is the interrupted task. */
static __always_inline bool is_followed(void)
{
	struct followed_task *task;

	if (!control.run)
		return false;
	if (is_followed_unmarked())
		return true;
	task = own_value(&followed);
	return task && task->run == control.run;
}

#include "seats.h"

/* The current thread's call, or NULL. A send doorbell counts as a call. Needs no CO-RE. */
static __always_inline struct call_state *current_call(void)
{
	struct thread_state *thread = own_state();

	return thread && thread->in_call ? &thread->call : NULL;
}

/* The address of the record of the consumer's call that the current thread is in, or 0. */
static __always_inline __u64 current_consumer_call(void)
{
	__u32 tid = bpf_get_current_pid_tgid();
	const struct consumer_call *call = bpf_map_lookup_elem(&consumer_calls, &tid);

	return call && call->run == control.run ? call->record : 0;
}

static __always_inline bool in_recorded_call(void)
{
	return current_call() || current_consumer_call();
}

/*
 * The recording's number for the file with this private data, or 0 if no followed thread has
 * finished a call on it. Works in any context.
 */
static __always_inline __u32 file_number(const void *private_data)
{
	__u64 key = (__u64)private_data;
	struct file_state *file = bpf_map_lookup_elem(&files, &key);

	return file && file->run == control.run ? file->number : 0;
}
