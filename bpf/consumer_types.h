/* The structs that the kernel's own RDMA users pass to ib_core and to rdma_cm. */
#pragma once

#include <linux/socket.h>
#include <linux/types.h>

/* Even where modules have no BTF, vmlinux has these: the block layer uses struct ib_device. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ib_device___vt {
	char name[64];
};

struct rdma_restrack_entry___vt {
	const char *kern_name; /* the module that made the object; NULL for a program's */
};

struct ib_pd___vt {
	struct ib_device___vt *device;
	struct rdma_restrack_entry___vt res;
};

struct ib_cq___vt {
	struct ib_device___vt *device;
	int cqe;
	struct rdma_restrack_entry___vt res;
};

struct ib_cq_init_attr___vt {
	unsigned int cqe;
	__u32 comp_vector;
};

struct ib_qp___vt {
	struct ib_pd___vt *pd;
	__u32 qp_num;
};

struct ib_srq___vt {
	struct ib_pd___vt *pd;
};

struct ib_mr___vt {
	struct ib_pd___vt *pd;
	__u32 lkey, rkey;
};

struct ib_qp_cap___vt {
	__u32 max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data;
};

enum ib_sig_type___vt {
	IB_SIGNAL_ALL_WR___vt
};
enum ib_qp_type___vt {
	IB_QPT_SMI___vt
};
enum ib_qp_state___vt {
	IB_QPS_RESET___vt
};
enum ib_mtu___vt {
	IB_MTU_256___vt = 1
};

struct ib_qp_init_attr___vt {
	struct ib_cq___vt *send_cq, *recv_cq;
	struct ib_srq___vt *srq;
	struct ib_qp_cap___vt cap;
	enum ib_sig_type___vt sq_sig_type;
	enum ib_qp_type___vt qp_type;
};

struct ib_srq_init_attr___vt {
	struct {
		__u32 max_wr, max_sge, srq_limit;
	} attr;
};

/* Port numbers grew from 8 bits to 32 in Linux 5.13. Their first byte is read. */
struct rdma_ah_attr___vt {
	struct {
		union {
			__u8 raw[16];
		} dgid;
		__u32 flow_label;
		__u8 sgid_index, hop_limit, traffic_class;
	} grh;
	__u8 sl, static_rate, port_num, ah_flags;
	enum rdma_ah_attr_type___vt {
		RDMA_AH_ATTR_TYPE_UNDEFINED___vt
	} type;
	struct {
		__u16 dlid;
		__u8 src_path_bits;
	} ib;
};

struct ib_qp_attr___vt {
	enum ib_qp_state___vt qp_state, cur_qp_state;
	enum ib_mtu___vt path_mtu;
	__u32 qkey, rq_psn, sq_psn, dest_qp_num;
	int qp_access_flags;
	struct rdma_ah_attr___vt ah_attr;
	__u16 pkey_index;
	__u8 max_rd_atomic, max_dest_rd_atomic, min_rnr_timer, port_num, timeout, retry_cnt,
		rnr_retry;
};

/* This one is missing where modules have no BTF. It starts with the public id. */
struct rdma_id_private___vt {
	struct {
		struct {
			struct {
				struct {
					struct net___vt *net;
				} dev_addr;
			} addr;
		} route;
	} id;
	struct rdma_restrack_entry___vt res;
};

#pragma clang attribute pop

/* The CMs' public structs have begun in this way from Linux 5.10 to 7.3, so they need no BTF. */

struct cm_id_start {
	struct ib_device___vt *device;
	void *context;
	struct ib_qp___vt *qp;
	void *event_handler;
	struct __kernel_sockaddr_storage src_addr, dst_addr;
};

struct cm_conn_param {
	const void *private_data;
	__u8 private_data_len, responder_resources, initiator_depth, flow_control, retry_count,
		rnr_retry_count, srq;
	__u32 qp_num;
};

struct cm_event_start {
	__u32 event;
	int status;
	struct cm_conn_param conn;
};

struct ib_cm_id_start {
	void *handler, *context;
	struct ib_device___vt *device;
	__u64 service_id;
};
