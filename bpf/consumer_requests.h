/*
 * Writes a consumer's arguments and results as the request and the reply that a program would have
 * exchanged with the kernel, so that one table of verbs decodes both.
 */
#pragma once

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>

#include "shared.h"

#include "consumer_records.h"
#include "consumer_types.h"

#define AF_INET 2
#define AF_INET6 10
#define AF_IB 27
#define AH_TYPE_IB 1
#define AH_HAS_GRH 1

/* Random and odd. It makes handles of kernel addresses, which must not be stored. */
const volatile __u64 handle_key;

static __always_inline __u32 handle_of(const void *object)
{
	return (__u64)object * handle_key >> 32;
}

/* Declares @name as the request or the reply of `record`. */
#define PART(part, type, name)                                          \
	_Static_assert(sizeof(struct type) <= CONSUMER_PART_BYTES, ""); \
	struct type *name = (record->part##_size = sizeof(struct type), (void *)record->part)

#define COPY(to, from) bpf_core_read(&(to), sizeof(to), &(from))

static __always_inline void copy_address(void *to, const void *from)
{
	__u16 family = PROBE_READ(*(const __u16 *)from);

	/* The rest of a struct sockaddr_in is padding, which may hold anything. */
	if (family == AF_INET)
		bpf_probe_read_kernel(to, 8, from);
	else if (family == AF_INET6)
		bpf_probe_read_kernel(to, sizeof(struct sockaddr_in6), from);
	else if (family == AF_IB)
		bpf_probe_read_kernel(to, 48, from);
}

static __always_inline void copy_conn_param(struct rdma_ucm_conn_param *to,
					    const struct cm_conn_param *from)
{
	struct cm_conn_param param = PROBE_READ(*from);

	to->qp_num = param.qp_num;
	to->private_data_len = param.private_data_len;
	to->responder_resources = param.responder_resources;
	to->initiator_depth = param.initiator_depth;
	to->flow_control = param.flow_control;
	to->retry_count = param.retry_count;
	to->rnr_retry_count = param.rnr_retry_count;
	to->srq = param.srq;
}

/* An id's own QP takes the place of the one in the parameters, as it does in librdmacm. */
static __always_inline void copy_connection(struct rdma_ucm_conn_param *to,
					    const struct cm_id_start *id, __u64 param)
{
	struct ib_qp___vt *qp = PROBE_READ(id->qp);

	copy_conn_param(to, (void *)param);
	if (qp)
		COPY(to->qp_num, qp->qp_num);
}

/* A connection request has the context of its listener. 0 would stand for any other id. */
static __always_inline __u64 uid_of(const void *context)
{
	return 1ull << 32 | handle_of(context);
}

static __always_inline void copy_event(struct ring_consumer_call *record,
				       const struct cm_id_start *id,
				       const struct cm_event_start *event)
{
	PART(request, rdma_ucm_resolve_addr, addresses);
	PART(reply, rdma_ucm_event_resp, reply);

	copy_address(&addresses->src_addr, &id->src_addr);
	copy_address(&addresses->dst_addr, &id->dst_addr);
	reply->id = handle_of(id);
	reply->event = PROBE_READ(event->event);
	reply->status = PROBE_READ(event->status);
	copy_conn_param(&reply->param.conn, &event->conn);
}

/* @arg are the arguments of the function for @record's entry. */
static __always_inline void copy_cm_request(struct ring_consumer_call *record, const __u64 *arg)
{
	const struct cm_id_start *id = (void *)arg[0];
	__u32 handle = handle_of(id);

	if (record->entry == CONSUMER_CREATE_ID) {
		PART(request, rdma_ucm_create_id, request);

		request->uid = uid_of((void *)arg[2]);
		request->ps = arg[3];
		request->qp_type = arg[4];
	} else if (record->entry == CONSUMER_DESTROY_ID) {
		PART(request, rdma_ucm_destroy_id, request);

		request->id = handle;
	} else if (record->entry == CONSUMER_BIND_ADDR) {
		PART(request, rdma_ucm_bind, request);

		request->id = handle;
		copy_address(&request->addr, (void *)arg[1]);
	} else if (record->entry == CONSUMER_RESOLVE_ADDR) {
		PART(request, rdma_ucm_resolve_addr, request);

		request->id = handle;
		copy_address(&request->src_addr, (void *)arg[1]);
		copy_address(&request->dst_addr, (void *)arg[2]);
		request->timeout_ms = arg[3];
	} else if (record->entry == CONSUMER_CONNECT) {
		PART(request, rdma_ucm_connect, request);

		request->id = handle;
		copy_connection(&request->conn_param, id, arg[1]);
	} else if (record->entry == CONSUMER_ACCEPT) {
		PART(request, rdma_ucm_accept, request);

		request->id = handle;
		copy_connection(&request->conn_param, id, arg[1]);
	} else if (record->entry == CONSUMER_REJECT) {
		PART(request, rdma_ucm_reject, request);

		request->id = handle;
		request->private_data_len = arg[2];
		request->reason = arg[3];
	} else {
		/* That of rdma_resolve_route() is laid out alike, and rdma_disconnect()'s is its
		 * start. */
		PART(request, rdma_ucm_listen, request);

		request->id = handle;
		request->backlog = record->entry == CONSUMER_DISCONNECT ? 0 : arg[1];
	}
}

#define COPY_CAPS(to, from)                                 \
	COPY((to)->max_send_wr, (from)->cap.max_send_wr);   \
	COPY((to)->max_recv_wr, (from)->cap.max_recv_wr);   \
	COPY((to)->max_send_sge, (from)->cap.max_send_sge); \
	COPY((to)->max_recv_sge, (from)->cap.max_recv_sge); \
	COPY((to)->max_inline_data, (from)->cap.max_inline_data)

static __always_inline void copy_new_qp(struct ring_consumer_call *record, __u32 pd,
					const struct ib_qp_init_attr___vt *attr)
{
	PART(request, ib_uverbs_create_qp, request);
	struct ib_srq___vt *srq = BPF_CORE_READ(attr, srq);

	request->pd_handle = pd;
	request->send_cq_handle = handle_of(BPF_CORE_READ(attr, send_cq));
	request->recv_cq_handle = handle_of(BPF_CORE_READ(attr, recv_cq));
	request->srq_handle = handle_of(srq);
	request->is_srq = srq != NULL;
	request->sq_sig_all = BPF_CORE_READ(attr, sq_sig_type) == IB_SIGNAL_ALL_WR___vt;
	COPY(request->qp_type, attr->qp_type);
	COPY_CAPS(request, attr);
}

static __always_inline void copy_path(struct ib_uverbs_qp_dest *to,
				      const struct rdma_ah_attr___vt *from)
{
	COPY(to->sl, from->sl);
	COPY(to->static_rate, from->static_rate);
	COPY(to->port_num, from->port_num);
	if (BPF_CORE_READ(from, type) == AH_TYPE_IB) {
		COPY(to->dlid, from->ib.dlid);
		COPY(to->src_path_bits, from->ib.src_path_bits);
	}
	to->is_global = BPF_CORE_READ(from, ah_flags) & AH_HAS_GRH;
	if (!to->is_global)
		return;
	COPY(to->dgid, from->grh.dgid);
	COPY(to->flow_label, from->grh.flow_label);
	COPY(to->sgid_index, from->grh.sgid_index);
	COPY(to->hop_limit, from->grh.hop_limit);
	COPY(to->traffic_class, from->grh.traffic_class);
}

/*
 * A member that the mask leaves out holds whatever was on the kernel's stack, so it is read from
 * NULL, which gives zeros. With a branch for each, the verifier would have too many paths.
 */
#define COPY_IF(bit, member)  \
	COPY(request->member, \
	     ((typeof(attr))((__u64)attr & ((__s64)mask << (63 - (bit)) >> 63)))->member)

static __always_inline void copy_qp_change(struct ring_consumer_call *record, __u32 qp,
					   const struct ib_qp_attr___vt *attr, __u64 mask)
{
	PART(request, ib_uverbs_modify_qp, request);

	request->qp_handle = qp;
	request->attr_mask = mask;
	/* The bits are those of enum ibv_qp_attr_mask. */
	COPY_IF(0, qp_state);
	COPY_IF(1, cur_qp_state);
	COPY_IF(3, qp_access_flags);
	COPY_IF(4, pkey_index);
	COPY_IF(5, port_num);
	COPY_IF(6, qkey);
	COPY_IF(8, path_mtu);
	COPY_IF(9, timeout);
	COPY_IF(10, retry_cnt);
	COPY_IF(11, rnr_retry);
	COPY_IF(12, rq_psn);
	COPY_IF(13, max_rd_atomic);
	COPY_IF(15, min_rnr_timer);
	COPY_IF(16, sq_psn);
	COPY_IF(17, max_dest_rd_atomic);
	COPY_IF(20, dest_qp_num);
	if (mask & 1 << 7)
		copy_path(&request->dest, &attr->ah_attr);
}

static __always_inline void copy_verb_request(struct ring_consumer_call *record, const __u64 *arg)
{
	__u32 handle = handle_of((void *)arg[0]);

	if (record->entry == CONSUMER_ALLOC_CQ) {
		PART(request, ib_uverbs_create_cq, request);

		*request = (typeof(*request)){ .cqe = arg[2],
					       .comp_vector = arg[3],
					       .comp_channel = -1 };
	} else if (record->entry == CONSUMER_CREATE_CQ) {
		PART(request, ib_uverbs_create_cq, request);
		const struct ib_cq_init_attr___vt *attr = (void *)arg[4];

		COPY(request->cqe, attr->cqe);
		COPY(request->comp_vector, attr->comp_vector);
		request->comp_channel = -1;
	} else if (record->entry == CONSUMER_CREATE_QP) {
		copy_new_qp(record, handle, (void *)arg[1]);
	} else if (record->entry == CONSUMER_MODIFY_QP) {
		copy_qp_change(record, handle, (void *)arg[1], arg[2]);
	} else if (record->entry == CONSUMER_CREATE_SRQ) {
		PART(request, ib_uverbs_create_srq, request);
		const struct ib_srq_init_attr___vt *attr = (void *)arg[1];

		request->pd_handle = handle;
		COPY(request->max_wr, attr->attr.max_wr);
		COPY(request->max_sge, attr->attr.max_sge);
		COPY(request->srq_limit, attr->attr.srq_limit);
	} else if (record->entry == CONSUMER_ALLOC_MR) {
		PART(request, consumer_alloc_mr, request);

		*request = (struct consumer_alloc_mr){ handle, arg[1], arg[2] };
	} else if (record->entry == CONSUMER_DEALLOC_PD || record->entry == CONSUMER_DEREG_MR) {
		/* Both requests are only a handle. */
		PART(request, ib_uverbs_dealloc_pd, request);

		request->pd_handle = handle;
	} else if (record->entry != CONSUMER_ALLOC_PD) {
		/* Those that destroy a CQ and an SRQ are laid out alike. */
		PART(request, ib_uverbs_destroy_qp, request);

		request->qp_handle = handle;
	}
}

/* The call made @object. @attr was its second argument, into which some write what they granted. */
static __always_inline void copy_reply(struct ring_consumer_call *record, void *object, __u64 attr)
{
	if (record->entry == CONSUMER_CREATE_QP) {
		PART(reply, ib_uverbs_create_qp_resp, reply);

		COPY(reply->qpn, ((struct ib_qp___vt *)object)->qp_num);
		COPY_CAPS(reply, (struct ib_qp_init_attr___vt *)attr);
	} else if (record->entry == CONSUMER_CREATE_SRQ) {
		PART(reply, ib_uverbs_create_srq_resp, reply);

		COPY(reply->max_wr, ((struct ib_srq_init_attr___vt *)attr)->attr.max_wr);
		COPY(reply->max_sge, ((struct ib_srq_init_attr___vt *)attr)->attr.max_sge);
	} else if (record->entry == CONSUMER_ALLOC_MR) {
		PART(reply, ib_uverbs_reg_mr_resp, reply);

		COPY(reply->lkey, ((struct ib_mr___vt *)object)->lkey);
		COPY(reply->rkey, ((struct ib_mr___vt *)object)->rkey);
	} else if (record->entry == CONSUMER_ALLOC_CQ || record->entry == CONSUMER_CREATE_CQ) {
		PART(reply, ib_uverbs_create_cq_resp, reply);

		COPY(reply->cqe, ((struct ib_cq___vt *)object)->cqe);
	} else {
		record->reply_size = sizeof(__u32);
	}
	/* Every reply starts with the new handle. */
	*(__u32 *)record->reply = handle_of(object);
}
