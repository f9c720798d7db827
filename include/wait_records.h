/* What the BPF programs tell of a process's end, and of what its threads and QPs wait for. */
#pragma once

#include "completion_records.h"

#define RING_END 80
#define MOST_QUERIED_QPS 4096

enum end_stage {
	END_ASKED, /* it is handling SIGINT, SIGQUIT or SIGTERM, and may live on */
	END_CERTAIN, /* a thread is dying with the whole process; every thread says so */
	END_DONE, /* its last thread has exited */
};

/* After a crash it follows the thread's struct ring_stack. */
struct ring_end {
	struct ring_header header;
	__u64 address; /* that a fault was about, or 0 */
	__u32 pid; /* as the recorder sees it */
	__u16 status; /* as wait() gives it */
	__u8 stage;
	__u8 crashed;
	char comm[16];
};

/* All zeroes unless it has a completion channel. */
struct queried_cq {
	__u32 polled; /* changes with each completion that is taken */
	__u32 unpolled;
	__u32 notify; /* enum ib_cq_notify_flags, or 0 if it is not armed */
};

#define NOTIFY_SOLICITED 1

/* What the kernel's answer to our own listing of QPs knew, and did not pass on. */
struct queried_qp {
	__u32 qp_num;
	__u8 dgid[16];
	__u8 ah_flags, gid_index, port, timeout, retry_cnt, rnr_retry, max_rd_atomic;

	/* The rest is known only of a software driver's QP. */
	__u8 has_queue;
	__u32 outstanding;
	__u32 oldest_was_sent;
	__u64 progress; /* changes whenever something is acknowledged */
	__u64 rnr_timer; /* changes with each answer of "receiver not ready" */
	struct raw_request oldest;
	struct queried_cq send_cq, recv_cq;
};

/* One for each followed thread, from the task iterator. */
struct thread_sample {
	__u64 registers[RING_STACK_REGISTERS]; /* as at its last entry into the kernel */
	__u64 stack_pointer;
	__u64 runtime;
	__u64 call_start; /* of its latest recorded call, or 0 */
	__u32 in_call;
	__u32 pid;
	__u32 tid;
	__u32 reserved;
};
