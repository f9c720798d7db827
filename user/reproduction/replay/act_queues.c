/* Issues the verbs of completion queues, shared receive queues and queue pairs. */
#include "reproduction/replay/action.h"
#include "reproduction/replay/call.h"

static int create_comp_channel(struct call *call)
{
	return call__made(call, ibv_create_comp_channel(call->context));
}

static int create_cq(struct call *call)
{
	struct ibv_cq_init_attr_ex *attr = call__attr(call);
	uint64_t flags = call__number(call, "flags");
	struct ibv_cq *cq;

	if (flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION)
		attr->wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	if (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) {
		attr->comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
		attr->flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	}
	cq = flags ? ibv_cq_ex_to_cq(ibv_create_cq_ex(call->context, attr)) :
		     ibv_create_cq(call->context, attr->cqe, NULL, attr->channel,
				   attr->comp_vector);
	if (cq)
		call__set_reply(call, "cqe", cq->cqe);
	return call__made(call, cq);
}

static int resize_cq(struct call *call)
{
	struct ibv_cq *cq = call__object(call, "cq");
	int err = call__status(ibv_resize_cq(cq, call__number(call, "cqe")));

	call__set_reply(call, "cqe", cq->cqe);
	return err;
}

static int create_srq(struct call *call)
{
	struct ibv_srq_init_attr_ex *attr = call__attr(call);
	uint32_t number = 0;
	struct ibv_srq *srq;

	attr->comp_mask = call->comp_mask;
	srq = ibv_create_srq_ex(call->context, attr);
	if (srq && attr->srq_type == IBV_SRQT_XRC)
		ibv_get_srq_num(srq, &number);
	call->made.properties[PROPERTY_SRQ_NUM] = number;
	return call__made(call, srq);
}

static int made_qp(struct call *call, struct ibv_qp *qp)
{
	if (qp) {
		call->made.properties[PROPERTY_QP_NUM] = qp->qp_num;
		call__set_reply(call, "qp_num", qp->qp_num);
	}
	return call__made(call, qp);
}

static int create_qp(struct call *call)
{
	struct ibv_qp_init_attr_ex *attr = call__attr(call);

	attr->comp_mask = call->comp_mask;
	return made_qp(call, ibv_create_qp_ex(call->context, attr));
}

static int open_qp(struct call *call)
{
	struct ibv_qp_open_attr *attr = call__attr(call);

	attr->comp_mask = call->comp_mask;
	return made_qp(call, ibv_open_qp(call->context, attr));
}

static int modify_qp(struct call *call)
{
	struct binding *qp = call__binding(call, "qp");
	struct binding after = *qp;
	struct ibv_qp_attr *attr = call__attr(call);
	int mask = call__number(call, "attr_mask");
	int err;

	if (mask & IBV_QP_AV) {
		after.paths[0] = attr->ah_attr;
		after.has_path[0] = true;
	}
	if (mask & IBV_QP_ALT_PATH) {
		after.paths[1] = attr->alt_ah_attr;
		after.has_path[1] = true;
	}
	/* Work that is already posted would follow the new path. */
	err = call__let_peers_in(call) ?: qp->has_sent ? call__check_paths(call, &after) : 0;
	if (err)
		return err;
	err = call__status(ibv_modify_qp(qp->object, attr, mask));
	if (!err)
		*qp = after;
	return err;
}

static int query_qp(struct call *call)
{
	struct ibv_qp_init_attr init = { 0 };
	int err = call__status(ibv_query_qp(call__object(call, "qp"), call__attr(call),
					    call__number(call, "attr_mask"), &init));

	call__set_reply(call, "sq_sig_all", init.sq_sig_all);
	return err;
}

static const union ibv_gid *group_gid(const struct call *call)
{
	return (const union ibv_gid *)call__value(call, "gid")->bytes;
}

PLAIN_ACTION(modify_cq, ibv_modify_cq(call__object(call, "cq"), call__attr(call)))
PLAIN_ACTION(req_notify_cq,
	     ibv_req_notify_cq(call__object(call, "cq"), call__number(call, "solicited_only")))
PLAIN_ACTION(modify_srq, ibv_modify_srq(call__object(call, "srq"), call__attr(call),
					call__number(call, "srq_attr_mask")))
PLAIN_ACTION(query_srq, ibv_query_srq(call__object(call, "srq"), call__attr(call)))
PLAIN_ACTION(attach_mcast,
	     ibv_attach_mcast(call__object(call, "qp"), group_gid(call), call__number(call, "lid")))
PLAIN_ACTION(detach_mcast,
	     ibv_detach_mcast(call__object(call, "qp"), group_gid(call), call__number(call, "lid")))
PLAIN_ACTION(destroy_comp_channel, ibv_destroy_comp_channel(call__object(call, "channel")))
PLAIN_ACTION(destroy_cq, ibv_destroy_cq(call__object(call, "cq")))
PLAIN_ACTION(destroy_srq, ibv_destroy_srq(call__object(call, "srq")))
PLAIN_ACTION(destroy_qp, ibv_destroy_qp(call__object(call, "qp")))

static const struct implied_bit srq_bits[] = {
	{ "pd", CONSTANT(IBV_SRQ_INIT_ATTR_PD) },
	{ "srq_type", CONSTANT(IBV_SRQ_INIT_ATTR_TYPE) },
	{ "xrcd", CONSTANT(IBV_SRQ_INIT_ATTR_XRCD) },
	{ "cq", CONSTANT(IBV_SRQ_INIT_ATTR_CQ) },
	{ "tm_cap.max_num_tags", CONSTANT(IBV_SRQ_INIT_ATTR_TM) },
	{ 0 },
};

static const struct implied_bit qp_bits[] = {
	{ "pd", CONSTANT(IBV_QP_INIT_ATTR_PD) },
	{ "xrcd", CONSTANT(IBV_QP_INIT_ATTR_XRCD) },
	{ "create_flags", CONSTANT(IBV_QP_INIT_ATTR_CREATE_FLAGS) },
	{ "send_ops_flags", CONSTANT(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) },
	{ 0 },
};

static const struct implied_bit open_qp_bits[] = {
	{ NULL, CONSTANT(IBV_QP_OPEN_ATTR_NUM) },
	{ NULL, CONSTANT(IBV_QP_OPEN_ATTR_XRCD) },
	{ NULL, CONSTANT(IBV_QP_OPEN_ATTR_TYPE) },
	{ 0 },
};

const struct action queue_actions[] = {
	{ ACTION(create_comp_channel), .c = "ibv_create_comp_channel($ctx)" },
	{ ACTION(destroy_comp_channel), .c = "ibv_destroy_comp_channel($channel)" },
	{ ACTION(create_cq), .c = "ibv_create_cq($ctx, $cqe, NULL, $channel, $comp_vector)",
	  .variant = { "flags", "create_flagged_cq($ctx, &$attr, $flags)" } },
	{ ACTION(resize_cq), .c = "ibv_resize_cq($cq, $cqe)" },
	{ ACTION(modify_cq), .c = "ibv_modify_cq($cq, &$attr)" },
	{ ACTION(req_notify_cq), .c = "ibv_req_notify_cq($cq, $solicited_only)" },
	{ ACTION(destroy_cq), .c = "ibv_destroy_cq($cq)" },
	{ ACTION(create_srq), .c = "ibv_create_srq_ex($ctx, &$attr)", .comp_mask = srq_bits },
	{ ACTION(modify_srq), .c = "ibv_modify_srq($srq, &$attr, $srq_attr_mask)" },
	{ ACTION(query_srq), .c = "ibv_query_srq($srq, &$attr)" },
	{ ACTION(destroy_srq), .c = "ibv_destroy_srq($srq)" },
	{ ACTION(create_qp), .c = "ibv_create_qp_ex($ctx, &$attr)", .comp_mask = qp_bits },
	{ ACTION(open_qp), .c = "ibv_open_qp($ctx, &$attr)", .comp_mask = open_qp_bits },
	{ ACTION(modify_qp), .c = "ibv_modify_qp($qp, &$attr, $attr_mask)" },
	{ ACTION(query_qp),
	  .c = "ibv_query_qp($qp, &$attr, $attr_mask, &(struct ibv_qp_init_attr){ 0 })" },
	{ ACTION(destroy_qp), .c = "ibv_destroy_qp($qp)" },
	{ ACTION(attach_mcast), .c = "ibv_attach_mcast($qp, (union ibv_gid[]){ $gid }, $lid)" },
	{ ACTION(detach_mcast), .c = "ibv_detach_mcast($qp, (union ibv_gid[]){ $gid }, $lid)" },
	{ 0 },
};
