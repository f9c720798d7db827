/* Hooks the file operations of uverbs and rdma_cm devices, which see every verb, and follows tasks.
 */
#include "capture_context.h"
#include "capture_waits.h"
#include "hooks.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define NODE_UVERBS 0
#define NODE_RDMA_CM 1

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
	finish_call(leave_call(result));
	return 0;
}

/* Any task may drop the last reference, so this does not ask who is followed. */
static __always_inline int enter_close(struct file___vt *file, __u32 node)
{
	void *key = BPF_CORE_READ(file, private_data);
	struct ring_call record = { .route = RING_ROUTE_CLOSE,
				    .command = node,
				    .file = file_number(key) };
	struct capture_control *ctl = get_control();

	if (ctl)
		__sync_fetch_and_add(&ctl->closes, 1);
	bpf_map_delete_elem(&files, &key);
	if (record.file)
		ring_send(&record, RING_CALL, sizeof(record), false);
	return 0;
}

ON_ENTRY(ib_uverbs_ioctl, 3, enter_ioctl((void *)a, b, c))
ON_EXIT(ib_uverbs_ioctl, 3, leave_ioctl(result))
ON_ENTRY(ib_uverbs_write, 3, enter_write((void *)a, b, c))
ON_EXIT(ib_uverbs_write, 4, leave_write(result))
ON_ENTRY(ib_uverbs_mmap, 2, enter_mmap((void *)a, (void *)b))
ON_EXIT(ib_uverbs_mmap, 2, leave_mmap(result))
ON_ENTRY(ib_uverbs_close, 2, enter_close((void *)b, NODE_UVERBS))

ON_ENTRY(ucma_write, 3, enter_cm_write((void *)a, b, c))
ON_EXIT(ucma_write, 4, leave_cm_write(result))
ON_ENTRY(ucma_close, 2, enter_close((void *)b, NODE_RDMA_CM))

ON_ENTRY(do_filp_open, 2, enter_open((void *)b))
ON_EXIT(do_filp_open, 3, leave_open(result))

ON_EXIT(get_unused_fd_flags, 1, leave_new_descriptor(result))
ON_EXIT(filename_lookup, 5, leave_lookup(result))
ON_ENTRY(unmap_page_range, 3, enter_drop_pages((void *)b, c, ARGUMENT(4)))
ON_ENTRY(mmap_region, 3, enter_map(a, b, c, ARGUMENT(4), ARGUMENT(5)))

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
		.last = !BPF_CORE_READ(task, signal, live.counter),
		.signal = task->exit_code & 0x7f,
	};

	if (!is_followed())
		return 0;
	if (thread && thread->in_call)
		abandon_call(thread);
	if (record.last)
		send_end(&(struct ring_end){ .status = task->exit_code, .stage = END_DONE });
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
SEC("raw_tp/cm_event_handler")
int BPF_PROG(on_cm_event, struct rdma_cm_id___vt *id, struct rdma_cm_event___vt *event)
{
	struct ucma_context___vt *context;
	struct ring_cm record = {};

	if (!bpf_core_type_exists(struct ucma_context___vt))
		return 0;
	/*
	 * The context is the listener's for a connection request, and anything for a kernel user.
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
