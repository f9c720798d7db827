/*
 * Sees what happens to a program outside its verbs: how libibverbs looks for devices, and what
 * becomes of registered memory. The hooks run for every process, so each starts with a cheap test.
 */
#pragma once

#include <linux/netlink.h>

#include "arch.h"
#include "capture_code.h"
#include "context_records.h"
#include "hooks.h"

#define DEVICE_DIRECTORY "/dev/infiniband/"
#define AF_NETLINK 16
#define RLIMIT_NOFILE_INDEX 7
#define FILE_TYPE 0170000
#define REGULAR_FILE 0100000
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40

/* @path is aligned to 8 bytes. */
static __always_inline bool is_device_node(const char *path)
{
	return ((__u64 *)path)[0] == ((__u64 *)DEVICE_DIRECTORY)[0] &&
	       ((__u64 *)path)[1] == ((__u64 *)DEVICE_DIRECTORY)[1];
}

static __always_inline bool was_only_forked(void)
{
	return BPF_CORE_READ(current_task(), group_leader, flags) & PF_FORKNOEXEC;
}

static __always_inline bool names_node(struct ring_search *record, __u64 address)
{
	bpf_probe_read_user_str(record->path, sizeof(record->path), (void *)address);
	if (is_device_node(record->path))
		return true;
	record->path[0] = 0;
	return false;
}

static __always_inline void send_search(struct ring_search *record)
{
	record->pid = current_pid();
	record->forked = was_only_forked();
	record->open_files =
		BPF_CORE_READ(current_task(), signal, rlim[RLIMIT_NOFILE_INDEX].rlim_cur);
	ring_send(record, RING_SEARCH, sizeof(*record), false);
}

static __always_inline void end_search(void)
{
	struct thread_state *thread = own_state();

	if (thread)
		thread->searching = false;
}

/* An open that finds no descriptor ends here, before its path is looked up. So does socket(). */
static __always_inline int leave_new_descriptor(int result)
{
	struct ring_search record = {};
	const struct pt_regs *user = user_registers();
	struct thread_state *thread;
	bool lists;

	lists = USER_REGISTER(PT_REGS_PARM1(user)) == AF_NETLINK &&
		USER_REGISTER(PT_REGS_PARM3(user)) == NETLINK_RDMA;
	if ((!lists && result != -EMFILE) || !(thread = followed_thread()) || thread->in_call)
		return 0;
	if (!lists && !names_node(&record, USER_REGISTER(PT_REGS_PARM2(user))) &&
	    !thread->searching)
		return 0;
	thread->searching = lists;
	announce_thread(thread);
	if (result == -EMFILE) {
		record.step = SEARCH_NO_DESCRIPTOR;
		send_stack();
	}
	send_search(&record);
	return 0;
}

/* libibverbs lists only a device whose node it can stat(), or fstatat() with a newer C library. */
static __always_inline int leave_lookup(int result)
{
	struct thread_state *thread = own_state();

	if (thread && thread->searching && is_followed()) {
		struct ring_search record = { .step = SEARCH_NODE, .err = -result };
		const struct pt_regs *user = user_registers();

		if (names_node(&record, USER_REGISTER(PT_REGS_PARM2(user))) ||
		    names_node(&record, USER_REGISTER(PT_REGS_PARM1(user))))
			send_search(&record);
	}
	return 0;
}

/* The mapping has @flags, and shows the page @offset of @file, which may be NULL, at @address. */
static __always_inline void send_pages(struct ring_pages *record, __u64 flags,
				       const struct file___vt *file, __u64 offset, __u64 address)
{
	struct thread_state *thread = own_state();

	if (thread)
		thread->changed_pages = true;
	if (flags & RING_VM_MAYSHARE && file)
		record->shared = (BPF_CORE_READ(file, f_inode, i_ino) << 32) +
				 address / control.page_size - offset;
	record->is_memory =
		flags & (RING_VM_READ | RING_VM_WRITE) &&
		(!file || (BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE) == REGULAR_FILE);
	record->system_call = SYSTEM_CALL(user_registers());
	record->pid = current_pid();
	if (ring_is_crowded())
		__sync_fetch_and_add(&control.shed, 1);
	else
		ring_send(record, RING_PAGES, sizeof(*record), false);
}

/* munmap(), brk(), mremap(), madvise() and the exit all pass through here. */
static __always_inline int enter_drop_pages(struct vm_area_struct___vt *vma, __u64 start, __u64 end,
					    bool is_fentry)
{
	struct mm_struct___vt *mm = MEMBER(vma, vm_mm);

	if (MEMBER(mm, pinned_vm.counter) && is_followed()) {
		struct ring_pages record = { .start = start, .end = end };

		if (BPF_CORE_READ(current_task(), flags) & PF_EXITING)
			record.change = PAGES_EXITED;
		else if (mm != BPF_CORE_READ(current_task(), mm))
			return 0;
		send_pages(&record, BPF_CORE_READ(vma, vm_flags), BPF_CORE_READ(vma, vm_file),
			   BPF_CORE_READ(vma, vm_pgoff), BPF_CORE_READ(vma, vm_start));
	}
	return 0;
}

static __always_inline int enter_map(__u64 file, __u64 start, __u64 length, __u64 flags,
				     __u64 offset)
{
	const struct mm_struct___vt *mm = TASK_READ(current_task()->mm);

	if (flags & RING_VM_EXEC && file && is_followed())
		send_code((void *)file, start, length, offset);
	if (TASK_READ(mm->pinned_vm.counter) && is_followed())
		send_pages(&(struct ring_pages){ .start = start,
						 .end = start + length,
						 .change = PAGES_MAPPED },
			   flags, (void *)file, offset, start);
	return 0;
}

/* For a SIGSEGV that says "no mapping", whether or not the program handles it. */
static __always_inline void send_child_fault(__u64 address)
{
	struct ring_child_fault record = { .address = address };

	if (!was_only_forked() || ring_is_crowded())
		return;
	record.pid = current_pid();
	announce_thread(followed_thread());
	ring_send(&record, RING_CHILD_FAULT, sizeof(record), false);
}
