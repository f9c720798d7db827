/*
 * Calls that the kernel refuses, each by another check. A case named siw-* needs the device siw0.
 */
#include <sys/wait.h>

#include "rig.h"

static char page[4096] __attribute__((aligned(4096)));

static int create_qp_with(struct ibv_qp_cap cap, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = rc_init();

	init.cap = cap;
	init.qp_type = type;
	return made("create_qp", ibv_create_qp(pd, &init));
}

static struct ibv_srq *srq_with(unsigned max_wr, unsigned max_sge)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { max_wr, max_sge, 0 } });
}

static int to_rtr(struct ibv_qp_attr attr, int more)
{
	return called("modify_qp", ibv_modify_qp(rc_in_init(0), &attr, RC_RTR_MASK | more));
}

static int to_rts(struct ibv_qp_attr attr, int more)
{
	struct ibv_qp *qp = rc_in_init(0);
	struct ibv_qp_attr ready = rtr_to_self(1, 2);

	NEED(!ibv_modify_qp(qp, &ready, RC_RTR_MASK));
	return called("modify_qp", ibv_modify_qp(qp, &attr, RC_RTS_MASK | more));
}

static int cm_called(const char *verb, int result)
{
	return called(verb, result ? errno : 0);
}

static int qp_recv_wr(void)
{
	return create_qp_with((struct ibv_qp_cap){ 8, 2000000, 1, 1, 0 }, IBV_QPT_RC);
}

static int qp_recv_sge(void)
{
	return create_qp_with((struct ibv_qp_cap){ 8, 8, 1, 40, 0 }, IBV_QPT_RC);
}

static int qp_raw(void)
{
	return create_qp_with(rc_init().cap, IBV_QPT_RAW_PACKET);
}

static int srq_sge(void)
{
	return made("create_srq", srq_with(8, 28));
}

static int srq_limit(void)
{
	struct ibv_srq *srq = srq_with(8, 1);

	NEED(srq);
	return called("modify_srq", ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 99 },
						   IBV_SRQ_LIMIT));
}

static int rtr_mtu(void)
{
	struct ibv_qp_attr attr = rtr_to_self(1, 2);

	attr.path_mtu = IBV_MTU_4096 + 1;
	return to_rtr(attr, 0);
}

static int rts_timeout(void)
{
	struct ibv_qp_attr attr = rts();

	attr.timeout = 40;
	return to_rts(attr, 0);
}

static int rts_rd_atomic(void)
{
	struct ibv_qp_attr attr = rts();

	attr.max_rd_atomic = 200;
	return to_rts(attr, 0);
}

static int rtr_extra_bit(void)
{
	return to_rtr(rtr_to_self(1, 2), IBV_QP_SQ_PSN);
}

static int init_to_rts(void)
{
	struct ibv_qp_attr attr = rts();

	return called("modify_qp", ibv_modify_qp(rc_in_init(0), &attr, RC_RTS_MASK));
}

static int rtr_empty_gid(void)
{
	struct ibv_qp_attr attr = rtr_to_self(1, 2);

	attr.ah_attr.grh.sgid_index = 77;
	return to_rtr(attr, 0);
}

static int rtr_state(void)
{
	struct ibv_qp_attr attr = rtr_to_self(1, 2);

	attr.qp_state = 12;
	return to_rtr(attr, 0);
}

static int init_port(void)
{
	struct ibv_qp_attr attr = { .port_num = 9 };

	return called("modify_qp", ibv_modify_qp(rc_in_init(0), &attr, IBV_QP_PORT));
}

static int mcast_rc(void)
{
	return called(
		"attach_mcast",
		ibv_attach_mcast(rc_in_init(0), &(union ibv_gid){ .raw = { 0xff, 0x0e } }, 0));
}

static int cq_busy(void)
{
	rc_in_init(0);
	return called("destroy_cq", ibv_destroy_cq(cq));
}

static int pd_busy(void)
{
	rc_in_init(0);
	return called("dealloc_pd", ibv_dealloc_pd(pd));
}

static int cq_vector(void)
{
	return made("create_cq", ibv_create_cq(ctx, 8, NULL, NULL, 4321));
}

static int mr_remote_only(void)
{
	return made("reg_mr", ibv_reg_mr(pd, page, sizeof(page), IBV_ACCESS_REMOTE_WRITE));
}

static int mr_iova(void)
{
	return made("reg_mr",
		    ibv_reg_mr_iova(pd, page, sizeof(page), 0x1234, IBV_ACCESS_LOCAL_WRITE));
}

static int mr_empty(void)
{
	return made("reg_mr", ibv_reg_mr(pd, page, 0, IBV_ACCESS_LOCAL_WRITE));
}

static int mr_stale_pd(void)
{
	pd->handle = 4321;
	return made("reg_mr", ibv_reg_mr(pd, page, sizeof(page), IBV_ACCESS_LOCAL_WRITE));
}

static int mr_on_demand(void)
{
	return made("reg_mr", ibv_reg_mr(pd, page, sizeof(page), IBV_ACCESS_ON_DEMAND));
}

static int mcast_unicast(void)
{
	struct ibv_qp_init_attr init = rc_init();
	union ibv_gid unicast = { .raw = { 0xfe, 0x80, [15] = 1 } };
	struct ibv_qp *qp;

	init.qp_type = IBV_QPT_UD;
	NEED(qp = ibv_create_qp(pd, &init));
	return called("attach_mcast", ibv_attach_mcast(qp, &unicast, 0));
}

static int cm_wildcard(void)
{
	NEED(!rdma_bind_addr(cm_id(), ipv4("0.0.0.0", 5555)));
	return cm_called("bind_addr", rdma_bind_addr(cm_id(), ipv4("192.0.2.1", 5555)));
}

static int cm_listen_shared(void)
{
	struct rdma_cm_id *id;
	int on = 1;

	for (int i = 0; i < 2; i++) {
		id = cm_id();
		NEED(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on,
				      sizeof(on)));
		NEED(!rdma_bind_addr(id, ipv4("192.0.2.1", 5556)));
	}
	return cm_called("listen", rdma_listen(id, 1));
}

static int cm_low_port(void)
{
	become_nobody();
	return cm_called("bind_addr", rdma_bind_addr(cm_id(), ipv4("192.0.2.1", 80)));
}

static int cm_bind_twice(void)
{
	struct rdma_cm_id *id = cm_id();

	NEED(!rdma_bind_addr(id, ipv4("192.0.2.1", 0)));
	return cm_called("bind_addr", rdma_bind_addr(id, ipv4("192.0.2.1", 0)));
}

static int cm_foreign_address(void)
{
	return cm_called("bind_addr", rdma_bind_addr(cm_id(), ipv4("198.51.100.9", 4420)));
}

static int cm_route_early(void)
{
	struct rdma_cm_id *id = cm_id();

	NEED(!rdma_bind_addr(id, ipv4("192.0.2.1", 0)));
	return cm_called("resolve_route", rdma_resolve_route(id, 500));
}

static int cm_ack_timeout_udp(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;
	uint8_t timeout = 14;

	NEED(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_UDP));
	return cm_called("set_option",
			 rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
					 sizeof(timeout)));
}

static void use_siw(void)
{
	struct ibv_device **device = ibv_get_device_list(NULL);

	while (device && *device && strcmp(ibv_get_device_name(*device), "siw0"))
		device++;
	NEED(device && *device && (ctx = ibv_open_device(*device)));
	NEED((pd = ibv_alloc_pd(ctx)) && (cq = ibv_create_cq(ctx, 32, NULL, NULL, 0)));
}

static int siw_ud(void)
{
	use_siw();
	return create_qp_with(rc_init().cap, IBV_QPT_UD);
}

static int siw_sge(void)
{
	use_siw();
	return create_qp_with((struct ibv_qp_cap){ 8, 8, 1, 7, 0 }, IBV_QPT_RC);
}

static int siw_inline(void)
{
	use_siw();
	return create_qp_with((struct ibv_qp_cap){ 8, 8, 1, 1, 300 }, IBV_QPT_RC);
}

static int siw_cq_depth(void)
{
	use_siw();
	return made("create_cq", ibv_create_cq(ctx, 5000000, NULL, NULL, 0));
}

static int post_early(void)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad;

	return called("post_send", ibv_post_send(rc_in_init(0), &send, &bad));
}

static int rtr_twice(void)
{
	struct ibv_qp_attr attr = rtr_to_self(1, 2);

	return called("modify_qp", ibv_modify_qp(connected_pair(0), &attr, RC_RTR_MASK));
}

static int rts_stated_state(void)
{
	struct ibv_qp_attr attr = rts();

	attr.cur_qp_state = IBV_QPS_INIT;
	return to_rts(attr, IBV_QP_CUR_STATE);
}

static int cq_shrink(void)
{
	struct ibv_qp *qp = rc_in_init(0);
	struct ibv_recv_wr receive = { 0 }, *bad;

	for (int i = 0; i < 7; i++)
		NEED(!ibv_post_recv(qp, &receive, &bad));
	NEED(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	/* The flushes come from a worker. */
	for (int waited = 0; waited < 100 && ibv_poll_cq(cq, 1, &(struct ibv_wc){ 0 }) < 1;
	     waited++)
		usleep(100000);
	usleep(200000);
	return called("resize_cq", ibv_resize_cq(cq, 2));
}

static int qp_attached(void)
{
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_qp *qp;

	init.qp_type = IBV_QPT_UD;
	NEED((qp = ibv_create_qp(pd, &init)));
	NEED(!ibv_attach_mcast(qp, &(union ibv_gid){ .raw = { 0xff, 0x0e, [15] = 1 } }, 0));
	return called("destroy_qp", ibv_destroy_qp(qp));
}

static int cm_no_scope(void)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6 };

	NEED(!ibv_query_gid(ctx, 1, 0, (union ibv_gid *)&address.sin6_addr));
	return cm_called("rdma_bind_addr", rdma_bind_addr(cm_id(), (struct sockaddr *)&address));
}

static int cm_forked(void)
{
	struct rdma_cm_id *id = cm_id();

	if (fork())
		return wait(NULL) > 0;
	return cm_called("bind_addr", rdma_bind_addr(id, ipv4("192.0.2.1", 900)));
}

static int srq_empty(void)
{
	return made("create_srq", srq_with(0, 1));
}

static const struct named_case cases[] = {
	{ "qp-recv-wr", qp_recv_wr },
	{ "qp-recv-sge", qp_recv_sge },
	{ "qp-raw", qp_raw },
	{ "srq-sge", srq_sge },
	{ "srq-limit", srq_limit },
	{ "rtr-mtu", rtr_mtu },
	{ "rts-timeout", rts_timeout },
	{ "rts-rd-atomic", rts_rd_atomic },
	{ "rtr-extra-bit", rtr_extra_bit },
	{ "init-to-rts", init_to_rts },
	{ "rtr-empty-gid", rtr_empty_gid },
	{ "rtr-state", rtr_state },
	{ "init-port", init_port },
	{ "mcast-rc", mcast_rc },
	{ "cq-busy", cq_busy },
	{ "pd-busy", pd_busy },
	{ "cq-vector", cq_vector },
	{ "mr-remote-only", mr_remote_only },
	{ "mr-iova", mr_iova },
	{ "mr-empty", mr_empty },
	{ "mr-stale-pd", mr_stale_pd },
	{ "mr-on-demand", mr_on_demand },
	{ "mcast-unicast", mcast_unicast },
	{ "cm-wildcard", cm_wildcard },
	{ "cm-listen-shared", cm_listen_shared },
	{ "cm-low-port", cm_low_port },
	{ "cm-bind-twice", cm_bind_twice },
	{ "cm-foreign-address", cm_foreign_address },
	{ "cm-route-early", cm_route_early },
	{ "cm-ack-timeout-udp", cm_ack_timeout_udp },
	{ "cm-no-scope", cm_no_scope },
	{ "cm-forked", cm_forked },
	{ "srq-empty", srq_empty },
	{ "post-early", post_early },
	{ "rtr-twice", rtr_twice },
	{ "rts-stated-state", rts_stated_state },
	{ "cq-shrink", cq_shrink },
	{ "qp-attached", qp_attached },
	{ "siw-ud", siw_ud },
	{ "siw-sge", siw_sge },
	{ "siw-inline", siw_inline },
	{ "siw-cq-depth", siw_cq_depth },
	{ 0 },
};

int main(int argc, char **argv)
{
	return run_named(cases, argc, argv);
}
