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

struct mm_struct___vt {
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

struct uprobe_task___vt {
	struct return_instance___vt *return_instances;
};

struct task_struct___vt {
	unsigned int flags;
	int tgid;
	int exit_code;
	__u64 self_exec_id;
	void *bpf_storage;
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
	struct uprobe_task___vt *utask;
	char comm[16];
};

struct inode___vt {
	unsigned short i_mode;
	unsigned int i_nlink;
	unsigned long i_ino;
	__u32 i_rdev;
};

struct dentry___vt {
	struct {
		const unsigned char *name;
	} d_name;
};

struct file___vt {
	struct {
		struct dentry___vt *dentry;
	} f_path;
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
	struct mm_struct___vt *vm_mm;
	struct file___vt *vm_file;
};

struct module___vt {
	char name[56];
};

/* These are the RDMA modules' own, so they are missing where modules have no BTF. */

struct ib_device___vt {
	char name[64];
};

struct rdma_cm_id___vt {
	struct ib_device___vt *device;
	void *context;
};

struct rdma_cm_event___vt {
	int status;
};

struct ucma_context___vt {
	__u32 id;
	void *file;
	struct rdma_cm_id___vt *cm_id;
};

#pragma clang attribute pop
