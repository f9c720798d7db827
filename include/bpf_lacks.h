/* What the running kernel's BPF lacks. User space finds out, and bpf/portable.h makes up for it. */
#pragma once

#include <linux/types.h>

#define BPF_LACKS_SECTION ".rodata.lacks"

struct bpf_lacks {
	/*
	 * Task storage for tracing programs, and what came just before it: a current task whose
	 * members can be loaded directly, global functions that take pointers, and callbacks.
	 */
	__u8 task_storage;
	__u8 task_pt_regs;
	__u8 func_ip;
	__u8 attach_cookie;
	__u8 find_vma;
};

/* Tells a uprobe that has no cookie from the others. @path is the one that it was attached by. */
struct uprobe_key {
	__u64 offset;
	char path[24];
};
