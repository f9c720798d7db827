/* Writes the traffic that a refused call implies, since work that succeeds is not recorded. */
#include <errno.h>

#include "reproduction/extract/scenario_builder.h"
#include "util/error.h"
#include "verbs/abi.h"

#define MOST_INFERRED_COMPLETIONS 1024
#define TO_INIT (IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define TO_RTR (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)

const char *scenario_builder__add_local_ah(struct scenario_builder *builder, const char *pd)
{
	return ADD_STEP(builder, "create_ah",
			{ { "pd", .name = pd },
			  { "is_global", 1 },
			  { "port_num", 1 },
			  { "grh.dgid", .kind = OPERAND_GID },
			  { "grh.sgid_index", .kind = OPERAND_GID },
			  { "grh.hop_limit", 1 },
			  { "dlid", .kind = OPERAND_LOCAL } },
			"local_ah", ++builder->inferred_count)
		->name;
}

int scenario_builder__add_doorbell(struct scenario_builder *builder, const struct event *call)
{
	const struct step *qp = scenario_builder__maker(builder, call->object);
	const char *pd = qp ? step__reference(qp, "pd") : NULL;
	const char *ah = NULL;
	struct step *post;

	if (!pd || step__number(qp, "qp_type") == IBV_QPT_RAW_PACKET)
		return fail(-EOPNOTSUPP, "its work request was not recorded");
	if (step__number(qp, "qp_type") == IBV_QPT_UD)
		ah = scenario_builder__add_local_ah(builder, pd);
	post = ADD_STEP(builder, "post_send",
			{ { "qp", .name = qp->name }, { "opcode", IBV_WR_SEND } });
	if (ah)
		step__set_reference(post, "wr.ud.ah", ah, 0);
	post->comment = g_strdup(
		"The kernel refused the doorbell. The work request is not recorded, so this one is empty.");
	post->err = call->call.err;
	return 0;
}

void scenario_builder__fill_cq(struct scenario_builder *builder, const struct event *resize)
{
	const struct object *cq = resize->object;
	uint64_t asked = event__arg_number(resize, "cqe", 0);
	uint64_t size = 0;
	const char *pd, *qp;

	for_each_pointer(const struct event, earlier, resize->history)
		size = event__reply_number(earlier, "cqe", size);
	if (resize->call.err != EINVAL || event__is_injected(resize) || !asked ||
	    asked > MOST_INFERRED_COMPLETIONS || asked + 2 > size ||
	    !scenario_builder__maker(builder, cq))
		return;
	pd = ADD_STEP(
		     builder, "alloc_pd", .prefix = "filler_pd", ++builder->inferred_count,
		     "Inferred: a CQ refuses to shrink below the completions that it holds, which are not\n"
		     "recorded. Flushed receives stand in for them.")
		     ->name;
	qp = ADD_STEP(builder, "create_qp",
		      { { "pd", .name = pd },
			{ "send_cq", .name = cq->name },
			{ "recv_cq", .name = cq->name },
			{ "qp_type", IBV_QPT_RC },
			{ "cap.max_send_wr", 1 },
			{ "cap.max_recv_wr", asked + 2 },
			{ "cap.max_send_sge", 1 },
			{ "cap.max_recv_sge", 1 } },
		      "filler", builder->inferred_count)
		     ->name;
	ADD_STEP(builder, "modify_qp",
		 { { "qp", .name = qp },
		   { "attr_mask", TO_INIT },
		   { "qp_state", IBV_QPS_INIT },
		   { "port_num", 1 } });
	for (unsigned i = 0; i < asked + 2; i++)
		ADD_STEP(builder, "post_recv", { { "qp", .name = qp } });
	ADD_STEP(builder, "modify_qp",
		 { { "qp", .name = qp },
		   { "attr_mask", IBV_QP_STATE },
		   { "qp_state", IBV_QPS_ERR } });
	ADD_STEP(builder, "poll_cq",
		 { { "cq", .name = cq->name },
		   { "qp", .name = qp },
		   { "status", IBV_WC_WR_FLUSH_ERR } });
	builder->filler = qp;
}

/*
 * A UC QP that is connected to itself and ready to send. It is older than @window, since a process
 * that exits loses its objects from the newest on, and a window of type 2 holds on to its QP.
 */
static const struct step *add_binder(struct scenario_builder *builder, const struct step *window)
{
	const char *cq =
		ADD_STEP(
			builder, "create_cq", { { "cqe", 1 } }, "binder_cq",
			++builder->inferred_count,
			"Inferred: a region stays while a window is bound to it. Binds are not recorded, so this\n"
			"CQ and QP serve to make one.",
			window)
			->name;
	const struct step *qp = ADD_STEP(builder, "create_qp",
					 { { "pd", .name = step__reference(window, "pd") },
					   { "send_cq", .name = cq },
					   { "recv_cq", .name = cq },
					   { "qp_type", IBV_QPT_UC },
					   { "cap.max_send_wr", 1 },
					   { "cap.max_send_sge", 1 },
					   { "sq_sig_all", 1 } },
					 "binder", builder->inferred_count, .before = window);

	ADD_STEP(builder, "modify_qp",
		 { { "qp", .name = qp->name },
		   { "attr_mask", TO_INIT },
		   { "qp_state", IBV_QPS_INIT },
		   { "port_num", 1 } });
	ADD_STEP(builder, "modify_qp",
		 { { "qp", .name = qp->name },
		   { "attr_mask", TO_RTR },
		   { "qp_state", IBV_QPS_RTR },
		   { "path_mtu", IBV_MTU_256 },
		   { "dest_qp_num", .name = qp->name },
		   { "ah_attr.is_global", 1 },
		   { "ah_attr.port_num", 1 },
		   { "ah_attr.grh.dgid", .kind = OPERAND_GID },
		   { "ah_attr.grh.sgid_index", .kind = OPERAND_GID },
		   { "ah_attr.grh.hop_limit", 1 },
		   { "ah_attr.dlid", .kind = OPERAND_LOCAL } });
	ADD_STEP(builder, "modify_qp",
		 { { "qp", .name = qp->name },
		   { "attr_mask", IBV_QP_STATE | IBV_QP_SQ_PSN },
		   { "qp_state", IBV_QPS_RTS } });
	return qp;
}

/* The newest window that lives in @pd, or NULL. */
static const struct step *find_window(struct scenario_builder *builder, const char *pd)
{
	for (guint i = builder->scenario->steps->len; pd && i--;) {
		const struct step *step = scenario__step(builder->scenario, i);

		if (step__is(step, "alloc_mw") && *step->name &&
		    !g_strcmp0(step__reference(step, "pd"), pd) &&
		    !scenario_builder__object(builder, step->name)->destroyed)
			return step;
	}
	return NULL;
}

void scenario_builder__bind_window(struct scenario_builder *builder, const struct event *dereg)
{
	const struct step *mr = scenario_builder__maker(builder, dereg->object), *window, *qp;
	const struct built_object *region = mr ? scenario_builder__object(builder, mr->name) : NULL;

	if ((dereg->call.err != EINVAL && dereg->call.err != EBUSY) || event__is_injected(dereg) ||
	    !mr || !region->memory || !(step__number(mr, "access") & IBV_ACCESS_MW_BIND))
		return;
	window = find_window(builder, step__reference(mr, "pd"));
	if (!window || scenario_builder__object(builder, window->name)->bound)
		return;
	scenario_builder__object(builder, window->name)->bound = true;
	qp = add_binder(builder, window);
	if (step__number(window, "type") == IBV_MW_TYPE_1)
		ADD_STEP(builder, "bind_mw",
			 { { "qp", .name = qp->name },
			   { "mw", .name = window->name },
			   { "bind_info.mr", .name = mr->name },
			   { "bind_info.addr", region->offset, region->memory },
			   { "bind_info.length", 1 } });
	else
		ADD_STEP(builder, "post_send",
			 { { "qp", .name = qp->name },
			   { "opcode", IBV_WR_BIND_MW },
			   { "bind_mw.mw", .name = window->name },
			   { "bind_mw.rkey", 1, window->name },
			   { "bind_mw.bind_info.mr", .name = mr->name },
			   { "bind_mw.bind_info.addr", region->offset, region->memory },
			   { "bind_mw.bind_info.length", 1 } });
	ADD_STEP(
		builder, "poll_cq",
		{ { "cq", .name = step__reference(qp, "send_cq") }, { "status", IBV_WC_SUCCESS } });
}
