/* rxe, the software RoCE driver. */
#include <netinet/in.h>
#include <rdma/rdma_user_rxe.h>

#include "drivers/driver.h"

static const struct hook hooks[] = {
	{ "rdma_rxe", "rxe_cq_post", "rxe_completion", SEES_COMPLETIONS,
	  "error completions on rxe" },
	{ "rdma_rxe", "do_complete", "rxe_send_done", SEES_FAILED_SENDS,
	  "the requests of failed sends on rxe" },
	/* Newer rxe stops the QP over a faulty request, and then completes that only as flushed. */
	{ "rdma_rxe", "rxe_qp_error", "rxe_qp_failed", SEES_OTHER,
	  "QP errors without a completion on rxe" },
	{ 0 },
};

static const struct layout_member layout[] = {
	LAYOUT_MEMBER(rxe_base, rxe_qp, ibqp),
	LAYOUT_MEMBER(rxe_send_queue, rxe_qp, sq.queue),
	LAYOUT_MEMBER(rxe_receive_queue, rxe_qp, rq.queue),
	LAYOUT_MEMBER(rxe_srq_receive, rxe_qp, resp.srq_wqe),
	LAYOUT_MEMBER(rxe_next_request, rxe_qp, req.wqe_index),
	LAYOUT_MEMBER(rxe_awaited_psn, rxe_qp, comp.psn),
	LAYOUT_MEMBER(rxe_rnr_timer, rxe_qp, rnr_nak_timer.expires),
	LAYOUT_MEMBER(rxe_syndrome, rxe_qp, resp.aeth_syndrome),
	LAYOUT_MEMBER(rxe_responder_addr, rxe_qp, resp.va),
	LAYOUT_MEMBER(rxe_responder_rkey, rxe_qp, resp.rkey),
	LAYOUT_MEMBER(rxe_responder_length, rxe_qp, resp.resid),
	LAYOUT_MEMBER(rxe_send_cq, rxe_qp, scq),
	LAYOUT_MEMBER(rxe_recv_cq, rxe_qp, rcq),
	LAYOUT_MEMBER(rxe_cq_channel, rxe_cq, ibcq.cq_context),
	LAYOUT_MEMBER(rxe_cq_queue, rxe_cq, queue),
	LAYOUT_MEMBER(rxe_cq_notify, rxe_cq, notify),
	LAYOUT_MEMBER(rxe_queue_buffer, rxe_queue, buf),
	LAYOUT_MEMBER(rxe_queue_index, rxe_queue, index),
	LAYOUT_MEMBER(rxe_queue_shift, rxe_queue, log2_elem_size),
	LAYOUT_MEMBER(rxe_queue_mask, rxe_queue, index_mask),
	{ 0 },
};

static const struct status_counter counters[] = {
	{ "retry_exceeded_err", IBV_WC_RETRY_EXC_ERR },
	{ "retry_rnr_exceeded_err", IBV_WC_RNR_RETRY_EXC_ERR },
	{ 0 },
};

static const struct status_place statuses[] = {
	{ OF_SENDS, .offset = offsetof(struct rxe_send_wqe, status) },
	{ OF_RECEIVES, "rxe_qp", "resp.status" },
	{ 0 },
};

const struct driver rxe_driver = {
	.name = "rxe",
	.ids = { RDMA_DRIVER_RXE },
	.modules = { "rdma_rxe" },
	.software = true,
	.hooks = hooks,
	.layout = layout,
	.counters = counters,
	.statuses = statuses,
	.timeout_counter = "completer_retry_err",
	.retries_for_ever = true,
	.rnr_counter = "rcvd_rnr_err",
};
