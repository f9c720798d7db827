/*
 * Finds a thread's state. Task storage takes a hundred instructions more than an array, so a thread
 * keeps its state in the seat for its tid, if that was free at its first call. It gets its value in
 * `threads` all the same, which shows the hooks that it is no stranger. Part of shared.h.
 */
#pragma once

#define SEATS 256

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SEATS);
	__type(key, __u32);
	__type(value, struct thread_state);
} seats SEC(".maps");

/* Of two threads that add the same seat, one fails. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SEATS);
	__type(key, __u32);
	__type(value, bool);
} taken_seats SEC(".maps");

/* An older verifier would go through everything twice, once for each place of the state. */
static __always_inline struct thread_state *seat_for(__u32 tid)
{
	return lacks.task_storage ? NULL : bpf_map_lookup_elem(&seats, &(__u32){ tid % SEATS });
}

/* The state of @task, whose tid in the initial PID namespace is @tid, or NULL. */
static __always_inline struct thread_state *state_of(struct task_struct___vt *task, __u32 tid)
{
	struct thread_state *seat = seat_for(tid);

	if (seat && seat->tid == tid && seat->task == (__u64)task)
		return seat;
	return task_value(&threads, task);
}

/* The same for the current task. Needs no CO-RE. */
#define own_state() state_of(current_task(), bpf_get_current_pid_tgid())

/* Gives the current task a state, if there is room. It must have none. */
__noinline int make_state(void)
{
	struct task_struct___vt *task = current_task();
	__u32 tid = bpf_get_current_pid_tgid(), place = tid % SEATS;
	struct thread_state *seat = seat_for(tid);

	if (!new_task_value(&threads, task) || !seat ||
	    bpf_map_update_elem(&taken_seats, &place, &(bool){ true }, BPF_NOEXIST))
		return 0;
	__builtin_memset(seat, 0, __builtin_offsetof(struct thread_state, call));
	seat->task = (__u64)task;
	seat->tid = tid;
	return 0;
}

/* For the current task's exit. */
static __always_inline void drop_state(void)
{
	__u32 tid = bpf_get_current_pid_tgid();
	struct thread_state *seat = seat_for(tid);

	drop_own_value(&threads);
	if (!seat || seat->task != bpf_get_current_task())
		return;
	seat->task = seat->tid = 0;
	bpf_map_delete_elem(&taken_seats, &(__u32){ tid % SEATS });
}
