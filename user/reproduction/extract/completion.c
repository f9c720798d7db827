/*
 * Writes the steps for an error completion: its own request, and whatever else that needs to
 * succeed on a kernel where nothing is wrong with it.
 */
#include <errno.h>

#include "reproduction/extract/scenario_builder.h"
#include "util/error.h"
#include "verbs/abi.h"

#define PAGE 4096
#define ATOMIC_BYTES 8
#define UD_HEADER_BYTES 40
/* The MTU of RoCE on plain Ethernet. A longer datagram is dropped in silence. */
#define LONGEST_DATAGRAM 1024
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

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

/* Gives @post a sound buffer in a new region of @qp's PD, at @range's offset in a page. */
static void set_stand_in_buffer(struct scenario_builder *builder, struct step *post,
				const char *address_field, const char *key_field,
				const struct step *qp, struct keyed_range range, uint32_t right)
{
	uint64_t offset = range.addr % PAGE, size = offset + MAX(range.length, ATOMIC_BYTES);
	struct step *memory = scenario_builder__add_memory(builder, size);
	const struct step *region = ADD_STEP(builder, "reg_mr",
					     { { "pd", .name = step__reference(qp, "pd") },
					       { "addr", .name = memory->name },
					       { "length", size },
					       { "access", IBV_ACCESS_LOCAL_WRITE | right } },
					     "peer_mr", ++builder->inferred_count);

	memory->comment =
		g_strdup("A stand-in for the peer's buffer, which is not in the recording.");
	step__set_reference(post, address_field, memory->name, offset);
	step__set_reference(post, key_field, region->name, 0);
}

/* Unless the peer refused the key, a region that the recording lacks is taken to be sound. */
static void set_remote_buffer(struct scenario_builder *builder, struct step *post,
			      const struct notification *completion,
			      const struct built_object *peer)
{
	const struct work_request *request = &completion->request;
	uint32_t right = work_request__remote_right(request);
	bool atomic = right == IBV_ACCESS_REMOTE_ATOMIC;
	const char *address = atomic ? "wr.atomic.remote_addr" : "wr.rdma.remote_addr";
	const char *key = atomic ? "wr.atomic.rkey" : "wr.rdma.rkey";

	if (!right)
		return;
	set_buffer(builder, post, address, key, &request->remote);
	if (peer && completion->status != IBV_WC_REM_ACCESS_ERR &&
	    (peer->stand_in || !step__reference(post, key)))
		set_stand_in_buffer(builder, post, address, key, peer->maker,
				    (struct keyed_range){ request->remote.addr,
							  step__number(post, "sg_list.length") },
				    right);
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

static void raise_to_one(struct step *step, const char *field)
{
	step__set_number(step, field, MAX(step__number(step, field), 1));
}

/* Adds the creation of a QP like @qp, which can send and receive. NULL if it has been done. */
static struct built_object *add_twin(struct scenario_builder *builder,
				     const struct built_object *qp)
{
	g_autofree char *name = g_strdup_printf("%.20s_peer", qp->maker->name);
	struct built_object *twin = scenario_builder__object(builder, name);

	if (twin->maker)
		return NULL;
	scenario_builder__add(builder, copy_for_peer(qp->maker, name), qp->connect);
	twin->stand_in = true;
	raise_to_one(twin->maker, "cap.max_send_wr");
	raise_to_one(twin->maker, "cap.max_send_sge");
	raise_to_one(twin->maker, "cap.max_recv_wr");
	raise_to_one(twin->maker, "cap.max_recv_sge");
	return twin;
}

/* A mirror image of @qp. It stays in RESET, and so silent, where nobody answered. */
static void add_peer(struct scenario_builder *builder, const struct built_object *qp, bool silent)
{
	struct built_object *peer = qp->init && qp->ready ? add_twin(builder, qp) : NULL;
	const char *name = peer ? peer->maker->name : NULL;
	struct step *step;

	if (!peer)
		return;
	step__set_reference(qp->connect, "dest_qp_num", name, 0);
	if (silent)
		return;
	step = scenario_builder__add(builder, copy_for_peer(qp->init, name), qp->connect);
	step__set_number(step, "qp_access_flags", REMOTE_RIGHTS);
	step = scenario_builder__add(builder, copy_for_peer(qp->connect, name), qp->connect);
	step__set_reference(step, "dest_qp_num", qp->maker->name, 0);
	step__set_number(step, "rq_psn", step__number(qp->ready, "sq_psn"));
	if (step__number(step, "attr_mask") & IBV_QP_MAX_DEST_RD_ATOMIC)
		raise_to_one(step, "max_dest_rd_atomic");
	peer->state = IBV_QPS_RTR;
}

/* The QP that @qp sends to, or NULL if its number is to stay as it was recorded. */
static struct built_object *find_peer(struct scenario_builder *builder,
				      const struct built_object *qp, int status)
{
	bool silent = status == IBV_WC_RETRY_EXC_ERR;
	struct built_object *peer = qp->partner;

	if (qp->connect) {
		/* Only a path to another host has a comment. On this one, the number may be the
		 * mistake. */
		if (!step__reference(qp->connect, "dest_qp_num") && !builder->real_peer &&
		    (!silent || qp->connect->comment))
			add_peer(builder, qp, silent);
		peer = scenario_builder__object(builder,
						step__reference(qp->connect, "dest_qp_num") ?: "");
	}
	return peer && peer->maker && !peer->destroyed && step__reference(peer->maker, "pd") ?
		       peer :
		       NULL;
}

/* A receive for @qp, which is yet to be added. */
static struct step *new_receive(const struct step *qp)
{
	const char *srq = step__reference(qp, "srq");
	struct step *receive = step__new(verb__named(srq ? "post_srq_recv" : "post_recv"));

	step__set_reference(receive, srq ? "srq" : "qp", srq ?: qp->name, 0);
	return receive;
}

/* The peer's receives are not recorded, but the status of a send says what it had posted. */
static void infer_receive(struct scenario_builder *builder, const struct built_object *peer,
			  const struct step *post, int status)
{
	uint64_t opcode = step__number(post, "opcode"),
		 length = step__number(post, "sg_list.length");
	bool sends = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	const char *fault = !sends			     ? NULL :
			    status == IBV_WC_REM_INV_REQ_ERR ? "too little room" :
			    status == IBV_WC_REM_OP_ERR	     ? "a wrong key" :
							       NULL;
	struct step *receive;

	if (!peer || (!sends && opcode != IBV_WR_RDMA_WRITE_WITH_IMM) ||
	    status == IBV_WC_RNR_RETRY_EXC_ERR ||
	    (!fault && (peer->state == IBV_QPS_RESET || peer->state == IBV_QPS_ERR)) ||
	    !(step__reference(peer->maker, "srq") || step__number(peer->maker, "cap.max_recv_wr")))
		return;
	receive = new_receive(peer->maker);
	if (sends && (length || fault))
		step__set_number(receive, "sg_list.length",
				 status == IBV_WC_REM_INV_REQ_ERR ? 0 : length);
	if (fault)
		receive->comment = g_strdup_printf(
			"Receives are not recorded. The status implies one with %s.", fault);
	else if (sends && length)
		set_stand_in_buffer(builder, receive, "sg_list.addr", "sg_list.lkey", peer->maker,
				    (struct keyed_range){ .length = length }, 0);
	scenario_builder__add(builder, receive, NULL);
}

/* Addresses the datagram @post to @qp, on this host. */
static void address_to(struct scenario_builder *builder, struct step *post,
		       const struct built_object *qp)
{
	step__set_reference(
		post, "wr.ud.ah",
		scenario_builder__add_local_ah(builder, step__reference(qp->maker, "pd")), 0);
	step__set_reference(post, "wr.ud.remote_qpn", qp->maker->name, 0);
	step__set_number(post, "wr.ud.remote_qkey", step__number(qp->init, "qkey"));
}

static bool is_datagram(const struct built_object *qp)
{
	return step__number(qp->maker, "qp_type") == IBV_QPT_UD;
}

static int add_send(struct scenario_builder *builder, const struct built_object *qp,
		    const struct notification *completion)
{
	const struct work_request *request = &completion->request;
	const struct built_object *peer;
	uint32_t flags = request->send_flags;
	struct step *post;

	if (request->opcode > IBV_WR_ATOMIC_FETCH_AND_ADD && request->opcode != IBV_WR_ATOMIC_WRITE)
		return fail(-EOPNOTSUPP, "the operands of its work request were not recorded");
	if (is_datagram(qp) && work_request__remote_right(request))
		return fail(-EOPNOTSUPP, "the destination of its work request was not recorded");
	peer = find_peer(builder, qp, completion->status);
	post = step__new(verb__named("post_send"));
	step__set_reference(post, "qp", qp->maker->name, 0);
	step__set_number(post, "opcode", request->opcode);
	/* An error always completes, but success only if it is asked to. */
	if (!step__number(qp->maker, "sq_sig_all"))
		flags |= IBV_SEND_SIGNALED;
	if (flags)
		step__set_number(post, "send_flags", flags);
	if (request->opcode == IBV_WR_ATOMIC_WRITE) {
		step__set_number(qp->maker, "send_ops_flags", IBV_QP_EX_WITH_ATOMIC_WRITE);
		step__set_number(post, "atomic_wr", 1);
	} else {
		set_local_buffer(builder, post, request);
	}
	set_remote_buffer(builder, post, completion, peer);
	infer_receive(builder, peer, post, completion->status);
	if (is_datagram(qp)) {
		address_to(builder, post, qp);
		post->comment =
			post->comment ?:
					g_strdup(
						"Its destination is not recorded, so it goes to its own QP.");
	}
	scenario_builder__add(builder, post, NULL);
	return 0;
}

/* A QP that is ready to send to @qp, or NULL. */
static const struct built_object *find_sender(struct scenario_builder *builder,
					      const struct built_object *qp)
{
	struct built_object *sender =
		is_datagram(qp) ? add_twin(builder, qp) : find_peer(builder, qp, UNSET);
	const char *name = sender ? sender->maker->name : NULL;

	if (!sender || !sender->stand_in || sender->state == IBV_QPS_RTS)
		return sender && sender->state == IBV_QPS_RTS ? sender : NULL;
	if (is_datagram(qp)) {
		scenario_builder__add(builder, copy_for_peer(qp->init, name), NULL);
		for (enum ibv_qp_state state = IBV_QPS_RTR; state <= IBV_QPS_RTS; state++)
			ADD_STEP(builder, "modify_qp",
				 { { "qp", .name = name },
				   { "attr_mask",
				     IBV_QP_STATE | (state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0) },
				   { "qp_state", state } });
	} else {
		step__set_number(
			scenario_builder__add(builder, copy_for_peer(qp->ready, name), NULL),
			"sq_psn", step__number(qp->connect, "rq_psn"));
	}
	sender->state = IBV_QPS_RTS;
	return sender;
}

/* The message is not recorded. It fills the receive, or overruns it if the status says so. */
static int add_receive(struct scenario_builder *builder, const struct built_object *qp,
		       const struct notification *completion)
{
	const struct work_request *request = qp->failed_receive ?: &completion->request;
	const struct built_object *sender = request->known ? find_sender(builder, qp) : NULL;
	bool overran = completion->status == IBV_WC_LOC_LEN_ERR ||
		       completion->status == IBV_WC_REM_INV_REQ_ERR;
	struct step *post;
	int64_t length;

	if (!request->known)
		return fail(-EOPNOTSUPP, "its work request was not recorded");
	if (!sender)
		return fail(-EOPNOTSUPP,
			    "it ends a receive, and no QP of the recording can send to it");
	post = new_receive(qp->maker);
	set_local_buffer(builder, post, request);
	scenario_builder__add(builder, post, NULL);
	length = (int64_t)step__number(post, "sg_list.length") + overran;
	if (is_datagram(qp))
		length = CLAMP(length - UD_HEADER_BYTES, 0, LONGEST_DATAGRAM);
	post = step__new(verb__named("post_send"));
	step__set_reference(post, "qp", sender->maker->name, 0);
	step__set_number(post, "opcode", IBV_WR_SEND);
	step__set_number(post, "sg_list.length", length);
	set_stand_in_buffer(builder, post, "sg_list.addr", "sg_list.lkey", sender->maker,
			    (struct keyed_range){ .length = length }, 0);
	if (is_datagram(qp))
		address_to(builder, post, qp);
	post->comment =
		g_strdup("The message is not recorded. Its length is taken from the receive.");
	scenario_builder__add(builder, post, NULL);
	return 0;
}

int scenario_builder__add_completion(struct scenario_builder *builder, const struct event *event)
{
	const struct notification *completion = event__notification(event);
	const struct step *maker = scenario_builder__maker(builder, event->object);
	const char *cq =
		maker && step__is(maker, "create_qp") ?
			step__reference(maker,
					completion && completion->receive ? "recv_cq" : "send_cq") :
			NULL;
	const struct built_object *qp;
	uint64_t type;
	int err;

	if (!cq || !step__reference(maker, "pd"))
		return fail(-EOPNOTSUPP, "the creation of its QP is not in the recording");
	if (!completion || completion->status == UNSET ||
	    (!completion->receive && completion->request.opcode == UNSET))
		return fail(-EOPNOTSUPP, "its work request was not recorded");
	qp = scenario_builder__object(builder, maker->name);
	type = step__number(maker, "qp_type");
	if (type != IBV_QPT_RC && type != IBV_QPT_UC && !(type == IBV_QPT_UD && qp->init))
		return fail(-EOPNOTSUPP, "the other end of its work request was not recorded");
	err = (completion->receive ? add_receive : add_send)(builder, qp, completion);
	if (!err)
		ADD_STEP(builder, "poll_cq",
			 { { "cq", .name = cq },
			   { "qp", .name = maker->name },
			   { "status", completion->status } });
	return err;
}
