/* Hooks the file operations of uverbs and rdma_cm devices, which see every verb, and follows tasks.
 */
#include "capture_context.h"
#include "capture_waits.h"
#include "hooks.h"
#include "rdma_search.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define NODE_UVERBS 0
#define NODE_RDMA_CM 1
/* How far into a struct ucma_context its file may lie. */
#define MAX_CONTEXT_OFFSET 160

static __always_inline int enter_mmap(void *file, struct vm_area_struct___vt *vma, bool is_fentry)
{
	struct call_state *call = begin_call(RING_ROUTE_MMAP, 0, file);
	struct {
		struct ring_part part;
		__u64 length, offset, prot; /* struct raw_mmap */
	} * request;

	if (!call)
		return 0;
	request = (void *)call->parts;
	request->part = (struct ring_part){ .size = 3 * sizeof(__u64), .kept = 3 * sizeof(__u64) };
	request->length = MEMBER(vma, vm_end) - MEMBER(vma, vm_start);
	request->offset = MEMBER(vma, vm_pgoff) * control.page_size;
	request->prot = MEMBER(vma, vm_flags) & (RING_VM_READ | RING_VM_WRITE | RING_VM_EXEC);
	call->used = sizeof(*request);
	return 0;
}

/*
 * Hooks the lookup of the path and not the driver's open, since permissions, the device cgroup or
 * a missing node refuse an open before the driver sees it.
 */
static __always_inline int enter_open(struct filename___vt *filename)
{
	const unsigned prefix = sizeof(DEVICE_DIRECTORY) - 1;
	char path[32] __attribute__((aligned(8))) = {};
	struct call_state *call;
	struct ring_part *part;
	long length;

	if (!is_followed())
		return 0;
	length = bpf_probe_read_kernel_str(path, sizeof(path), BPF_CORE_READ(filename, name)) - 1;
	if (!is_device_node(path))
		return 0;
	/* Of the nodes there, only uverbsN has a 'v' in second place, and only rdma_cm a 'd'. */
	if (path[prefix + 1] != 'v' && path[prefix + 1] != 'd')
		return 0;
	call = begin_call(RING_ROUTE_OPEN, path[prefix + 1] == 'v' ? NODE_UVERBS : NODE_RDMA_CM,
			  NULL);
	if (!call)
		return 0;
	end_search();
	part = (void *)call->parts;
	*part = (struct ring_part){ .size = length, .kept = length };
	__builtin_memcpy(part + 1, path, sizeof(path));
	call->used = sizeof(*part) + ((length + 7) & ~7);
	return 0;
}

static __always_inline int leave_open(__u64 pointer)
{
	struct call_state *call = current_call();
	struct thread_state *thread;
	long result;

	/* A driver may open a file in the middle of a verb. */
	if (!call || call->record.route != RING_ROUTE_OPEN)
		return 0;
	/* A copy, because the verifier allows no arithmetic on what it knows to be a pointer. */
	bpf_probe_read_kernel(&result, sizeof(result), &pointer);
	if ((unsigned long)result < (unsigned long)-MAX_ERRNO) {
		call->kernel_file = result;
		result = 0;
	}
	thread = leave_call(result);
	announce_thread(thread);
	finish_call(thread);
	return 0;
}

/* Any task may drop the last reference, so this does not ask who is followed. */
static __always_inline int enter_close(struct file___vt *file, __u32 node)
{
	void *key = BPF_CORE_READ(file, private_data);
	struct ring_call record = { .route = RING_ROUTE_CLOSE,
				    .command = node,
				    .file = file_number(key) };

	__sync_fetch_and_add(&control.closes, 1);
	bpf_map_delete_elem(&files, &key);
	if (record.file)
		ring_send(&record, RING_CALL, sizeof(record), false);
	return 0;
}

/* The quick way out of the hooks that every verb on the host passes. */
#define UNLESS_STRANGER(action) (has_no_values() && !is_followed_unmarked() ? 0 : (action))

ON_ENTRY(ib_uverbs_ioctl, 3, UNLESS_STRANGER(enter_ioctl((void *)a, b, c)))
ON_EXIT(ib_uverbs_ioctl, 3, UNLESS_STRANGER(leave_ioctl(result)))
ON_ENTRY(ib_uverbs_write, 3, UNLESS_STRANGER(enter_write((void *)a, b, c)))
ON_EXIT(ib_uverbs_write, 4, UNLESS_STRANGER(leave_write(result)))
ON_ENTRY(ib_uverbs_mmap, 2, UNLESS_STRANGER(enter_mmap((void *)a, (void *)b, is_fentry)))
ON_EXIT(ib_uverbs_mmap, 2, UNLESS_STRANGER(leave_mmap(result)))
ON_ENTRY(ib_uverbs_close, 2, enter_close((void *)b, NODE_UVERBS))

ON_ENTRY(ucma_write, 3, enter_cm_write((void *)a, b, c))
ON_EXIT(ucma_write, 4, leave_cm_write(result))
ON_ENTRY(ucma_close, 2, enter_close((void *)b, NODE_RDMA_CM))

ON_ENTRY(do_filp_open, 2, enter_open((void *)b))
ON_EXIT(do_filp_open, 3, leave_open(result))

ON_EXIT(get_unused_fd_flags, 1, leave_new_descriptor(result))
ON_EXIT(filename_lookup, 5, leave_lookup(result))
ON_ENTRY(unmap_page_range, 3, enter_drop_pages((void *)b, c, ARGUMENT(4), is_fentry))
ON_ENTRY(mmap_region, 3, enter_map(a, b, c, ARGUMENT(4), ARGUMENT(5)))

static __always_inline int follow_child(struct task_struct___vt *child)
{
	struct followed_task *mark;

	if (!is_followed())
		return 0;
	send_fork(child);
	if (control.follow_all)
		return 0;
	mark = new_task_value(&followed, child);
	if (!mark) {
		count_lost();
		return 0;
	}
	mark->run = control.run;
	if (lacks.task_storage)
		mark->tid = visible_pid((__u64)BPF_CORE_READ(child, thread_pid));
	return 0;
}

/*
 * Linux 7 can preempt a tracepoint's program, and then skips it for other tasks on that CPU. A
 * child that is missed has none of its calls recorded, so there are spare programs: a preempted
 * task holds up only one. No kprobe can do this job, as it may not mark another task.
 */
#define ON_FORK(name)                                                                  \
	SEC("tp_btf/sched_process_fork") int BPF_PROG(name, void *parent, void *child) \
	{                                                                              \
		return follow_child(child);                                            \
	}

ON_FORK(on_fork)
ON_FORK(on_fork_second)
ON_FORK(on_fork_third)

static __always_inline void report_exit(void)
{
	struct task_struct___vt *task = current_task();
	struct thread_state *thread = own_state();
	struct ring_thread_exit record = {
		.kernel_pid = BPF_CORE_READ(task, tgid),
		.last = !BPF_CORE_READ(task, signal, live.counter),
		.signal = BPF_CORE_READ(task, exit_code) & 0x7f,
	};

	if (thread && thread->in_call)
		abandon_call(thread);
	if (record.last)
		send_end(&(struct ring_end){ .status = BPF_CORE_READ(task, exit_code),
					     .stage = END_DONE });
	if (thread || record.last)
		ring_send(&record, RING_THREAD_EXIT, sizeof(record), false);
	/* A stranger may get its pid. */
	if (record.last && control.follow_more)
		bpf_map_delete_elem(&attached, &(__u32){ current_pid() });
}

SEC("raw_tp/sched_process_exit")
int on_task_exit(void *ctx)
{
	if (is_followed())
		report_exit();
	drop_state();
	drop_own_value(&followed);
	return 0;
}

SEC("raw_tp/module_load")
int BPF_PROG(on_module, struct module___vt *module)
{
	struct ring_module record = {};

	bpf_core_read_str(record.name, sizeof(record.name), &module->name);
	ring_send(&record, RING_MODULE, sizeof(record), true);
	return 0;
}

/* Since Linux 5.19 this runs in printk()'s caller, for lines of every level. */
SEC("raw_tp/console")
int BPF_PROG(on_log_line, const char *text, __u64 length)
{
	struct task_struct___vt *task = (void *)bpf_get_current_task();
	struct ring_log_line *record;

	/* A storm of lines must not crowd out calls. */
	if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > RING_BYTES / 2)
		return 0;
	record = ring_reserve(RING_LOG_LINE, sizeof(*record));
	if (!record)
		return 0;
	record->of_program = BPF_CORE_READ(task, mm) != NULL;
	bpf_probe_read_kernel_str(record->text, at_most(length + 1, sizeof(record->text)), text);
	ring_submit(record, false);
	return 0;
}

/* A bind that fails gives the id a device for just a moment, and no reply tells of it. */
SEC("raw_tp/cm_id_attach")
int BPF_PROG(on_cm_attach, void *id, void *device)
{
	struct ring_cm record = {};

	if (!current_call())
		return 0;
	read_ib_device_name(record.device, device);
	ring_send(&record, RING_CM_ATTACH, sizeof(record), false);
	return 0;
}

/* How a struct rdma_cm_id and a struct rdma_cm_event start. */
struct cm_id_start {
	void *device;
	__u64 context;
};

struct cm_event_start {
	__u32 event;
	__s32 status;
};

/* The number of the file that a struct ucma_context points to, or 0 if @context is none such. */
__noinline __u32 file_of_context(__u64 context)
{
	for (__u32 offset = WORD; offset < MAX_CONTEXT_OFFSET; offset += WORD) {
		__u32 number = file_number((void *)word_at(context, offset));

		if (number)
			return number;
	}
	return 0;
}

/* Runs in a worker. The tracepoint's id is an rdma_id_private, which starts with the public one. */
SEC("raw_tp/cm_event_handler")
int BPF_PROG(on_cm_event, struct cm_id_start *id, struct cm_event_start *event)
{
	/* It is the listener's for a connection request, and anything for a kernel user. */
	__u64 context = PROBE_READ(id->context);
	struct ring_cm record = { .file = file_of_context(context) };

	if (!record.file)
		return 0;
	record.id = word_at(context, 0);
	record.event = PROBE_READ(event->event);
	record.status = PROBE_READ(event->status);
	read_ib_device_name(record.device, PROBE_READ(id->device));
	ring_send(&record, RING_CM_EVENT, sizeof(record), record.status != 0);
	return 0;
}
