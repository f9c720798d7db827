/* The probes in rxe. They read its work requests and completions by its user ABI. */
#pragma once

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "driver.h"
#include "wait_records.h"

#define MAX_QP_NUM 0xffffff
#define PSN_MASK 0xffffff
/* How many finished entries of a send queue are looked at after an error. */
#define LOOK_BACK 32
#define MAX_BASE_OFFSET 128
#define NAK_INVALID_REQUEST 0x61
#define NAK_OPERATIONAL_ERROR 0x63

struct rxe_ring {
	const void *entries;
	__u32 mask;
	__u32 shift;
};

static __always_inline struct rxe_ring read_rxe_ring(const void *queue)
{
	const struct rxe_queue_buf *buffer = READ(void *, queue, layout.rxe_queue_buffer);

	return (struct rxe_ring){ buffer->data, READ(__u32, queue, layout.rxe_queue_mask),
				  READ(__u32, queue, layout.rxe_queue_shift) };
}

static __always_inline const void *rxe_ring__entry(const struct rxe_ring *ring, __u32 index)
{
	return ring->entries + ((__u64)(index & ring->mask) << ring->shift);
}

static __always_inline void read_rxe_window(struct raw_window *out, const struct rxe_send_wqe *wqe)
{
	out->known = true;
	out->addr = READ_ABI(wqe, wr.wr.mw.addr);
	out->length = READ_ABI(wqe, wr.wr.mw.length);
	out->lkey = READ_ABI(wqe, wr.wr.mw.mr_lkey);
	/* A bind chooses only the low byte of the key. */
	out->rkey =
		(READ_ABI(wqe, wr.wr.mw.mw_rkey) & ~0xff) | (READ_ABI(wqe, wr.wr.mw.rkey) & 0xff);
	out->access = READ_ABI(wqe, wr.wr.mw.access);
}

static __always_inline void read_rxe_request(struct raw_request *out,
					     const struct rxe_send_wqe *wqe)
{
	out->known = true;
	out->status = READ_ABI(wqe, status);
	out->wr_id = READ_ABI(wqe, wr.wr_id);
	out->opcode = READ_ABI(wqe, wr.opcode);
	out->send_flags = READ_ABI(wqe, wr.send_flags);
	out->length = READ_ABI(wqe, dma.length);
	out->remote_addr = READ_ABI(wqe, wr.wr.rdma.remote_addr);
	out->rkey = is_atomic(out->opcode) ? READ_ABI(wqe, wr.wr.atomic.rkey) :
					     READ_ABI(wqe, wr.wr.rdma.rkey);
	out->remote_qpn = READ_ABI(wqe, wr.wr.ud.remote_qpn);
	out->remote_qkey = READ_ABI(wqe, wr.wr.ud.remote_qkey);
	if (out->opcode == WR_BIND_WINDOW)
		read_rxe_window(&out->window, wqe);
	if (out->send_flags & SEND_INLINE)
		return;
	out->sge_count = READ_ABI(wqe, dma.num_sge);
	READ_SGES(bpf_probe_read_kernel, out, wqe->dma.sge);
}

static __always_inline bool is_real_error(__u32 status)
{
	return status && status != WC_FLUSHED;
}

/*
 * Entries stay in the queue until they are overwritten. Those whose PSNs lead up to @wqe have
 * succeeded. Their sizes tell nothing if a part of @wqe itself was acknowledged.
 */
static __always_inline void read_earlier_requests(struct raw_request *out, void *qp,
						  const struct rxe_send_wqe *wqe)
{
	struct rxe_ring ring = read_rxe_ring(READ(void *, qp, layout.rxe_send_queue));
	__u32 index = ((const void *)wqe - ring.entries) >> ring.shift;
	__u32 psn = READ_ABI(wqe, first_psn);

	if (READ(__u32, qp, layout.rxe_awaited_psn) != psn)
		return;
	for (__u32 age = 1; age <= LOOK_BACK; age++) {
		const struct rxe_send_wqe *before = rxe_ring__entry(&ring, index - age);
		__u32 length = READ_ABI(before, dma.length);

		if (!READ_ABI(before, state) ||
		    ((READ_ABI(before, last_psn) + 1) & PSN_MASK) != psn)
			return;
		psn = READ_ABI(before, first_psn);
		out->earlier_count = age;
		if (length > out->earlier_longest)
			out->earlier_longest = length;
	}
}

static __always_inline void read_rxe_cq(struct queried_cq *out, void *cq)
{
	void *queue = READ(void *, cq, layout.rxe_cq_queue);
	const struct rxe_queue_buf *buffer = READ(void *, queue, layout.rxe_queue_buffer);

	if (!READ(void *, cq, layout.rxe_cq_channel))
		return;
	out->polled = READ_ABI(buffer, consumer_index);
	out->unpolled =
		(READ_ABI(buffer, producer_index) - out->polled) & read_rxe_ring(queue).mask;
	out->notify = READ(__u8, cq, layout.rxe_cq_notify);
}

static __always_inline void read_rxe_queues(struct queried_qp *out, void *qp)
{
	void *queue = READ(void *, qp, layout.rxe_send_queue);
	const struct rxe_queue_buf *buffer = READ(void *, queue, layout.rxe_queue_buffer);
	struct rxe_ring ring = read_rxe_ring(queue);
	__u32 head = READ(__u32, queue, layout.rxe_queue_index);
	const struct rxe_send_wqe *oldest = rxe_ring__entry(&ring, head);

	out->has_queue = true;
	out->outstanding = (READ_ABI(buffer, producer_index) - head) & ring.mask;
	out->progress = (__u64)head << 32 | READ(__u32, qp, layout.rxe_awaited_psn);
	out->rnr_timer = READ(__u64, qp, layout.rxe_rnr_timer);
	out->oldest_was_sent = READ_ABI(oldest, state);
	read_rxe_request(&out->oldest, oldest);
	read_rxe_cq(&out->send_cq, READ(void *, qp, layout.rxe_send_cq));
	read_rxe_cq(&out->recv_cq, READ(void *, qp, layout.rxe_recv_cq));
}

/* User space believes this record only if the next completion has the same wr_id and status. */
SEC("kprobe")
int BPF_KPROBE(rxe_send_done, void *qp, const struct rxe_send_wqe *wqe)
{
	struct ring_work_request record;

	if (!is_real_error(READ_ABI(wqe, status)) || !enabled)
		return 0;
	__builtin_memset(&record, 0, sizeof(record));
	read_rxe_request(&record.request, wqe);
	if (record.request.status == WC_RETRY_EXCEEDED && layout.drivers & 1 << RDMA_DRIVER_RXE)
		read_earlier_requests(&record.request, qp, wqe);
	ring_send(&record, RING_WORK_REQUEST, sizeof(record), false);
	return 0;
}

SEC("kprobe")
int BPF_KPROBE(rxe_completion, void *cq, const struct ib_uverbs_wc *wc)
{
	__u32 status = READ_ABI(wc, status);
	struct ring_completion record;

	if (!status || !enabled)
		return 0;
	__builtin_memset(&record, 0, sizeof(record));
	record.key.queue = (__u64)cq;
	record.key.qp_num = READ_ABI(wc, qp_num);
	/* A kernel user's completion has the upper half of a pointer there. */
	if (record.key.qp_num > MAX_QP_NUM)
		return 0;
	record.source = SOURCE_DRIVER;
	record.driver_id = RDMA_DRIVER_RXE;
	record.status = status;
	record.flush = status == WC_FLUSHED;
	record.wr_id = READ_ABI(wc, wr_id);
	read_ib_device_name(record.device, READ(void *, cq, layout.cq_device));
	send_completion(&record);
	return 0;
}

static __always_inline void read_last_receive(struct raw_request *out, void *qp)
{
	void *queue = READ(void *, qp, layout.rxe_receive_queue);
	struct rxe_ring ring = read_rxe_ring(queue);
	/* A QP with an SRQ has no queue, and works on a copy of the receive that it took. */
	const struct rxe_recv_wqe *wqe =
		queue ? rxe_ring__entry(&ring, READ(__u32, queue, layout.rxe_queue_index) - 1) :
			qp + layout.rxe_srq_receive;

	out->known = out->receive = true;
	out->wr_id = READ_ABI(wqe, wr_id);
	out->length = READ_ABI(wqe, dma.length);
	out->sge_count = READ_ABI(wqe, dma.num_sge);
	READ_SGES(bpf_probe_read_kernel, out, wqe->dma.sge);
}

/* Binds cost nothing while all is well: the responder's own send queue still has the latest. */
static __always_inline void find_bind(struct raw_window *out, const struct rxe_ring *ring,
				      __u32 next, __u32 rkey)
{
	for (__u32 age = 1; age <= LOOK_BACK; age++) {
		const struct rxe_send_wqe *wqe = rxe_ring__entry(ring, next - age);

		if (READ_ABI(wqe, wr.opcode) == WR_BIND_WINDOW && READ_ABI(wqe, state) &&
		    READ_ABI(wqe, wr.wr.mw.mw_rkey) >> 8 == rkey >> 8) {
			read_rxe_window(out, wqe);
			return;
		}
	}
}

/* Without BTF. The struct ib_qp lies near the start of @qp. */
static __always_inline int send_bare_qp_error(struct ring_qp_error *record, void *qp)
{
#pragma nounroll
	for (__u32 offset = 0; offset < MAX_BASE_OFFSET; offset += WORD) {
		void *base = qp + offset;

		if (!know_qps(base) || READ(void *, base, layout.qp_real_qp) != base)
			continue;
		record->qp_num = READ(__u32, base, layout.qp_num);
		read_ib_device_name(record->device, READ(void *, base, layout.qp_device));
		return ring_send(record, RING_QP_ERROR, sizeof(*record), false);
	}
	return 0;
}

/*
 * Two errors have no completion of their own: a request of the peer that the responder refuses,
 * and on newer kernels a faulty local request, which is flushed along with the rest.
 */
SEC("kprobe")
int BPF_KPROBE(rxe_qp_failed, void *qp)
{
	__u8 syndrome = READ(__u8, qp, layout.rxe_syndrome);
	void *base = qp + layout.rxe_base;
	struct rxe_ring sends = read_rxe_ring(READ(void *, qp, layout.rxe_send_queue));
	__u32 next = READ(__u32, qp, layout.rxe_next_request);
	const struct rxe_send_wqe *wqe = rxe_ring__entry(&sends, next - 1);
	struct ring_qp_error record = {};

	if (!enabled)
		return 0;
	if (!(layout.drivers & 1 << RDMA_DRIVER_RXE))
		return send_bare_qp_error(&record, qp);
	if (syndrome >= NAK_INVALID_REQUEST && syndrome <= NAK_OPERATIONAL_ERROR) {
		read_last_receive(&record.request, qp);
		record.syndrome = syndrome;
		record.refused_addr = READ(__u64, qp, layout.rxe_responder_addr);
		record.refused_rkey = READ(__u32, qp, layout.rxe_responder_rkey);
		record.refused_length = READ(__u32, qp, layout.rxe_responder_length);
		find_bind(&record.refused_window, &sends, next, record.refused_rkey);
	} else if (is_real_error(READ_ABI(wqe, status))) {
		read_rxe_request(&record.request, wqe);
	} else {
		return 0;
	}
	record.qp_num = READ(__u32, base, layout.qp_num);
	read_ib_device_name(record.device, READ(void *, base, layout.qp_device));
	ring_send(&record, RING_QP_ERROR, sizeof(record), false);
	return 0;
}
