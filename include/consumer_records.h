/* The calls of the kernel's own RDMA users, which are called consumers, as the probes send them. */
#pragma once

#include "records.h"

#define RING_CONSUMER_CALL 92
#define RING_CM_REJECTION 93

/* Where a call entered the RDMA core. The values are stored in files. */
enum consumer_entry {
	CONSUMER_CM_EVENT, /* the CM called the consumer */
	CONSUMER_CREATE_ID,
	CONSUMER_DESTROY_ID,
	CONSUMER_BIND_ADDR,
	CONSUMER_RESOLVE_ADDR,
	CONSUMER_RESOLVE_ROUTE,
	CONSUMER_LISTEN,
	CONSUMER_CONNECT,
	CONSUMER_ACCEPT,
	CONSUMER_REJECT,
	CONSUMER_DISCONNECT,

	CONSUMER_FIRST_VERB,
	CONSUMER_ALLOC_PD = CONSUMER_FIRST_VERB,
	CONSUMER_DEALLOC_PD,
	CONSUMER_ALLOC_CQ,
	CONSUMER_FREE_CQ,
	CONSUMER_CREATE_CQ,
	CONSUMER_DESTROY_CQ,
	CONSUMER_CREATE_QP,
	CONSUMER_MODIFY_QP,
	CONSUMER_DESTROY_QP,
	CONSUMER_CREATE_SRQ,
	CONSUMER_DESTROY_SRQ,
	CONSUMER_ALLOC_MR,
	CONSUMER_DEREG_MR,
	CONSUMER_ENTRY_COUNT,
};

/* The request of the one verb that programs lack. Its reply is that of reg_mr. */
struct consumer_alloc_mr {
	__u32 pd_handle;
	__u32 mr_type;
	__u32 max_num_sg;
};

#define CONSUMER_NAME_WORDS 4
#define CONSUMER_FRAMES 8
#define CONSUMER_PART_BYTES 368

struct consumer_identity {
	__u64 name[CONSUMER_NAME_WORDS]; /* its module's, padded with zeros; or empty */
	__u64 handler; /* then an address in its code */
};

/*
 * The request and the reply are the structs with which a program would have made the same call. The
 * request of a CM event is a struct rdma_ucm_resolve_addr with the addresses of its id.
 */
struct ring_consumer_call {
	struct ring_header header; /* with the time at which it began */
	__u64 duration;
	struct consumer_identity consumer;
	__u64 frames[CONSUMER_FRAMES]; /* the entry, its callers, and zeros. Never stored */
	__u32 entry;
	__u32 err;
	__u32 pid;
	__u32 followed; /* a followed thread made this call, or began its connection */
	__u32 network_namespace; /* of its CM id, or 0 if that is unknown */
	__u32 request_size;
	__u32 reply_size;
	char comm[16];
	char device[64];
	__u64 request[CONSUMER_PART_BYTES / sizeof(__u64)];
	__u64 reply[CONSUMER_PART_BYTES / sizeof(__u64)];
};

/* This host's InfiniBand CM turned a connection down, for whichever user or for none. */
struct ring_cm_rejection {
	struct ring_header header;
	__u64 service_id; /* big-endian */
	__u32 reason; /* 0 if no listener took the request */
	char device[64];
};
