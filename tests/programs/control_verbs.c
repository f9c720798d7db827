/*
 * Makes each common control verb once on a device, for sweeps inside the kernel. It goes on after a
 * failure wherever it can, since a faulty error path often shows only in a later call.
 *
 * usage: control_verbs [pd | qp | all] [DEVICE]
 */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <string.h>

#define PORT 1

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_ah_attr self = { .is_global = 1, .grh.hop_limit = 1, .port_num = PORT };

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	for (struct ibv_device **device = devices; device && *device; device++)
		if (!name || !strcmp(name, ibv_get_device_name(*device)))
			return ibv_open_device(*device);
	return NULL;
}

/* On RoCE, the last GID with an IPv4 address is of version 2. */
static void find_own_address(void)
{
	struct ibv_port_attr port = { 0 };
	union ibv_gid gid;

	ibv_query_port(context, PORT, &port);
	self.dlid = port.lid;
	for (int index = 0; index < 4 && !ibv_query_gid(context, PORT, index, &gid); index++) {
		if (!index || (gid.raw[10] == 0xff && gid.raw[11] == 0xff)) {
			self.grh.dgid = gid;
			self.grh.sgid_index = index;
		}
	}
}

static void use_memory(void)
{
	static char buffer[4 * 4096];
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer) / 2, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);

	if (mw)
		ibv_dealloc_mw(mw);
	if (!mr)
		return;
	ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, buffer, sizeof(buffer), 0);
	ibv_dereg_mr(mr);
}

static struct ibv_qp *create_qp(enum ibv_qp_type type, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .srq = srq, .cap = { 8, 8, 1, 1 }, .qp_type = type
	};

	return ibv_create_qp(pd, &init);
}

static void connect_to_itself(struct ibv_qp *qp)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = { .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp->qp_num,
				    .ah_attr = self,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .port_num = PORT,
				    .timeout = 14 };
	struct ibv_qp_init_attr init;

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]))
			break;
	ibv_query_qp(qp, &attr, IBV_QP_STATE, &init);
}

static void use_datagrams(void)
{
	static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 0x42 } };
	struct ibv_qp *qp = create_qp(IBV_QPT_UD, NULL);
	struct ibv_ah *ah = qp ? ibv_create_ah(pd, &self) : NULL;

	if (!qp)
		return;
	if (!ibv_attach_mcast(qp, &group, 0xc001))
		ibv_detach_mcast(qp, &group, 0xc001);
	if (ah)
		ibv_destroy_ah(ah);
	ibv_destroy_qp(qp);
}

static void use_shared_queue(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 8, .max_sge = 1 } };
	struct ibv_srq_attr attr = { .max_wr = 64, .srq_limit = 2 };
	struct ibv_srq *srq = ibv_create_srq(pd, &init);

	if (!srq)
		return;
	ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT);
	ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR);
	ibv_query_srq(srq, &attr);
	ibv_destroy_srq(srq);
}

static void use_domain(void)
{
	struct ibv_xrcd_init_attr init = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };
	struct ibv_xrcd *xrcd = ibv_open_xrcd(context, &init);

	if (xrcd)
		ibv_close_xrcd(xrcd);
}

static void use_queues(bool all)
{
	struct ibv_qp *qp;

	cq = ibv_create_cq(context, 16, NULL, NULL, 0);
	if (!cq)
		return;
	qp = create_qp(IBV_QPT_RC, NULL);
	if (all) {
		find_own_address();
		if (qp)
			connect_to_itself(qp);
		ibv_resize_cq(cq, 256);
		use_memory();
		use_datagrams();
		use_shared_queue();
		use_domain();
	}
	if (qp)
		ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
}

int main(int argc, char **argv)
{
	const char *extent = argc > 1 ? argv[1] : "all";

	context = open_device(argc > 2 ? argv[2] : NULL);
	pd = context ? ibv_alloc_pd(context) : NULL;
	if (!pd)
		return 1;
	if (strcmp(extent, "pd") != 0)
		use_queues(!strcmp(extent, "all"));
	ibv_dealloc_pd(pd);
	return ibv_close_device(context) != 0;
}
