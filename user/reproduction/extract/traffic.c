/* Writes the traffic that a failure implies: work is not recorded unless it ends in an error. */
#include <errno.h>

#include "reproduction/extract/scenario_builder.h"
#include "util/error.h"
#include "verbs/abi.h"

#define MOST_INFERRED_COMPLETIONS 1024
#define TO_INIT (IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT)

/* A key that names no region is the mistake, and stays a number. */
static void set_buffer(const struct scenario_builder *builder, struct step *post,
		       const char *address_field, const char *key_field,
		       const struct keyed_range *range)
{
	bool remote = g_str_has_suffix(key_field, "rkey");
	const struct built_object *region =
		g_hash_table_lookup(builder->regions[remote], GUINT_TO_POINTER(range->key));

	step__set_number(post, address_field, range->addr);
	step__set_number(post, key_field, range->key);
	if (!region || !region->maker || !region->memory || region->keys[remote] != range->key)
		return;
	step__set_reference(post, key_field, region->maker->name, 0);
	if (region->iova == region->address)
		step__set_reference(post, address_field, region->memory,
				    range->addr - region->address + region->offset);
}

static void set_local_buffer(struct scenario_builder *builder, struct step *post,
			     const struct work_request *request)
{
	const struct keyed_range *first = request->buffers;
	uint32_t length = request->buffer_count ? first->length : (uint64_t)MAX(request->length, 0);

	if (request->buffer_count > 1)
		post->comment = g_strdup_printf("Only the first of its %u buffers is kept.",
						request->buffer_count);
	if (!request->buffer_count && !length)
		return;
	step__set_number(post, "sg_list.length", length);
	if (request->send_flags & IBV_SEND_INLINE)
		step__set_reference(post, "sg_list.addr",
				    scenario_builder__add_memory(builder, length)->name, 0);
	else
		set_buffer(builder, post, "sg_list.addr", "sg_list.lkey", first);
}

static void set_remote_buffer(const struct scenario_builder *builder, struct step *post,
			      const struct work_request *request)
{
	uint32_t right = work_request__remote_right(request);

	if (right == IBV_ACCESS_REMOTE_ATOMIC)
		set_buffer(builder, post, "wr.atomic.remote_addr", "wr.atomic.rkey",
			   &request->remote);
	else if (right || request->opcode == IBV_WR_ATOMIC_WRITE)
		set_buffer(builder, post, "wr.rdma.remote_addr", "wr.rdma.rkey", &request->remote);
}

static struct step *copy_for_peer(const struct step *model, const char *peer)
{
	struct step *copy = step__copy(model);

	g_clear_pointer(&copy->comment, g_free);
	if (!*copy->name) {
		step__set_reference(copy, "qp", peer, 0);
		return copy;
	}
	g_strlcpy(copy->name, peer, sizeof(copy->name));
	copy->comment = g_strdup("A stand-in for the peer, which is not in the recording.");
	return copy;
}

/* A mirror image of @qp. It stays in RESET, and so silent, where nobody answered. */
static void add_peer(struct scenario_builder *builder, const struct built_object *qp, bool silent)
{
	g_autofree char *peer = g_strdup_printf("%.20s_peer", qp->maker->name);
	struct step *step;

	if (!qp->init || !qp->ready || scenario_builder__object(builder, peer)->maker)
		return;
	scenario_builder__add(builder, copy_for_peer(qp->maker, peer), qp->connect);
	step__set_reference(qp->connect, "dest_qp_num", peer, 0);
	if (silent)
		return;
	step = scenario_builder__add(builder, copy_for_peer(qp->init, peer), qp->connect);
	step__set_number(step, "qp_access_flags",
			 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
				 IBV_ACCESS_REMOTE_ATOMIC);
	step = scenario_builder__add(builder, copy_for_peer(qp->connect, peer), qp->connect);
	step__set_reference(step, "dest_qp_num", qp->maker->name, 0);
	step__set_number(step, "rq_psn", step__number(qp->ready, "sq_psn"));
}

/* The QP that @qp sends to, or NULL if its number is to stay as it was recorded. */
static const char *find_peer(struct scenario_builder *builder, const char *name, int status)
{
	const struct built_object *qp = scenario_builder__object(builder, name);
	bool silent = status == IBV_WC_RETRY_EXC_ERR;

	if (!qp->connect)
		return NULL;
	/* Only a path to another host has a comment. On this one, the number may be the mistake. */
	if (!step__reference(qp->connect, "dest_qp_num") && !builder->real_peer &&
	    (!silent || qp->connect->comment))
		add_peer(builder, qp, silent);
	return step__reference(qp->connect, "dest_qp_num");
}

/* Receives are never recorded, but these statuses of a send say what the peer had posted. */
static void infer_receive(struct scenario_builder *builder, const char *peer,
			  const struct step *post, int status)
{
	const struct step *maker = peer ? scenario_builder__object(builder, peer)->maker : NULL;
	uint64_t opcode = step__number(post, "opcode");
	bool short_buffer = status == IBV_WC_REM_INV_REQ_ERR;
	const char *srq = maker ? step__reference(maker, "srq") : NULL;

	if (!maker || (opcode != IBV_WR_SEND && opcode != IBV_WR_SEND_WITH_IMM) ||
	    (!short_buffer && status != IBV_WC_REM_OP_ERR))
		return;
	ADD_STEP(builder, srq ? "post_srq_recv" : "post_recv",
		 { { srq ? "srq" : "qp", .name = srq ?: peer },
		   { "sg_list.length", short_buffer ? 0 : step__number(post, "sg_list.length") } })
		->comment =
		g_strdup_printf("Receives are not recorded. The status implies one with %s.",
				short_buffer ? "too little room" : "a wrong key");
}

static int check_completion(const struct notification *completion, const struct step *qp)
{
	if (!qp || !step__is(qp, "create_qp") || !step__reference(qp, "send_cq"))
		return fail(-EOPNOTSUPP, "the creation of its QP is not in the recording");
	if (completion && completion->receive)
		return fail(
			-EOPNOTSUPP,
			"it ends a receive, and the send that drew it is not part of it (name the sender's completion with --call)");
	if (!completion || completion->status == UNSET || completion->request.opcode == UNSET)
		return fail(-EOPNOTSUPP, "its work request was not recorded");
	if (step__number(qp, "qp_type") != IBV_QPT_RC && step__number(qp, "qp_type") != IBV_QPT_UC)
		return fail(-EOPNOTSUPP, "the destination of its work request was not recorded");
	if (completion->request.opcode > IBV_WR_ATOMIC_FETCH_AND_ADD &&
	    completion->request.opcode != IBV_WR_ATOMIC_WRITE)
		return fail(-EOPNOTSUPP, "the operands of its work request were not recorded");
	return 0;
}

static struct step *maker_of(struct scenario_builder *builder, const struct object *object)
{
	return object ? scenario_builder__object(builder, object->name)->maker : NULL;
}

int scenario_builder__add_completion(struct scenario_builder *builder, const struct event *event)
{
	const struct notification *completion = event__notification(event);
	const struct step *qp = maker_of(builder, event->object);
	int err = check_completion(completion, qp);
	struct step *post, *poll;

	if (err)
		return err;
	post = step__new(verb__named("post_send"));
	step__set_reference(post, "qp", qp->name, 0);
	step__set_number(post, "opcode", completion->request.opcode);
	if (completion->request.send_flags)
		step__set_number(post, "send_flags", completion->request.send_flags);
	set_local_buffer(builder, post, &completion->request);
	set_remote_buffer(builder, post, &completion->request);
	infer_receive(builder, find_peer(builder, qp->name, completion->status), post,
		      completion->status);
	scenario_builder__add(builder, post, NULL);
	poll = ADD_STEP(builder, "poll_cq", { { "status", completion->status } });
	step__set_reference(poll, "cq", step__reference(qp, "send_cq"), 0);
	step__set_reference(poll, "qp", qp->name, 0);
	return 0;
}

int scenario_builder__add_doorbell(struct scenario_builder *builder, const struct event *call)
{
	const struct step *qp = maker_of(builder, call->object);
	const char *pd = qp ? step__reference(qp, "pd") : NULL;
	struct step *ah = NULL, *post;

	if (!pd || step__number(qp, "qp_type") == IBV_QPT_RAW_PACKET)
		return fail(-EOPNOTSUPP, "its work request was not recorded");
	if (step__number(qp, "qp_type") == IBV_QPT_UD)
		ah = ADD_STEP(builder, "create_ah",
			      { { "pd", .name = pd },
				{ "is_global", 1 },
				{ "port_num", 1 },
				{ "grh.dgid", .kind = OPERAND_GID },
				{ "grh.sgid_index", .kind = OPERAND_GID },
				{ "grh.hop_limit", 1 },
				{ "dlid", .kind = OPERAND_LOCAL } },
			      "local_ah", ++builder->inferred_count);
	post = ADD_STEP(builder, "post_send",
			{ { "qp", .name = qp->name }, { "opcode", IBV_WR_SEND } });
	if (ah)
		step__set_reference(post, "wr.ud.ah", ah->name, 0);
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
	    asked > MOST_INFERRED_COMPLETIONS || asked + 2 > size || !maker_of(builder, cq))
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
