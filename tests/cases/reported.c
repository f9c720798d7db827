/*
 * Ten more kinds of failure from public reports, one per name. cc reported.c -libverbs -lrdmacm
 * Each comment names the report and gives its cause, model-labelled from the thread.
 * A hang is ended by SIGALRM, as a job's time limit would.
 */
#include "rig.h"

#define HANG_SECONDS 8

static char page[4096] __attribute__((aligned(4096)));

static int cm_called(const char *verb, int result) { return called(verb, result ? errno : 0); }

static struct rdma_cm_id *routed_to(int port)
{
	struct rdma_cm_id *id = cm_id();

	NEED(!rdma_resolve_addr(id, NULL, ipv4("192.0.2.1", port), 2000) && cm_next(id).event == RDMA_CM_EVENT_ADDR_RESOLVED);
	NEED(!rdma_resolve_route(id, 2000) && cm_next(id).event == RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

static struct rdma_cm_id *with_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init;

	NEED((pd = ibv_alloc_pd(id->verbs)) && (cq = ibv_create_cq(id->verbs, 32, NULL, NULL, 0)));
	init = rc_init();
	NEED(!rdma_create_qp(id, pd, &init));
	return id;
}

static int region_left(void) /* perftest PR 77: one region was not deregistered before its PD */
{
	struct ibv_mr *data = ibv_reg_mr(pd, page, 2048, 0);

	NEED(data && ibv_reg_mr(pd, page + 2048, 64, IBV_ACCESS_LOCAL_WRITE) && !ibv_dereg_mr(data));
	return called("dealloc_pd", ibv_dealloc_pd(pd));
}

static int destroy_order(void) /* spead2 PR 134: the CQ is destroyed before its QP, and nobody looks at the result */
{
	struct ibv_qp *qp = rc_in_init(0);

	ibv_destroy_cq(cq);
	return ibv_destroy_qp(qp);
}

static int remote_write_only(void) /* ompi PR 1101: remote write needs local write too */
{
	return made("reg_mr", ibv_reg_mr(pd, page, sizeof(page), IBV_ACCESS_REMOTE_WRITE));
}

static int comp_vector(void) /* libfabric PR 6841: the device has fewer completion vectors than the program assumes */
{
	return made("create_cq", ibv_create_cq(ctx, 32, NULL, NULL, ctx->num_comp_vectors + 3));
}

static int private_data(void) /* ldms PR 2259: a connection request holds only 56 bytes of private data */
{
	return cm_called("connect", rdma_connect(with_qp(routed_to(4501)),
		&(struct rdma_conn_param){ .private_data = page, .private_data_len = 80 }));
}

static int peers_read_depth(void) /* perftest#114: max_rd_atomic is the peer's, and more than this device allows */
{
	struct ibv_qp *qp = rc_in_init(0);
	struct ibv_qp_attr attr = rtr_to_self(1, qp->qp_num);

	NEED(!ibv_modify_qp(qp, &attr, RC_RTR_MASK));
	attr = rts();
	attr.max_rd_atomic = 255;
	return called("modify_qp", ibv_modify_qp(qp, &attr, RC_RTS_MASK));
}

static int error_not_acked(void) /* perftest PR 60: an error event is not acknowledged, so rdma_destroy_id blocks */
{
	struct rdma_cm_id *id = with_qp(routed_to(4502));
	struct rdma_cm_event *event;

	NEED(!rdma_connect(id, &(struct rdma_conn_param){ 0 }) && !rdma_get_cm_event(id->channel, &event));
	rdma_destroy_qp(id);
	alarm(HANG_SECONDS);
	return cm_called("destroy_id", rdma_destroy_id(id));
}

static int accept_no_rnr_retry(void) /* spdk#2429: the server's rnr_retry_count of 0 fails a send that comes before a receive */
{
	struct rdma_cm_id *listener = cm_id(), *client;

	NEED(!rdma_bind_addr(listener, ipv4("192.0.2.1", 4503)) && !rdma_listen(listener, 1));
	client = with_qp(routed_to(4503));
	NEED(!rdma_connect(client, &(struct rdma_conn_param){ .retry_count = 7, .rnr_retry_count = 7 }));
	NEED(!rdma_accept(with_qp(cm_next(listener).id), &(struct rdma_conn_param){ 0 }));
	NEED(cm_next(client).event == RDMA_CM_EVENT_ESTABLISHED && cm_next(listener).event == RDMA_CM_EVENT_ESTABLISHED);
	cq = client->qp->send_cq;
	return completed(client->qp, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static int await_write(int arms)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(ctx);
	void *context;

	NEED(channel && (cq = ibv_create_cq(ctx, 32, NULL, channel, 0)));
	NEED(!ibv_post_send(connected_pair(IBV_ACCESS_REMOTE_WRITE), &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE },
			    &(struct ibv_send_wr *){ 0 }));
	sleep(1);
	NEED(!arms || !ibv_req_notify_cq(cq, 0));
	alarm(HANG_SECONDS);
	return cm_called("get_cq_event", ibv_get_cq_event(channel, &cq, &context));
}

static int armed_late(void) { return await_write(1); } /* brpc PR 3425: the completion came before the CQ was armed */

static int never_armed(void) { return await_write(0); } /* libfabric#795: the CQ is waited on before it is first armed */

static const struct named_case cases[] = {
	{ "region-left", region_left },
	{ "destroy-order", destroy_order },
	{ "remote-write-only", remote_write_only },
	{ "comp-vector", comp_vector },
	{ "private-data", private_data },
	{ "peers-read-depth", peers_read_depth },
	{ "error-not-acked", error_not_acked },
	{ "accept-no-rnr-retry", accept_no_rnr_retry },
	{ "armed-late", armed_late },
	{ "never-armed", never_armed },
	{ 0 },
};

int main(int argc, char **argv) { return run_named(cases, argc, argv); }
