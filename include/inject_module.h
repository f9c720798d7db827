/*
 * What verbtrace.ko and the injector's BPF programs say to each other. The module holds no rules:
 * around each driver operation it passes a question through the writable tracepoint
 * "verbtrace_ask", and does what an attached program wrote into it. So only those who may load BPF
 * can cause a fault, and faults end when their programs are detached.
 */
#pragma once

#include <linux/types.h>

/*
 * Changes with anything in this file, and with a fix that no loaded module may lack. The module
 * shows it in /sys/module/verbtrace/version.
 */
#define INJECT_MODULE_VERSION "3"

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
	X(read_counters, NONE)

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

	__u32 claimed;
	__u32 err; /* a positive errno */
	__u32 effects;
	__u32 event; /* an enum ib_event_type */
	__u32 port;
	__u64 delay_ns;
	__u64 handler; /* the program's struct ib_event_handler: compared, never followed */
};
