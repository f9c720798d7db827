/* Reports the signals and exits that end a process, and lists the followed threads on demand. */
#pragma once

#include <asm/signal.h>

#include "capture_context.h"
#include "wait_records.h"

#define SEGV_NO_MAPPING 1
#define BIT(signal) (1U << (signal))
#define STOP_REQUESTS (BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM))
#define CRASHES (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGABRT) | BIT(SIGILL) | BIT(SIGFPE))

/* The start of a siginfo. It has an address if the kernel raised it, and so @code is positive. */
struct fault_info {
	int signal, error, code;
	__u64 address;
};

static __always_inline void send_end(struct ring_end *record)
{
	struct task_struct___vt *leader = BPF_CORE_READ(current_task(), group_leader);

	record->pid = visible_pid((__u64)BPF_CORE_READ(leader, thread_pid));
	bpf_core_read(record->comm, sizeof(record->comm), &leader->comm);
	ring_send(record, RING_END, sizeof(*record), record->status != 0);
}

/* The thread's memory is still there, which it no longer is at sched_process_exit. */
SEC("raw_tp/signal_deliver")
int BPF_PROG(on_signal, unsigned signal, const void *info, const void *action)
{
	struct ring_end record = { .status = signal, .stage = END_CERTAIN };
	struct fault_info fault = {};
	struct thread_state *thread;
	__u64 handler = 0;

	if (signal > SIGTERM || !is_followed())
		return 0;
	bpf_probe_read_kernel(&handler, sizeof(handler), action);
	bpf_probe_read_kernel(&fault, sizeof(fault), info);
	if (signal == SIGSEGV && fault.code == SEGV_NO_MAPPING)
		send_child_fault(fault.address);
	if (signal == SIGKILL) {
		/* Most fatal signals, and exit() in another thread, arrive as this one. */
		record.status = BPF_CORE_READ(current_task(), signal, group_exit_code);
	} else if (BIT(signal) & STOP_REQUESTS) {
		record.stage = END_ASKED;
	} else if (BIT(signal) & CRASHES && !handler && (thread = followed_thread())) {
		record.address = fault.code > 0 ? fault.address : 0;
		record.crashed = true;
		announce_thread(thread);
		send_stack();
	} else {
		return 0;
	}
	if (record.status)
		send_end(&record);
	return 0;
}

/* The exit hook will not run for a call whose thread is ending, or it was missed. */
static __always_inline void abandon_call(struct thread_state *thread)
{
	struct ring_call *record = &thread->call.record;

	count_lost();
	record->err = RING_UNFINISHED;
	record->duration = bpf_ktime_get_ns() - record->header.time;
	if (thread->last_file.address == thread->call.kernel_file)
		record->file = thread->last_file.number;
	send_call(thread, true);
}

struct iterator_meta {
	void *output; /* struct seq_file */
};

SEC("iter/task")
int list_threads(__u64 *ctx)
{
	struct task_struct___vt *task = (void *)ctx[1];
	struct thread_sample sample = {};
	struct thread_state *thread;
	bool has_storage;

	if (!task)
		return 0;
	/*
	 * An iterator can be preempted in a look-up of task storage, and the hooks on that CPU then
	 * cannot make any. So it looks up only tasks that have some, and the recorder sorts them
	 * out.
	 */
	has_storage = lacks.task_storage ?
			      task_value(&followed, task) || task_value(&threads, task) :
			      BPF_CORE_READ(task, bpf_storage) != NULL;
	sample.pid = visible_pid((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
	if (!control.follow_all && !follows_pid(sample.pid) && !has_storage)
		return 0;
	sample.tid = visible_pid((__u64)BPF_CORE_READ(task, thread_pid));
	sample.runtime = BPF_CORE_READ(task, se.sum_exec_runtime);
	bpf_probe_read_kernel(sample.registers, sizeof(bpf_user_pt_regs_t),
			      user_registers_of(task));
	sample.stack_pointer = PT_REGS_SP((struct pt_regs *)sample.registers);
	thread = has_storage ? state_of(task, BPF_CORE_READ(task, pid)) : NULL;
	if (thread) {
		sample.call_start = thread->call.record.header.time;
		/* The exit of its last call may have been missed. */
		sample.in_call = thread->in_call &&
				 thread->call.system_call ==
					 SYSTEM_CALL_OF((struct pt_regs *)sample.registers, );
	}
	bpf_seq_write(((struct iterator_meta *)ctx[0])->output, &sample, sizeof(sample));
	return 0;
}
