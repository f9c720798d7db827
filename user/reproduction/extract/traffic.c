/* Writes the traffic that a failure implies: work is not recorded unless it ends in an error. */
#include <errno.h>
#include <string.h>

#include "reproduction/extract/scenario_builder.h"
#include "util/error.h"
#include "util/json.h"
#include "util/text.h"
#include "verbs/abi.h"

#define MOST_INFERRED_COMPLETIONS 1024

static uint64_t hex_at(const json_t *root, const char *path)
{
	uint64_t number = 0;

	return text__parse_number(json__text(root, path, "0"), &number) ? number : 0;
}

static void set_formatted(struct step *step, const char *field, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* What does not parse is left out: it comes from a damaged recording. */
static void set_formatted(struct step *step, const char *field, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	step__set(step, field, text);
}

static const struct drafted_region *find_region(const struct scenario_builder *builder,
						uint32_t key, bool remote)
{
	GHashTableIter iter;
	void *value;

	g_hash_table_iter_init(&iter, builder->regions);
	while (g_hash_table_iter_next(&iter, NULL, &value)) {
		const struct drafted_region *region = value;

		if (*region->memory && key == (remote ? region->rkey : region->lkey))
			return region;
	}
	return NULL;
}

/* A key that names no region is the mistake, and stays a number. */
static void set_buffer(const struct scenario_builder *builder, struct step *post,
		       const char *address_field, const char *key_field, uint64_t address,
		       uint32_t key)
{
	bool remote = g_str_has_suffix(key_field, "rkey");
	const struct drafted_region *region = find_region(builder, key, remote);

	step__set_number(post, address_field, address);
	step__set_number(post, key_field, key);
	if (!region)
		return;
	step__set(post, key_field, region->mr);
	if (region->iova == region->address)
		set_formatted(post, address_field, "%s%+" G_GINT64_FORMAT, region->memory,
			      (int64_t)(address - region->address + region->offset));
}

static void set_local_buffer(struct scenario_builder *builder, struct step *post,
			     const json_t *request)
{
	const json_t *list = json__at(request, "sg_list");
	const json_t *entry = json_array_get(list, 0);
	uint32_t length =
		entry ? json__number(entry, "length", 0) : json__number(request, "length", 0);

	if (json_array_size(list) > 1)
		post->comment = g_strdup_printf("Only the first of its %zu buffers is kept.",
						json_array_size(list));
	if (!entry && !length)
		return;
	step__set_number(post, "sg_list.length", length);
	if (step__number(post, "send_flags") & IBV_SEND_INLINE)
		step__set(post, "sg_list.addr",
			  scenario_builder__add_line(builder, "mem%u = memory size=%u",
						     ++builder->memory_count, length)
				  ->name);
	else
		set_buffer(builder, post, "sg_list.addr", "sg_list.lkey", hex_at(entry, "addr"),
			   json__number(entry, "lkey", 0));
}

static void set_remote_buffer(const struct scenario_builder *builder, struct step *post,
			      const json_t *request)
{
	const char *opcode = json__text(request, "opcode", "");
	uint64_t address = hex_at(request, "remote_addr");
	uint32_t key = json__number(request, "rkey", 0);

	if (strstr(opcode, "ATOMIC_CMP") || strstr(opcode, "ATOMIC_FETCH"))
		set_buffer(builder, post, "wr.atomic.remote_addr", "wr.atomic.rkey", address, key);
	else if (strstr(opcode, "RDMA_") || strstr(opcode, "ATOMIC_WRITE"))
		set_buffer(builder, post, "wr.rdma.remote_addr", "wr.rdma.rkey", address, key);
}

static void set_flags(struct step *post, const json_t *names)
{
	uint64_t flags = 0;
	const json_t *name;
	int64_t flag;
	size_t i;

	json_array_foreach(names, i, name)
		if (!constant_set__parse(&send_flags, json_string_value(name) ?: "", &flag))
			flags |= flag;
	if (flags)
		step__set_number(post, "send_flags", flags);
}

/* The latest modify_qp of @qp with @bit in its mask. */
static struct step *find_modify(const struct scenario_builder *builder, const char *qp,
				uint64_t bit)
{
	for (unsigned i = builder->scenario->steps->len; i--;) {
		struct step *step = scenario__step(builder->scenario, i);

		if (step__is(step, "modify_qp") && !step->err &&
		    !g_strcmp0(step__reference(step, "qp"), qp) &&
		    step__number(step, "attr_mask") & bit)
			return step;
	}
	return NULL;
}

static void insert_copy(struct scenario_builder *builder, unsigned *index, const struct step *model,
			const char *peer)
{
	struct step *copy = step__copy(model);

	g_clear_pointer(&copy->comment, g_free);
	copy->seq = 0;
	if (*copy->name) {
		g_strlcpy(copy->name, peer, sizeof(copy->name));
		copy->comment = g_strdup("A stand-in for the peer, which is not in the recording.");
		g_hash_table_insert(builder->makers, copy->name, copy);
	} else {
		step__set(copy, "qp", peer);
	}
	g_ptr_array_insert(builder->scenario->steps, (*index)++, copy);
}

/* A mirror image of @qp. It stays in RESET, and so silent, where nobody answered. */
static const char *add_peer(struct scenario_builder *builder, const struct step *qp,
			    struct step *connect, bool silent)
{
	g_autofree char *peer = g_strdup_printf("%.20s_peer", qp->name);
	const struct step *init = find_modify(builder, qp->name, IBV_QP_PORT);
	const struct step *ready = find_modify(builder, qp->name, IBV_QP_SQ_PSN);
	unsigned index = 0;

	if (!init || !ready || g_hash_table_contains(builder->makers, peer))
		return NULL;
	g_ptr_array_find(builder->scenario->steps, connect, &index);
	insert_copy(builder, &index, qp, peer);
	step__set(connect, "dest_qp_num", peer);
	if (!silent) {
		insert_copy(builder, &index, init, peer);
		step__set(scenario__step(builder->scenario, index - 1), "qp_access_flags",
			  "REMOTE_WRITE|REMOTE_READ|REMOTE_ATOMIC");
		insert_copy(builder, &index, connect, peer);
		step__set(scenario__step(builder->scenario, index - 1), "dest_qp_num", qp->name);
		step__set_number(scenario__step(builder->scenario, index - 1), "rq_psn",
				 step__number(ready, "sq_psn"));
	}
	return step__reference(connect, "dest_qp_num");
}

/* The QP that @qp sends to, or NULL if its number is to stay as it was recorded. */
static const char *find_peer(struct scenario_builder *builder, const struct step *qp,
			     int64_t status)
{
	struct step *connect = find_modify(builder, qp->name, IBV_QP_DEST_QPN);
	bool silent = status == IBV_WC_RETRY_EXC_ERR;

	if (!connect || step__reference(connect, "dest_qp_num"))
		return connect ? step__reference(connect, "dest_qp_num") : NULL;
	/* Only a path to another host has a comment. On this one, the number may be the mistake. */
	if (builder->real_peer || (silent && !connect->comment))
		return NULL;
	return add_peer(builder, qp, connect, silent);
}

/* Receives are never recorded, but these statuses of a send say what the peer had posted. */
static void infer_receive(struct scenario_builder *builder, const char *peer,
			  const struct step *post, int64_t status)
{
	const struct step *maker = peer ? g_hash_table_lookup(builder->makers, peer) : NULL;
	uint64_t opcode = step__number(post, "opcode");
	bool short_buffer = status == IBV_WC_REM_INV_REQ_ERR;
	const char *srq = maker ? step__reference(maker, "srq") : NULL;

	if (!maker || (opcode != IBV_WR_SEND && opcode != IBV_WR_SEND_WITH_IMM) ||
	    (!short_buffer && status != IBV_WC_REM_OP_ERR))
		return;
	scenario_builder__add_line(
		builder, "%s=%s sg_list.length=%u", srq ? "post_srq_recv srq" : "post_recv qp",
		srq ?: peer, short_buffer ? 0 : (unsigned)step__number(post, "sg_list.length"))
		->comment =
		g_strdup_printf("Receives are not recorded. The status implies one with %s.",
				short_buffer ? "too little room" : "a wrong key");
}

static int check_completion(const struct event *completion, const struct step *qp, int64_t *status,
			    int64_t *opcode)
{
	const json_t *notes = completion->notes;

	if (!qp || !step__is(qp, "create_qp") || !step__reference(qp, "send_cq"))
		return fail(-EOPNOTSUPP, "the creation of its QP is not in the recording");
	if (json__is_text(notes, "queue", "receive"))
		return fail(
			-EOPNOTSUPP,
			"it ends a receive, and the send that drew it is not part of it (name the sender's completion with --call)");
	if (constant_set__parse(&wc_statuses, json__text(notes, "status", ""), status) ||
	    constant_set__parse(&wr_opcodes, json__text(notes, "work_request.opcode", ""), opcode))
		return fail(-EOPNOTSUPP, "its work request was not recorded");
	if (step__number(qp, "qp_type") != IBV_QPT_RC && step__number(qp, "qp_type") != IBV_QPT_UC)
		return fail(-EOPNOTSUPP, "the destination of its work request was not recorded");
	if (*opcode > IBV_WR_ATOMIC_FETCH_AND_ADD && *opcode != IBV_WR_ATOMIC_WRITE)
		return fail(-EOPNOTSUPP, "the operands of its work request were not recorded");
	return 0;
}

int scenario_builder__add_completion(struct scenario_builder *builder,
				     const struct event *completion)
{
	const struct step *qp = completion->object ? g_hash_table_lookup(builder->makers,
									 completion->object->name) :
						     NULL;
	const json_t *request = json__at(completion->notes, "work_request");
	int64_t status = 0, opcode = 0;
	struct step *post;
	int err = check_completion(completion, qp, &status, &opcode);

	if (err)
		return err;
	post = step__new(verb__named("post_send"));
	step__set(post, "qp", qp->name);
	step__set_number(post, "opcode", opcode);
	set_flags(post, json__at(request, "send_flags"));
	set_local_buffer(builder, post, request);
	set_remote_buffer(builder, post, request);
	infer_receive(builder, find_peer(builder, qp, status), post, status);
	scenario_builder__add(builder, post);
	scenario_builder__add_line(builder, "poll_cq cq=%s qp=%s => %s",
				   step__reference(qp, "send_cq"), qp->name,
				   constant_set__name(&wc_statuses, status))
		->seq = completion->seq;
	return 0;
}

int scenario_builder__add_doorbell(struct scenario_builder *builder, const struct event *call)
{
	const struct step *qp =
		call->object ? g_hash_table_lookup(builder->makers, call->object->name) : NULL;
	const char *pd = qp ? step__reference(qp, "pd") : NULL;
	const char *ah = NULL;
	struct step *post;

	if (!pd || step__number(qp, "qp_type") == IBV_QPT_RAW_PACKET)
		return fail(-EOPNOTSUPP, "its work request was not recorded");
	if (step__number(qp, "qp_type") == IBV_QPT_UD)
		ah = scenario_builder__add_line(
			     builder,
			     "local_ah%u = create_ah pd=%s is_global=1 port_num=1 grh.dgid=gid(any) "
			     "grh.sgid_index=gid(any) grh.hop_limit=1 dlid=local",
			     ++builder->inferred_count, pd)
			     ->name;
	post = scenario_builder__add_line(builder, "post_send qp=%s opcode=SEND", qp->name);
	step__set(post, "wr.ud.ah", ah);
	post->comment = g_strdup(
		"The kernel refused the doorbell. The work request is not recorded, so this one is empty.");
	post->err = call->call.err;
	post->seq = call->seq;
	return 0;
}

unsigned scenario_builder__fill_cq(struct scenario_builder *builder, const struct event *resize)
{
	const struct object *cq = resize->object;
	uint64_t asked = event__arg_number(resize, "cqe", 0);
	uint64_t size = 0;
	unsigned number;

	for (unsigned i = 0; cq && i < cq->history->len; i++)
		size = event__reply_number(cq->history->pdata[i], "cqe", size);
	if (resize->call.err != EINVAL || event__is_injected(resize) || !asked ||
	    asked > MOST_INFERRED_COMPLETIONS || asked + 2 > size ||
	    !g_hash_table_contains(builder->makers, cq->name))
		return 0;
	number = ++builder->inferred_count;
	scenario_builder__add_line(builder, "filler_pd%u = alloc_pd", number)->comment = g_strdup(
		"Inferred: a CQ refuses to shrink below the completions that it holds, which are not\n"
		"recorded. Flushed receives stand in for them.");
	scenario_builder__add_line(
		builder,
		"filler%u = create_qp pd=filler_pd%u send_cq=%s recv_cq=%s qp_type=RC cap.max_send_wr=1 "
		"cap.max_recv_wr=%u cap.max_send_sge=1 cap.max_recv_sge=1",
		number, number, cq->name, cq->name, (unsigned)asked + 2);
	scenario_builder__add_line(
		builder,
		"modify_qp qp=filler%u attr_mask=STATE|ACCESS_FLAGS|PKEY_INDEX|PORT qp_state=INIT port_num=1",
		number);
	for (unsigned i = 0; i < asked + 2; i++)
		scenario_builder__add_line(builder, "post_recv qp=filler%u", number);
	scenario_builder__add_line(builder, "modify_qp qp=filler%u attr_mask=STATE qp_state=ERR",
				   number);
	scenario_builder__add_line(builder, "poll_cq cq=%s qp=filler%u => WR_FLUSH_ERR", cq->name,
				   number);
	return number;
}
