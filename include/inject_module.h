/*
 * What verbtrace.ko and the injector's BPF programs say to each other. The module holds no rules:
 * around each driver operation it passes a question through the writable tracepoint
 * "verbtrace_ask", and does what an attached program wrote into it. So only those who may load BPF
 * can cause a fault, and faults end when their programs are detached.
 */
#pragma once

#include <linux/ioctl.h>
#include <linux/types.h>

/*
 * Changes with anything in this file, and with a fix that no loaded module may lack. The module
 * shows it in /sys/module/verbtrace/version.
 */
#define INJECT_MODULE_VERSION "5"

/*
 * The verbs whose driver operation is wrapped, each with the existing object that the operation
 * gets. DYING marks a destruction, which is never failed: ib_core cannot take all of them back.
 */
#define INJECT_OPERATIONS(X)          \
	X(get_context, NONE)          \
	X(query_context, NONE)        \
	X(mmap, NONE)                 \
	X(query_device, NONE)         \
	X(query_port, NONE)           \
	X(alloc_pd, NONE)             \
	X(dealloc_pd, DYING)          \
	X(reg_mr, NONE)               \
	X(reg_dmabuf_mr, NONE)        \
	X(reg_dm_mr, NONE)            \
	X(rereg_mr, NONE)             \
	X(advise_mr, NONE)            \
	X(dereg_mr, DYING)            \
	X(alloc_mw, NONE)             \
	X(dealloc_mw, DYING)          \
	X(create_cq, NONE)            \
	X(modify_cq, CQ)              \
	X(resize_cq, CQ)              \
	X(destroy_cq, DYING)          \
	X(create_qp, NONE)            \
	X(modify_qp, QP)              \
	X(query_qp, QP)               \
	X(destroy_qp, DYING)          \
	X(post_send, QP)              \
	X(post_recv, QP)              \
	X(attach_mcast, QP)           \
	X(create_flow, QP)            \
	X(create_srq, NONE)           \
	X(modify_srq, SRQ)            \
	X(query_srq, SRQ)             \
	X(destroy_srq, DYING)         \
	X(create_ah, NONE)            \
	X(destroy_ah, DYING)          \
	X(open_xrcd, NONE)            \
	X(create_wq, NONE)            \
	X(modify_wq, NONE)            \
	X(create_rwq_ind_table, NONE) \
	X(alloc_dm, NONE)             \
	X(create_counters, NONE)      \
	X(read_counters, NONE)        \
	X(alloc_mr, NONE)

enum inject_operation {
	OPERATION_NONE,
#define X(verb, subject) OPERATION_##verb,
	INJECT_OPERATIONS(X)
#undef X
};

enum inject_subject {
	SUBJECT_NONE,
	SUBJECT_DYING,
	SUBJECT_QP,
	SUBJECT_CQ,
	SUBJECT_SRQ,
};

static inline enum inject_subject inject_operation__subject(enum inject_operation operation)
{
	static const __u8 subjects[] = {
#define X(verb, subject) [OPERATION_##verb] = SUBJECT_##subject,
		INJECT_OPERATIONS(X)
#undef X
	};

	return subjects[operation];
}

enum inject_stage {
	STAGE_BEFORE, /* the operation is about to run: answer with err, delay_ns and claimed */
	STAGE_WAITING, /* in a delay, which ends unless a program sets claimed */
	STAGE_AFTER, /* it succeeded: set claimed and effects, until nobody has any left */
	STAGE_DONE, /* effects now holds those that took place */

	/* These are asked only while INSIDE_DEVICE is open. */
	STAGE_ALLOCATOR, /* a task calls an allocator: claim it if it is in a verb and in no other
			  */
	STAGE_ALLOCATION, /* the claimed call may be failed: answer with err */
	STAGE_ALLOCATED, /* the claimed call returns */
	STAGE_COMMAND, /* a task sends a command to the firmware: claim it if it is in a verb */
	STAGE_FIRMWARE, /* the claimed command may be failed: answer with err */
};

enum inject_effect {
	EFFECT_BREAK_QP = 1 << 0,
	EFFECT_OBJECT_EVENT = 1 << 1, /* for the operation's subject */
	EFFECT_DEVICE_EVENT = 1 << 2, /* for the handler alone */
};

struct inject_question {
	__u32 stage;
	__u32 operation;
	__u32 qp_num; /* 0 unless the subject is a QP */
	__u32 handle; /* the program's for the subject, if that is a CQ or an SRQ */
	__u32 site; /* of an allocation or a command */

	__u32 claimed;
	__u32 err; /* a positive errno */
	__u32 effects;
	__u32 event; /* an enum ib_event_type */
	__u32 port;
	__u64 delay_ns;
	__u64 handler; /* the program's struct ib_event_handler: compared, never followed */
};

/*
 * While this device is open, the module probes the kernel's allocators. It numbers each *site*, a
 * stack that leads to an allocation or a firmware command, from 1. It remembers each *block* that a
 * claimed allocation returned, until the block is freed.
 */
#define INSIDE_DEVICE "verbtrace"
#define INSIDE_MAX_SITES 8192
#define INSIDE_MAX_BLOCKS 65536

/* mlx5's "limits exceeded", of which the driver makes ENOMEM. */
#define INSIDE_FIRMWARE_STATUS 0x8

struct inside_site {
	__u32 number; /* the caller's question */
	__u32 opcode; /* of a firmware command, which has no allocator */
	char allocator[48];
	char frames[3072]; /* lines of "function+0x1f/0x80 [module]", the innermost first */
};

struct inside_block {
	__u64 time; /* of its allocation, by CLOCK_MONOTONIC */
	__u64 size; /* 0 if it is unknown */
	__u32 site;
	__u32 padding;
};

struct inside_blocks {
	__u64 since; /* blocks that were allocated earlier are left out */
	__u64 address; /* of room for INSIDE_MAX_BLOCKS of struct inside_block */
	__u32 count; /* how many the module put there */
	__u32 missed; /* how many sites and blocks it has had no room to remember */
};

#define INSIDE_GET_SITE _IOWR('V', 0xe0, struct inside_site)

/* If there are any, it first waits for the frees that RCU has deferred. */
#define INSIDE_GET_BLOCKS _IOWR('V', 0xe1, struct inside_blocks)
