/* Mistakes for the stock drivers to refuse, one to a process: card_failures NAME [VALUE]. */
#include "rig.h"

#include <stdbool.h>

#define INIT_MASK (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)

static unsigned long value;

static bool is_roce(void)
{
	struct ibv_port_attr port;

	NEED(!ibv_query_port(ctx, 1, &port));
	return port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

/* A path to the port itself. GID 3 of a RoCE card is its IPv4 GID for RoCE v2. */
static struct ibv_qp_attr rtr(void)
{
	struct ibv_qp_attr attr = rtr_to_self(is_roce() ? 3 : 0, 77);

	attr.ah_attr.is_global = is_roce();
	attr.ah_attr.dlid = !is_roce();
	return attr;
}

static struct ibv_qp *rc_in_rtr(void)
{
	struct ibv_qp *qp = rc_in_init(0);
	struct ibv_qp_attr attr = rtr();

	NEED(!ibv_modify_qp(qp, &attr, RC_RTR_MASK));
	return qp;
}

static struct ibv_qp *new_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_qp *qp;

	init.qp_type = type;
	NEED(qp = ibv_create_qp(pd, &init));
	return qp;
}

static struct ibv_srq *new_srq(unsigned long max_wr, unsigned long max_sge)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { max_wr, max_sge } });
}

static void limit_locked_memory(rlim_t bytes)
{
	NEED(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
	become_nobody();
}

static void *mapped(size_t length, int protection)
{
	void *start = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	NEED(start != MAP_FAILED);
	return start;
}

#define CREATE_QP_WITH(name, field)                                 \
	static int name(void)                                       \
	{                                                           \
		struct ibv_qp_init_attr init = rc_init();           \
                                                                    \
		init.field = value;                                 \
		return made("create_qp", ibv_create_qp(pd, &init)); \
	}

#define MODIFY_QP_WITH(name, make_qp, attributes, mask, field)                \
	static int name(void)                                                 \
	{                                                                     \
		struct ibv_qp *qp = make_qp;                                  \
		struct ibv_qp_attr attr = attributes;                         \
                                                                              \
		attr.field = value;                                           \
		return called("modify_qp", ibv_modify_qp(qp, &attr, (mask))); \
	}

#define TO_INIT ((struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 })

CREATE_QP_WITH(send_wr, cap.max_send_wr)
CREATE_QP_WITH(recv_wr, cap.max_recv_wr)
CREATE_QP_WITH(send_sge, cap.max_send_sge)
CREATE_QP_WITH(recv_sge, cap.max_recv_sge)
CREATE_QP_WITH(inline_data, cap.max_inline_data)
CREATE_QP_WITH(qp_type, qp_type)
MODIFY_QP_WITH(pkey_index, new_qp(IBV_QPT_RC), TO_INIT, INIT_MASK, pkey_index)
MODIFY_QP_WITH(port_num, new_qp(IBV_QPT_RC), TO_INIT, INIT_MASK, port_num)
MODIFY_QP_WITH(dest_rd_atomic, rc_in_init(0), rtr(), RC_RTR_MASK, max_dest_rd_atomic)
MODIFY_QP_WITH(path_mtu, rc_in_init(0), rtr(), RC_RTR_MASK, path_mtu)
MODIFY_QP_WITH(min_rnr_timer, rc_in_init(0), rtr(), RC_RTR_MASK, min_rnr_timer)
MODIFY_QP_WITH(sgid_index, rc_in_init(0), rtr(), RC_RTR_MASK, ah_attr.grh.sgid_index)
MODIFY_QP_WITH(is_global, rc_in_init(0), rtr(), RC_RTR_MASK, ah_attr.is_global)
MODIFY_QP_WITH(rtr_lacks_psn, rc_in_init(0), rtr(), RC_RTR_MASK & ~IBV_QP_RQ_PSN, rq_psn)
MODIFY_QP_WITH(rd_atomic, rc_in_rtr(), rts(), RC_RTS_MASK, max_rd_atomic)
MODIFY_QP_WITH(retry_cnt, rc_in_rtr(), rts(), RC_RTS_MASK, retry_cnt)
MODIFY_QP_WITH(rts_from_init, rc_in_init(0), rts(), RC_RTS_MASK, sq_psn)

static int cqe(void)
{
	return made("create_cq", ibv_create_cq(ctx, (int)value, NULL, NULL, 0));
}

static int comp_vector(void)
{
	return made("create_cq", ibv_create_cq(ctx, 8, NULL, NULL, (int)value));
}

static int resize_cq(void)
{
	return called("resize_cq", ibv_resize_cq(cq, (int)value));
}

static int srq_wr(void)
{
	return made("create_srq", new_srq(value, 1));
}

static int srq_sge(void)
{
	return made("create_srq", new_srq(16, value));
}

static int modify_srq(struct ibv_srq_attr attr, int mask)
{
	struct ibv_srq *srq = new_srq(16, 1);

	NEED(srq);
	return called("modify_srq", ibv_modify_srq(srq, &attr, mask));
}

static int srq_limit(void)
{
	return modify_srq((struct ibv_srq_attr){ .srq_limit = value }, IBV_SRQ_LIMIT);
}

static int srq_resize(void)
{
	return modify_srq((struct ibv_srq_attr){ .max_wr = value }, IBV_SRQ_MAX_WR);
}

static int locked_cq(void)
{
	limit_locked_memory(64 << 10);
	return cqe();
}

static int locked_qp(void)
{
	limit_locked_memory(64 << 10);
	return recv_wr();
}

static int locked_srq(void)
{
	limit_locked_memory(64 << 10);
	return srq_wr();
}

static int mr_access(void)
{
	return made("reg_mr",
		    ibv_reg_mr(pd, mapped(4096, PROT_READ | PROT_WRITE), 4096, (int)value));
}

static int locked_mr(void)
{
	limit_locked_memory(64 << 10);
	return made("reg_mr", ibv_reg_mr(pd, mapped(value, PROT_READ | PROT_WRITE), value,
					 IBV_ACCESS_LOCAL_WRITE));
}

static int mr_protection(void)
{
	return made("reg_mr",
		    ibv_reg_mr(pd, mapped(2 << 20, (int)value), 2 << 20, IBV_ACCESS_LOCAL_WRITE));
}

static int mr_empty(void)
{
	return made("reg_mr", ibv_reg_mr(pd, mapped(4096, PROT_READ | PROT_WRITE), 0, 0));
}

static int mw_type(void)
{
	return made("alloc_mw", ibv_alloc_mw(pd, value));
}

static int mcast_on(void)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

	return called("attach_mcast", ibv_attach_mcast(new_qp(value), &group, 0xc001));
}

static int ah_without_grh(void)
{
	return made("create_ah", ibv_create_ah(pd, &(struct ibv_ah_attr){ .port_num = 1 }));
}

static int busy_cq(void)
{
	new_qp(IBV_QPT_RC);
	return called("destroy_cq", ibv_destroy_cq(cq));
}

#define CASE(name)          \
	{                   \
#name, name \
	}

static const struct named_case cases[] = {
	CASE(send_wr),	      CASE(recv_wr),	   CASE(send_sge),
	CASE(recv_sge),	      CASE(inline_data),   CASE(qp_type),
	CASE(pkey_index),     CASE(port_num),	   CASE(dest_rd_atomic),
	CASE(path_mtu),	      CASE(min_rnr_timer), CASE(sgid_index),
	CASE(is_global),      CASE(rtr_lacks_psn), CASE(rd_atomic),
	CASE(retry_cnt),      CASE(rts_from_init), CASE(cqe),
	CASE(comp_vector),    CASE(resize_cq),	   CASE(srq_wr),
	CASE(srq_sge),	      CASE(srq_limit),	   CASE(srq_resize),
	CASE(locked_cq),      CASE(locked_qp),	   CASE(locked_srq),
	CASE(locked_mr),      CASE(mr_access),	   CASE(mr_protection),
	CASE(mr_empty),	      CASE(mw_type),	   CASE(mcast_on),
	CASE(ah_without_grh), CASE(busy_cq),	   { 0 },
};

int main(int argc, char **argv)
{
	if (argc > 2)
		value = strtoul(argv[2], NULL, 0);
	return run_named(cases, argc, argv);
}
