/* What the probes on a kernel function's branches are told, and what they send. */
#pragma once

#include "records.h"

#define RING_BRANCH 40

#define BRANCH_NO_REGISTER (-1)

/* A probe's memory operand: at base + index * scale + displacement. Registers index pt_regs. */
struct branch_read {
	__u64 displacement;
	__s16 base;
	__s16 index;
	__u32 scale;
};

struct ring_branch {
	struct ring_header header;
	__u64 address; /* the instruction pointer that the handler saw */
	__u64 window[2]; /* from the memory operand's address, rounded down to a word */
	__u32 window_size;
	__u32 window_offset;
	__u64 saved[]; /* as many words of struct pt_regs as hold the registers and the flags */
};

#define RING_BRANCH_SIZE(words) (sizeof(struct ring_branch) + (words) * sizeof(__u64))
