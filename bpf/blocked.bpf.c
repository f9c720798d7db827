/* Sends a copy of each call that a followed thread has been in for a while. */
#include "call.h"
#include "live_records.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Of the calls that one pass sends. Each pass starts where the last one ended. */
__u64 began_after, began_by;

static __always_inline bool is_due(const struct thread_state *thread)
{
	__u64 began = *(volatile __u64 *)&thread->call.record.header.time;

	return *(volatile __u8 *)&thread->in_call && began > began_after && began <= began_by;
}

SEC("iter/task")
int send_blocked(__u64 *ctx)
{
	struct task_struct___vt *task = (void *)ctx[1], *leader;
	const struct pt_regs *user;
	struct thread_state *thread;
	struct ring_blocked *record;
	struct file___vt *file;

	/* As in list_threads(), only a task that has some storage is looked up. */
	if (!task || (!lacks.task_storage && !BPF_CORE_READ(task, bpf_storage)))
		return 0;
	thread = state_of(task, BPF_CORE_READ(task, pid));
	if (!thread || !is_due(thread) || ring_is_crowded())
		return 0;
	/* The exit of its last call may have been missed. */
	user = user_registers_of(task);
	if (thread->call.system_call != SYSTEM_CALL_OF(user, PROBE_READ))
		return 0;
	record = ring_reserve(RING_BLOCKED, sizeof(*record));
	if (!record)
		return 0;
	leader = BPF_CORE_READ(task, group_leader);
	file = (void *)thread->call.kernel_file;
	record->pid = visible_pid((__u64)BPF_CORE_READ(leader, thread_pid));
	record->tid = visible_pid((__u64)BPF_CORE_READ(task, thread_pid));
	bpf_core_read(record->comm, sizeof(record->comm), &leader->comm);
	bpf_probe_read_kernel(&record->call, sizeof(record->call) + sizeof(record->parts),
			      &thread->call.record);
	record->call.header.size = sizeof(record->call) + thread->call.used;
	record->call.duration = record->header.time - record->call.header.time;
	record->call.file = file_number(BPF_CORE_READ(file, private_data));
	record->call.err = RING_UNFINISHED;
	/* If it is still in the call, the copy is whole and lies ahead of the call's own record. */
	if (is_due(thread))
		ring_submit(record, true);
	else
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	return 0;
}
