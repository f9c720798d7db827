/* Ring records and settings of the probes for completions, async events and library calls. */
#pragma once

#include "records.h"

enum completion_ring_type {
	RING_WORK_REQUEST = 64,
	RING_COMPLETION,
	RING_QP_ERROR,
	RING_ASYNC_EVENT,
	RING_LIBRARY_REQUEST,
	RING_REFUSAL,
};

#define DEVICE_NAME_BYTES 64
#define KEPT_SGES 4

struct work_sge {
	__u64 addr;
	__u32 length;
	__u32 lkey;
};

struct raw_window {
	__u64 addr;
	__u64 length;
	__u32 lkey; /* of the region under it */
	__u32 rkey;
	__u32 access;
	__u32 known;
};

/* Inline data is never copied, so an inline request has no @sge. */
struct raw_request {
	__u64 wr_id;
	__u64 remote_addr;
	__u32 known;
	__u32 receive;
	__u32 opcode; /* enum ibv_wr_opcode, or the driver's own until it is translated */
	__u32 send_flags;
	__u32 length;
	__u32 rkey;
	__u32 remote_qpn; /* this and the next mean something only on a UD QP */
	__u32 remote_qkey;
	__u32 sge_count; /* of the request: it may exceed KEPT_SGES */
	__u32 status;
	struct work_sge sge[KEPT_SGES];
	struct raw_window window; /* that it binds */
	__u32 earlier_count; /* requests that had succeeded just before one that got no answer */
	__u32 earlier_longest;
};

/* rxe is about to complete this send with an error. */
struct ring_work_request {
	struct ring_header header;
	struct raw_request request;
};

enum completion_source {
	SOURCE_DRIVER = 1,
	SOURCE_POLL,
	SOURCE_STATUS_STR,
	SOURCE_ERROR_ENTRY, /* read from the CQ when the provider came to it */
};

/* Flushes of one QP are counted under this key. Only the first makes a record. */
struct flush_key {
	__u64 queue;
	__u32 qp_num;
	__u32 process;
};

struct ring_completion {
	struct ring_header header;
	struct flush_key key;
	__u64 wr_id;
	__u32 source;
	__u32 status; /* enum ibv_wc_status, or the driver's own until it is translated */
	__u32 vendor_err;
	__u16 flush;
	__u16 driver_id; /* enum rdma_driver_id, with SOURCE_DRIVER */
	struct raw_request request;
	char device[DEVICE_NAME_BYTES]; /* empty if unknown */
};

/*
 * rxe moves a QP to the error state because of its own request, or one of its peer's. Without
 * BTF, only the QP is known.
 */
struct ring_qp_error {
	struct ring_header header;
	struct raw_request request; /* with a @syndrome, the receive that the responder took last */
	struct raw_window refused_window; /* the latest bind of the one that the key names */
	__u64 refused_addr;
	__u32 refused_rkey;
	__u32 refused_length;
	__u32 syndrome; /* of the NAK that the responder sent, or 0 */
	__u32 qp_num;
	char device[DEVICE_NAME_BYTES];
};

enum async_subject {
	ASYNC_DEVICE,
	ASYNC_QP,
	ASYNC_CQ,
	ASYNC_SRQ,
	ASYNC_WQ,
};

struct ring_async_event {
	struct ring_header header;
	__u32 subject;
	__u32 event;
	__u32 file;
	__u32 handle;
	__u32 number; /* of the QP or the port */
	__u32 reserved;
	char device[DEVICE_NAME_BYTES];
};

/* Offsets in the RDMA modules' structs. Without BTF, bpf/driver.h fills in the core's that are 0.
 */
struct kernel_layout {
	__u32 event_device;
	__u32 event_element;
	__u32 event_type;
	__u32 qp_device;
	__u32 qp_real_qp;
	__u32 qp_num;
	__u32 qp_uobject;
	__u32 cq_device;
	__u32 cq_uobject;
	__u32 srq_uobject;
	__u32 wq_uobject;
	__u32 uobject_file;
	__u32 uobject_id;
	__u32 attr_dgid, attr_ah_flags, attr_gid_index, attr_port;
	__u32 attr_timeout, attr_retry_cnt, attr_rnr_retry, attr_max_rd_atomic;

	__u32 drivers; /* a bit for each enum rdma_driver_id whose group below was found */
	__u32 rxe_base;
	__u32 rxe_send_queue;
	__u32 rxe_receive_queue;
	__u32 rxe_srq_receive;
	__u32 rxe_next_request;
	__u32 rxe_awaited_psn;
	__u32 rxe_rnr_timer;
	__u32 rxe_syndrome;
	__u32 rxe_responder_addr;
	__u32 rxe_responder_rkey;
	__u32 rxe_responder_length;
	__u32 rxe_send_cq;
	__u32 rxe_recv_cq;
	__u32 rxe_cq_channel;
	__u32 rxe_cq_queue;
	__u32 rxe_cq_notify;
	__u32 rxe_queue_buffer;
	__u32 rxe_queue_index;
	__u32 rxe_queue_shift;
	__u32 rxe_queue_mask;
};

#define PROBE_ARGUMENTS 5
#define PROBE_OBJECTS 6
#define PROBE_ATTR_BYTES 256
#define MAX_LIBRARY_PROBES 1024

enum probe_result {
	RESULT_POINTER, /* NULL, with errno */
	RESULT_ERRNO, /* 0, or an errno of either sign, or -1 with errno */
	RESULT_CODE, /* 0, or a code of its own with errno */
};

/* What a function's first parameter is. */
enum probe_subject {
	PROBE_ON_OTHER,
	PROBE_ON_CONTEXT,
	PROBE_ON_OBJECT, /* a struct that starts with its context */
	PROBE_ON_QP,
};

/* A probed library function, found by the cookie of its probes. */
struct library_probe {
	__s64 errno_slot; /* from the function to its library's pointer to __errno_location, or 0 */
	__u32 result;
	__u32 subject;
	__u32 attr; /* the parameter that points to the attributes, from 1, or 0 */
	__u32 attr_size;
	__u32 opcode; /* of a function that builds a work request */
	__u32 has_sizes; /* the provider may send the kernel other sizes than it is given */
	__u32 has_stack; /* a refusal comes with the program's stack */
	__u32 entry_register; /* the word of struct pt_regs that points to an error entry */

	/* For each object among the verb's arguments. */
	struct {
		__u16 pointer; /* its place in struct ring_library_call, or 0 */
		__u16 handle; /* in the struct that it points to */
	} objects[PROBE_OBJECTS];
};

#define NO_HANDLE 0xffffffff

/* A call of a library's function, with its arguments as they were on entry. */
struct ring_library_call {
	struct ring_header header;
	__u64 start;
	__u64 function;
	__u64 arguments[PROBE_ARGUMENTS];
	__u32 probe;
	__u32 has_attr;
	__u8 attr[PROBE_ATTR_BYTES];

	/* Only in a RING_REFUSAL, whose header has the time of the return. */
	__s32 err; /* -1 if it could not be read */
	__u32 qp_num;
	__u32 file;
	__u32 handles[PROBE_OBJECTS];
	char device[DEVICE_NAME_BYTES];
};

/* The starts of libibverbs' structs, whose header BPF code cannot include. */
struct user_qp {
	__u64 context, qp_context, pd, send_cq, recv_cq, srq;
	__u32 handle, qp_num;
};

struct user_cq_ex {
	__u32 comp_mask, status;
	__u64 wr_id;
};

struct user_send_wr {
	__u64 wr_id, next, sg_list;
	__u32 num_sge, opcode, send_flags, imm_data;
	union {
		struct {
			__u64 remote_addr;
			__u32 rkey;
		} rdma;
		struct {
			__u64 remote_addr, compare_add, swap;
			__u32 rkey;
		} atomic;
		struct {
			__u64 ah;
			__u32 remote_qpn, remote_qkey;
		} ud;
	} wr;
};

struct user_wc {
	__u64 wr_id;
	__u32 status, opcode, vendor_err, byte_len, imm_data, qp_num;
};

/* What depends on the size of a mutex, or lies deep in a struct. */
struct library_layout {
	__u32 device_name;
	__u32 context_fd;
	__u32 wc_size;
	__u32 cq_ex_current;
	__u32 qp_ex_wr_id;
	__u32 qp_ex_wr_flags;
};
