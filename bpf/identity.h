/*
 * Tells user space who a thread is and what a file is, once, so that later records can name them
 * by number. An instrument needs this only to report a call that the capture's hooks never see.
 */
#pragma once

#include "numbering.h"

#define RLIMIT_MEMLOCK_INDEX 8
#define MAX_PID_NAMESPACE_DEPTH 8
#define FILE_SERIES 0xffffffff

/* Readies the current thread's state for this run. False if it is not followed, or has no room. */
__noinline int begin_following(void)
{
	struct thread_state *thread;

	if (!is_followed())
		return false;
	if (!own_value(&threads))
		make_state();
	thread = own_state();
	if (!thread) {
		count_lost();
		return false;
	}
	thread->run = control.run;
	thread->announced = false;
	thread->exit_deferred = false;
	thread->last_file.address = 0;
	return true;
}

/* The state of the current @task, made on first use, or NULL if it is not followed. */
static __always_inline struct thread_state *state_if_followed(struct task_struct___vt *task,
							      __u32 tid)
{
	struct thread_state *thread = state_of(task, tid);

	if (thread && thread->run == control.run)
		return thread;
	return begin_following() ? state_of(task, tid) : NULL;
}

#define followed_thread() state_if_followed(current_task(), bpf_get_current_pid_tgid())

static __always_inline struct upid___vt *pid_at_level(struct pid___vt *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid___vt, numbers) +
	       level * bpf_core_type_size(struct upid___vt);
}

/* The number of the struct pid at @address in the recorder's namespace, or 0 if it has none. */
__noinline __u32 visible_pid(__u64 address)
{
	struct pid___vt *pid = (void *)address;
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level <= deepest && level < MAX_PID_NAMESPACE_DEPTH; level++) {
		struct upid___vt *upid = pid_at_level(pid, level);

		if (BPF_CORE_READ(upid, ns, ns.inum) == control.pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

__noinline int send_thread(struct thread_state *thread)
{
	struct task_struct___vt *task = current_task();
	struct task_struct___vt *leader = BPF_CORE_READ(task, group_leader);
	struct pid___vt *pid = BPF_CORE_READ(task, thread_pid);
	struct upid___vt *own = pid_at_level(pid, BPF_CORE_READ(pid, level));
	const struct thread_identity *identity;
	struct ring_thread record = {};
	struct nsproxy___vt *namespaces;
	struct cred___vt *cred;

	if (!thread)
		return 0;
	identity = &thread->identity;
	namespaces = (void *)identity->namespaces;
	cred = (void *)identity->credentials;
	record.capabilities = identity->capabilities;
	record.memlock = identity->memlock;
	record.exec_id = identity->exec_id;
	record.cgroup_id = identity->cgroup_id;
	record.code_address = BPF_CORE_READ(task, mm, start_code);
	record.kernel_pid = BPF_CORE_READ(task, tgid);
	record.pid = visible_pid((__u64)BPF_CORE_READ(leader, thread_pid));
	record.tid = visible_pid((__u64)pid);
	record.ppid =
		visible_pid((__u64)BPF_CORE_READ(task, real_parent, group_leader, thread_pid));
	record.uid = BPF_CORE_READ(cred, uid.val);
	record.euid = BPF_CORE_READ(cred, euid.val);
	record.gid = BPF_CORE_READ(cred, gid.val);
	record.net_namespace = BPF_CORE_READ(namespaces, net_ns, ns.inum);
	record.pid_namespace = BPF_CORE_READ(own, ns, ns.inum);
	record.user_namespace = BPF_CORE_READ(cred, user_ns, ns.inum);
	record.mnt_namespace = BPF_CORE_READ(namespaces, mnt_ns, ns.inum);
	bpf_core_read(record.comm, sizeof(record.comm), &leader->comm);
	/* The reader has to look in /proc while the process still lives. */
	thread->announced = ring_send(&record, RING_THREAD, sizeof(record), true);
	return 0;
}

#define IDENTITY_READ(place) (is_frequent ? (place) : PROBE_READ(place))

/* Changes with every exec. RHEL 8 keeps the kernel's own count elsewhere. */
static __always_inline __u64 exec_id_of(struct task_struct___vt *task, bool is_frequent)
{
	if (bpf_core_field_exists(task->self_exec_id))
		return IDENTITY_READ(task->self_exec_id);
	return (__u64)BPF_CORE_READ(task, mm) ^ BPF_CORE_READ(task, mm, start_code);
}

static __always_inline int compare_identity(struct thread_state *thread, bool is_frequent)
{
	struct task_struct___vt *task = current_task();
	const struct cred___vt *cred = IDENTITY_READ(task->cred);
	const struct signal_struct___vt *signal = IDENTITY_READ(task->signal);
	/* One 64-bit word or two 32-bit ones, depending on the kernel. */
	const __u32 *halves = (const void *)&cred->cap_effective;
	struct thread_identity now = {
		.credentials = (__u64)cred,
		.capabilities = IDENTITY_READ(halves[0]) | (__u64)IDENTITY_READ(halves[1]) << 32,
		.memlock = IDENTITY_READ(signal->rlim[RLIMIT_MEMLOCK_INDEX].rlim_cur),
		.namespaces = (__u64)IDENTITY_READ(task->nsproxy),
		.cgroup_id = bpf_get_current_cgroup_id(),
		.exec_id = exec_id_of(task, is_frequent),
	};
	const struct thread_identity *known;

	if (!thread)
		return 0;
	known = &thread->identity;
	if (thread->announced && known->credentials == now.credentials &&
	    known->capabilities == now.capabilities && known->memlock == now.memlock &&
	    known->namespaces == now.namespaces && known->cgroup_id == now.cgroup_id &&
	    known->exec_id == now.exec_id)
		return 0;
	thread->identity = now;
	send_thread(thread);
	return 0;
}

/* Makes the current thread known to capture__find_thread(), with its identity at this moment. */
__noinline int announce_thread(struct thread_state *thread)
{
	return compare_identity(thread, false);
}

/* The same in less time, but a program that uses it takes longer to load. */
__noinline int announce_thread_quickly(struct thread_state *thread)
{
	return lacks.task_storage ? announce_thread(thread) : compare_identity(thread, true);
}

/* The recording's number for the open device file at @address, which it gets on first use. */
__noinline __u32 announce_file(__u64 address)
{
	struct file___vt *file = (void *)address;
	void *key = BPF_CORE_READ(file, private_data);
	struct ring_file record = { .file = file_number(key) };
	struct file_state state;

	/* An open with O_PATH leaves the driver out, and so will its close. */
	if (record.file || !key)
		return record.file;
	record.file = next_number(&control.last_file, FILE_SERIES);
	record.device = BPF_CORE_READ(file, f_inode, i_rdev);
	state = (struct file_state){ control.run, record.file };
	if (!ring_send(&record, RING_FILE, sizeof(record), true))
		return 0;
	/* Of two threads that meet a file at once, the first one's number stands. */
	if (bpf_map_update_elem(&files, &key, &state, BPF_NOEXIST) && !file_number(key))
		bpf_map_update_elem(&files, &key, &state, BPF_EXIST);
	return file_number(key);
}

/* A thread nearly always uses the file that it used last. */
static __always_inline __u32 number_of_file(struct thread_state *thread, __u64 address)
{
	__u32 closes = control.closes;

	if (thread->last_file.address != address || thread->last_file.closes != closes) {
		thread->last_file.number = announce_file(address);
		thread->last_file.address = thread->last_file.number ? address : 0;
		thread->last_file.closes = closes;
	}
	return thread->last_file.number;
}
