/*
 * Hooks the file operations of uverbs and rdma_cm devices, which see every verb, and follows tasks.
 * Each hook is there twice, for fentry and for kprobes; user space loads one of the two.
 */
#include "call.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define NODE_UVERBS 0
#define NODE_RDMA_CM 1
#define MAX_ERRNO 4095
#define DEVICE_DIRECTORY "/dev/infiniband/"

static __always_inline int enter_mmap(void *file, struct vm_area_struct___vt *vma)
{
	struct call_state *call = begin_call(RING_ROUTE_MMAP, 0, file);
	struct capture_control *ctl = get_control();
	struct {
		struct ring_part part;
		__u64 length, offset, prot; /* struct raw_mmap */
	} * request;

	if (!call || !ctl)
		return 0;
	request = (void *)call->parts;
	request->part = (struct ring_part){ .size = 3 * sizeof(__u64), .kept = 3 * sizeof(__u64) };
	request->length = BPF_CORE_READ(vma, vm_end) - BPF_CORE_READ(vma, vm_start);
	request->offset = BPF_CORE_READ(vma, vm_pgoff) * ctl->page_size;
	request->prot =
		BPF_CORE_READ(vma, vm_flags) & (RING_VM_READ | RING_VM_WRITE | RING_VM_EXEC);
	call->used = sizeof(*request);
	return 0;
}

static __always_inline int leave_mmap(int result)
{
	finish_call(leave_call(result));
	return 0;
}

static __always_inline int enter_open(void *file, __u32 node)
{
	begin_call(RING_ROUTE_OPEN, node, file);
	return 0;
}

static __always_inline void forget_file(__u64 address)
{
	void *key = BPF_CORE_READ((struct file___vt *)address, private_data);

	bpf_map_delete_elem(&files, &key);
}

static __always_inline int leave_open(int result)
{
	struct thread_state *thread = leave_call(result);

	if (!thread)
		return 0;
	thread->open_reported = result < 0;
	finish_call(thread);
	/* The file got a number so that the call has a device, but it will never be closed. */
	if (result < 0)
		forget_file(thread->call.kernel_file);
	return 0;
}

/* Any task may drop the last reference, so this does not ask who is followed. */
static __always_inline int enter_close(struct file___vt *file, __u32 node)
{
	struct ring_call record = { .route = RING_ROUTE_CLOSE, .command = node };

	record.file = file_number(BPF_CORE_READ(file, private_data));
	forget_file((__u64)file);
	if (record.file)
		ring_send(&record, RING_CALL, sizeof(record), false);
	return 0;
}

/*
 * An open of a device node that permissions, the device cgroup or a missing node refused before
 * the driver saw it.
 */
static __always_inline int leave_path_open(struct filename___vt *filename, void *pointer)
{
	const unsigned prefix = sizeof(DEVICE_DIRECTORY) - 1;
	struct thread_state *thread;
	struct ring_part *part;
	char path[32] __attribute__((aligned(8))) = {};
	long size, result;

	if ((unsigned long)pointer < (unsigned long)-MAX_ERRNO || !is_followed())
		return 0;
	/* A copy, because the verifier allows no arithmetic on what it knows to be a pointer. */
	bpf_probe_read_kernel(&result, sizeof(result), &pointer);
	size = bpf_probe_read_kernel_str(path, sizeof(path), BPF_CORE_READ(filename, name));
	if (size <= prefix || ((__u64 *)path)[0] != ((__u64 *)DEVICE_DIRECTORY)[0] ||
	    ((__u64 *)path)[1] != ((__u64 *)DEVICE_DIRECTORY)[1])
		return 0;
	/* Of the nodes there, only uverbsN has a 'v' in second place, and only rdma_cm a 'd'. */
	if (path[prefix + 1] != 'v' && path[prefix + 1] != 'd')
		return 0;
	thread = followed_thread();
	if (!thread)
		return 0;
	if (thread->open_reported) {
		thread->open_reported = false;
		return 0;
	}
	reset_call(&thread->call, RING_ROUTE_OPEN,
		   path[prefix + 1] == 'v' ? NODE_UVERBS : NODE_RDMA_CM, NULL);
	part = (void *)thread->call.parts;
	*part = (struct ring_part){ .size = size - 1, .kept = size - 1 };
	__builtin_memcpy(part + 1, path, sizeof(path));
	thread->call.used = sizeof(*part) + ((size - 1 + 7) & ~7);
	thread->call.record.err = -result;
	finish_call(thread);
	return 0;
}

/*
 * A section names the kind of a program and its function. @action takes the function's arguments
 * from a, b and c, of which it has @count.
 */
#define ON_ENTRY(function, count, action)                                                  \
	SEC("?fentry/" #function) int fi_##function(__u64 *ctx)                            \
	{                                                                                  \
		__u64 a = ctx[0], b = ctx[1], c = ctx[count - 1];                          \
		return (void)a, (void)b, (void)c, action;                                  \
	}                                                                                  \
	SEC("?kprobe/" #function) int BPF_KPROBE(ki_##function, __u64 a, __u64 b, __u64 c) \
	{                                                                                  \
		return action;                                                             \
	}

#define ON_EXIT(function, count, handler)                                   \
	SEC("?fexit/" #function) int fo_##function(__u64 *ctx)              \
	{                                                                   \
		return handler(ctx[count]);                                 \
	}                                                                   \
	SEC("?kretprobe/" #function) int ko_##function(struct pt_regs *ctx) \
	{                                                                   \
		return handler(PT_REGS_RC(ctx));                            \
	}

ON_ENTRY(ib_uverbs_ioctl, 3, enter_ioctl((void *)a, b, c))
ON_EXIT(ib_uverbs_ioctl, 3, leave_ioctl)
ON_ENTRY(ib_uverbs_write, 3, enter_write((void *)a, b, c))
ON_EXIT(ib_uverbs_write, 4, leave_write)
ON_ENTRY(ib_uverbs_mmap, 2, enter_mmap((void *)a, (void *)b))
ON_EXIT(ib_uverbs_mmap, 2, leave_mmap)
ON_ENTRY(ib_uverbs_open, 2, enter_open((void *)b, NODE_UVERBS))
ON_EXIT(ib_uverbs_open, 2, leave_open)
ON_ENTRY(ib_uverbs_close, 2, enter_close((void *)b, NODE_UVERBS))

ON_ENTRY(ucma_write, 3, enter_cm_write((void *)a, b, c))
ON_EXIT(ucma_write, 4, leave_cm_write)
ON_ENTRY(ucma_open, 2, enter_open((void *)b, NODE_RDMA_CM))
ON_EXIT(ucma_open, 2, leave_open)
ON_ENTRY(ucma_close, 2, enter_close((void *)b, NODE_RDMA_CM))

/* Only fexit has both the arguments and the result, and two kprobes on every open cost too much. */
SEC("?fexit/do_filp_open")
int BPF_PROG(fo_do_filp_open, int directory, void *filename, void *flags, void *result)
{
	return leave_path_open(filename, result);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, void *parent, void *child)
{
	struct capture_control *ctl = get_control();
	__u32 *run;

	if (!ctl || ctl->follow_all || !is_followed())
		return 0;
	run = bpf_task_storage_get(&followed, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (run)
		*run = ctl->run;
	else
		count_lost();
	return 0;
}

SEC("raw_tp/sched_process_exit")
int on_task_exit(void *ctx)
{
	struct task_struct___vt *task = current_task();
	struct thread_state *thread = bpf_task_storage_get(&threads, (void *)task, 0, 0);
	struct ring_thread_exit record = {
		.kernel_pid = task->tgid,
		.last = !task->signal->live.counter,
		.signal = task->exit_code & 0x7f,
	};

	if (!is_followed())
		return 0;
	if (thread && thread->in_call)
		count_lost();
	if (thread || record.last)
		ring_send(&record, RING_THREAD_EXIT, sizeof(record), false);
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

/* A bind that fails gives the id a device for just a moment, and no reply tells of it. */
SEC("?raw_tp/cm_id_attach")
int BPF_PROG(on_cm_attach, void *id, struct ib_device___vt *device)
{
	struct ring_cm record = {};

	if (!bpf_core_type_exists(struct ucma_context___vt) || !in_recorded_call())
		return 0;
	bpf_core_read_str(record.device, sizeof(record.device), &device->name);
	ring_send(&record, RING_CM_ATTACH, sizeof(record), false);
	return 0;
}

/* Runs in a worker. The tracepoint's id is an rdma_id_private, which starts with the public one. */
SEC("?raw_tp/cm_event_handler")
int BPF_PROG(on_cm_event, struct rdma_cm_id___vt *id, struct rdma_cm_event___vt *event)
{
	struct ucma_context___vt *context;
	struct ring_cm record = {};

	if (!bpf_core_type_exists(struct ucma_context___vt))
		return 0;
	/* The context is the listener's for a connection request, and anything for a kernel user.
	 */
	context = BPF_CORE_READ(id, context);
	record.file = file_number(BPF_CORE_READ(context, file));
	if (!record.file)
		return 0;
	record.id = BPF_CORE_READ(context, id);
	record.status = BPF_CORE_READ(event, status);
	/* The event's type is its first member. */
	bpf_probe_read_kernel(&record.event, sizeof(record.event), event);
	BPF_CORE_READ_STR_INTO(&record.device, id, device, name);
	ring_send(&record, RING_CM_EVENT, sizeof(record), record.status != 0);
	return 0;
}
