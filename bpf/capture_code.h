/*
 * Reports the files that followed processes map for execution, and their forks. perf's side-band
 * events tell the same, but they make the kernel spell out the path of every mapping on the host.
 */
#pragma once

#include "call.h"

#define MAX_PATH_STEPS 64

struct path_walk {
	__u64 dentry, mount; /* where it has got to; the second is a struct vfsmount */
	__u64 root_dentry, root_mount;
	__u64 used; /* of the record's names */
	struct ring_code record;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct path_walk);
} path_walks SEC(".maps");

static __always_inline struct path_walk *get_path_walk(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&path_walks, &zero);
}

/* Goes up by one name or one mount. False once the walk is over. */
__noinline int step_up(void)
{
	const __u32 inside = bpf_core_field_offset(struct mount___vt, mnt);
	struct path_walk *walk = get_path_walk();
	struct dentry___vt *dentry;
	struct mount___vt *mount;
	long length;

	if (!walk || walk->used > CODE_PATH_BYTES)
		return false;
	dentry = (void *)walk->dentry;
	mount = (void *)walk->mount - inside;
	if (walk->dentry == walk->root_dentry && walk->mount == walk->root_mount) {
		walk->record.whole = true;
	} else if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = (__u64)BPF_CORE_READ(mount, mnt_parent) + inside;
		walk->record.whole = walk->mount == (__u64)mount + inside;
	} else {
		length = bpf_probe_read_kernel_str(
			walk->record.names + at_most(walk->used, CODE_PATH_BYTES), CODE_NAME_BYTES,
			BPF_CORE_READ(dentry, d_name.name));
		walk->used += length > 0 ? length : 0;
		walk->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
		/* A file such as a memfd is in no directory. */
		walk->record.whole = walk->dentry == (__u64)dentry;
	}
	return !walk->record.whole;
}

static __always_inline void send_code(const struct file___vt *file, __u64 start, __u64 length,
				      __u64 page)
{
	const struct fs_struct___vt *fs = BPF_CORE_READ(current_task(), fs);
	struct path_walk *walk = get_path_walk();
	__u64 size;

	if (!walk)
		return;
	walk->dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
	walk->mount = (__u64)BPF_CORE_READ(file, f_path.mnt);
	walk->root_dentry = (__u64)BPF_CORE_READ(fs, root.dentry);
	walk->root_mount = (__u64)BPF_CORE_READ(fs, root.mnt);
	walk->used = 0;
	walk->record.start = start;
	walk->record.end = start + length;
	walk->record.offset = page * control.page_size;
	walk->record.inode = BPF_CORE_READ(file, f_inode, i_ino);
	walk->record.pid =
		visible_pid((__u64)BPF_CORE_READ(current_task(), group_leader, thread_pid));
	walk->record.whole = false;
#pragma nounroll
	for (int i = 0; i < MAX_PATH_STEPS && step_up(); i++)
		continue;
	size = offsetof(struct ring_code, names) + at_most(walk->used, sizeof(walk->record.names));
	ring_fill_header(&walk->record.header, RING_CODE, size);
	ring_output(&walk->record, size, bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA), false);
}

static __always_inline void send_fork(struct task_struct___vt *child)
{
	struct task_struct___vt *parent = BPF_CORE_READ(current_task(), group_leader);
	struct ring_fork record = {};

	if (BPF_CORE_READ(child, group_leader) != child)
		return;
	record.pid = visible_pid((__u64)BPF_CORE_READ(child, thread_pid));
	record.parent = visible_pid((__u64)BPF_CORE_READ(parent, thread_pid));
	ring_send(&record, RING_FORK, sizeof(record), false);
}
