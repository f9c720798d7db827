/*
 * The few kernel types that the capture reads. CO-RE finds the real offsets, and ignores a name's
 * suffix from the three underscores on, so another program may declare the same types itself.
 */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common___vt {
	unsigned int inum;
};

struct user_namespace___vt {
	struct ns_common___vt ns;
};

struct pid_namespace___vt {
	struct ns_common___vt ns;
};

struct mnt_namespace___vt {
	struct ns_common___vt ns;
};

struct net___vt {
	struct ns_common___vt ns;
};

struct nsproxy___vt {
	struct mnt_namespace___vt *mnt_ns;
	struct net___vt *net_ns;
};

struct upid___vt {
	int nr;
	struct pid_namespace___vt *ns;
};

struct pid___vt {
	unsigned int level;
	struct upid___vt numbers[1];
};

struct cred___vt {
	struct {
		__u32 val;
	} uid, gid, euid;
	struct {
		__u64 val;
	} cap_effective;
	struct user_namespace___vt *user_ns;
};

struct signal_struct___vt {
	struct {
		int counter;
	} live;
	int group_exit_code;
	struct {
		unsigned long rlim_cur;
		unsigned long rlim_max;
	} rlim[16];
};

struct rb_node___vt {
	struct rb_node___vt *rb_right;
	struct rb_node___vt *rb_left;
};

struct vm_struct___vt {
	unsigned long size;
	unsigned int nr_pages;
};

struct pt_regs___vt {
};

struct mm_struct___vt {
	struct {
		struct rb_node___vt *rb_node;
	} mm_rb;
	unsigned long start_code;
	struct {
		__s64 counter;
	} pinned_vm;
};

struct return_instance___vt {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	struct return_instance___vt *next;
};

struct trace_uprobe___vt {
	char *filename;
	unsigned long offset;
};

struct uprobe_task___vt {
	unsigned long vaddr;
	struct return_instance___vt *return_instances;
};

struct task_struct___vt {
	unsigned int flags;
	int pid;
	int tgid;
	int exit_code;
	__u64 self_exec_id;
	void *bpf_storage;
	void *stack;
	struct vm_struct___vt *stack_vm_area;
	struct {
		__u64 sum_exec_runtime;
	} se;
	struct task_struct___vt *group_leader;
	struct task_struct___vt *real_parent;
	struct pid___vt *thread_pid;
	const struct cred___vt *cred;
	struct signal_struct___vt *signal;
	struct nsproxy___vt *nsproxy;
	struct mm_struct___vt *mm;
	struct fs_struct___vt *fs;
	struct uprobe_task___vt *utask;
	char comm[16];
};

struct inode___vt {
	unsigned short i_mode;
	unsigned int i_nlink;
	unsigned long i_ino;
	__u32 i_rdev;
	void *i_cdev;
};

struct dentry___vt {
	struct {
		const unsigned char *name;
	} d_name;
	struct dentry___vt *d_parent;
};

struct vfsmount___vt {
	struct dentry___vt *mnt_root;
};

struct mount___vt {
	struct mount___vt *mnt_parent;
	struct dentry___vt *mnt_mountpoint;
	struct vfsmount___vt mnt;
};

struct path___vt {
	struct vfsmount___vt *mnt;
	struct dentry___vt *dentry;
};

struct fs_struct___vt {
	struct path___vt root;
};

struct file___vt {
	struct path___vt f_path;
	struct inode___vt *f_inode;
	void *private_data;
};

struct filename___vt {
	const char *name;
};

struct vm_area_struct___vt {
	unsigned long vm_start;
	unsigned long vm_end;
	unsigned long vm_flags;
	unsigned long vm_pgoff;
	struct rb_node___vt vm_rb;
	struct mm_struct___vt *vm_mm;
	struct file___vt *vm_file;
};

struct module___vt {
	char name[56];
};

#pragma clang attribute pop
