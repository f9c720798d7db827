/* Writes a recorded call as a step, with names and symbolic addresses in place of this host's
 * numbers. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "model/mapping.h"
#include "reproduction/extract/scenario_builder.h"
#include "reproduction/extract/symbolic_address.h"
#include "reproduction/scenario/directive.h"
#include "util/error.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

#define FIRST_MULTICAST_LID 0xc000

/* A longer range is taken for a mistake in the length, and gets one page. */
#define LARGEST_MEMORY (SCENARIO_MAX_MEMORY / 4)

static void make_symbolic(struct operand *operand, enum operand_kind kind, struct symbolic_gid gid,
			  uint64_t number)
{
	operand->kind = kind;
	operand->gid = gid;
	operand->value = (struct value){ .number = number };
}

/* A PD or a CQ from before the recording began has no history that matters. */
static int translate_object(struct scenario_builder *builder, const struct object *object,
			    struct operand *operand)
{
	if (!object)
		return fail(-EOPNOTSUPP, "its %s is not an object of that context",
			    operand->field->name);
	if (!scenario_builder__object(builder, object->name)->maker) {
		if (object->created_seq)
			return fail(-EOPNOTSUPP, "it needs %s, whose creation cannot be replayed",
				    object->name);
		if (object->kind != OBJECT_PD && object->kind != OBJECT_CQ)
			return fail(-EOPNOTSUPP, "it needs %s, which is older than the recording",
				    object->name);
		ADD_STEP(
			builder, object->kind == OBJECT_PD ? "alloc_pd" : "create_cq",
			{ { object->kind == OBJECT_CQ ? "cqe" : NULL, 256 } }, object->name,
			.comment =
				"This one is older than the recording, so its arguments are a guess.");
	}
	operand__refer(operand, object->name, 0);
	return 0;
}

/* Whether the address of another host is itself what the call failed on. */
static bool address_matters(const struct scenario_builder *builder, const struct event *call)
{
	int err = call->call.err;

	return builder->real_peer ||
	       (!event__is_injected(call) &&
		(err == ETIMEDOUT || err == ENETUNREACH || err == EHOSTUNREACH ||
		 err == EADDRNOTAVAIL || err == ENODEV || err == ENXIO || err == ENODATA));
}

static bool is_unicast(const uint8_t gid[16])
{
	static const uint8_t zero[16];

	if (gid__family(gid) == GID_IPV4)
		return gid[12] && gid[12] < 224;
	return gid[0] != 0xff && memcmp(gid, zero, sizeof(zero)) != 0;
}

static void translate_gid(const struct scenario_builder *builder, const struct event *call,
			  struct step *step, struct operand *operand)
{
	struct symbolic_gid gid = { 0 }, first;

	if (symbolic_address__of_gid(call, operand->value.bytes, &gid)) {
		make_symbolic(operand, OPERAND_GID, gid, 0);
	} else if (g_str_has_suffix(operand->field->name, "dgid") &&
		   is_unicast(operand->value.bytes) && !address_matters(builder, call)) {
		g_autofree char *peer = value__text(operand->field, &operand->value);

		if (!symbolic_address__of_gid_index(call, 1, 0, &first) || first.family != GID_ANY)
			gid.family = gid__family(operand->value.bytes);
		make_symbolic(operand, OPERAND_GID, gid, 0);
		if (!step->comment)
			step->comment =
				g_strdup_printf("This host stands in for the peer at %s.", peer);
	}
}

/* With no GRH and no destination, a source index of 0 is only a field that was left out. */
static bool is_unset_index(const struct step *step, const struct operand *operand)
{
	const char *name = operand->field->name;
	const char *suffix = strstr(name, "grh.sgid_index");
	g_autofree char *global = NULL, *dgid = NULL;

	if (!suffix || operand->value.number)
		return false;
	global = g_strdup_printf("%.*sis_global", (int)(suffix - name), name);
	dgid = g_strdup_printf("%.*sgrh.dgid", (int)(suffix - name), name);
	return !step__arg(step, global) && !step__arg(step, dgid);
}

static void translate_qp_number(const struct scenario_builder *builder, const struct event *call,
				struct operand *operand)
{
	const char *name = g_hash_table_lookup(
		builder->queue_pairs, symbolic_address__of_qp_number(call, operand->value.number));

	if (name)
		operand__refer(operand, name, 0);
}

static void translate_value(const struct scenario_builder *builder, const struct event *call,
			    struct step *step, struct operand *operand)
{
	const struct field *field = operand->field;
	uint64_t number = operand->value.number;
	struct symbolic_gid gid = { 0 };

	if (field->type == FIELD_GID) {
		translate_gid(builder, call, step, operand);
	} else if (field->role == ROLE_GID_INDEX) {
		if (!is_unset_index(step, operand) &&
		    symbolic_address__of_gid_index(call, step__port_of(step, field), number, &gid))
			make_symbolic(operand, OPERAND_GID, gid, 0);
	} else if (field->role == ROLE_QP_NUM) {
		translate_qp_number(builder, call, operand);
	} else if (field__is_lid(field)) {
		if (number && number < FIRST_MULTICAST_LID && !builder->real_peer)
			make_symbolic(operand, OPERAND_LOCAL,
				      (struct symbolic_gid){ .family = GID_IPV4 }, 0);
	} else if (field->type == FIELD_SOCKADDR && !sockaddr__lacks_scope(&operand->value) &&
		   symbolic_address__is_local(call, &operand->value)) {
		gid.family = sockaddr__family(&operand->value) == AF_INET6 ? GID_IPV6 : GID_IPV4;
		make_symbolic(operand, OPERAND_LOCAL, gid, sockaddr__port(&operand->value));
	}
}

static int translate_arguments(struct scenario_builder *builder, const struct event *call,
			       struct step *step)
{
	for_each_field(field, step->verb->args) {
		const struct field *recorded = fields__named(call->verb->args, field->name);
		struct operand operand = { .field = field };

		if (!event__arg(call, recorded, &operand.value))
			continue;
		if (field->type != FIELD_OBJECT)
			translate_value(builder, call, step, &operand);
		else if (translate_object(builder, event__object_in(call, recorded), &operand))
			return -EOPNOTSUPP;
		if (operand.kind != OPERAND_LITERAL || !value__is_zero(&operand.value) ||
		    (field->type == FIELD_ENUM && field->needs))
			operands__put(step->args, &operand);
	}
	return 0;
}

static void shape_memory(struct step *memory, struct mapping mapping, uint64_t first_page)
{
	static const enum backing backings[] = { [MAPPING_HOLE] = BACKING_UNMAPPED,
						 [MAPPING_FILE] = BACKING_FILE,
						 [MAPPING_HUGETLB] = BACKING_HUGETLB };

	if (mapping.kind == MAPPING_DEVICE)
		memory->comment =
			g_strdup("The range was a device's memory, which a scenario cannot map.");
	else if (backings[mapping.kind])
		step__set_number(memory, "backing", backings[mapping.kind]);
	if (mapping.kind != MAPPING_HOLE && !(mapping.readable && mapping.writable))
		step__set_number(memory, "prot",
				 mapping.readable ? PROTECTION_READ :
				 mapping.writable ? PROTECTION_WRITE :
						    PROTECTION_NONE);
	if (mapping.shared)
		step__set_number(memory, "shared", 1);
	if (mapping.start > first_page && mapping.start - first_page < step__number(memory, "size"))
		step__set_number(memory, "from", mapping.start - first_page);
}

/* Each region gets memory of its own, at the same offset in a page as the program's was. */
static void translate_memory(struct scenario_builder *builder, const struct event *call,
			     struct step *step)
{
	struct built_object region = { .address = step__number(step, "addr") };
	uint64_t length = step__number(step, "length"), page = host__page_size(call->host);
	struct operand *iova = step__arg(step, "iova");
	struct built_object *kept;
	struct step *memory;

	region.iova = event__arg_number(call, "iova", region.address);
	if (region.iova == region.address && iova)
		step__set(step, "iova", NULL);
	else if (region.iova != region.address)
		step__set_number(step, "iova", region.iova);
	if (region.address >= page && (int64_t)region.address > 0) {
		region.offset = region.address % page;
		memory = scenario_builder__add_memory(builder, length && length <= LARGEST_MEMORY ?
								       region.offset + length :
								       page);
		shape_memory(memory, mapping__read(call->notes), region.address - region.offset);
		step__set_reference(step, "addr", memory->name, region.offset);
		region.memory = memory->name;
	}
	if (call->failed || !call->object || !region.address)
		return;
	kept = scenario_builder__object(builder, call->object->name);
	region.maker = kept->maker;
	for (int remote = 0; remote < 2; remote++) {
		region.keys[remote] = event__reply_number(call, remote ? "rkey" : "lkey", 0);
		g_hash_table_insert(builder->regions[remote], GUINT_TO_POINTER(region.keys[remote]),
				    kept);
	}
	*kept = region;
}

/* The kernel's call has no argument for the id: the event says whose it is. */
static int translate_cm_event(struct scenario_builder *builder, const struct event *call,
			      struct step *step)
{
	struct operand event = { .field = fields__named(step->verb->reply, "event") };
	struct operand status = { .field = fields__named(step->verb->reply, "status") };
	struct operand id = { .field = step->verb->args };
	const struct object *object = call->object;

	if (call->failed || !object)
		return fail(-EOPNOTSUPP, "it gave no event for a known id");
	event.value.number = event__reply_number(call, "event", 0);
	status.value.number = event__reply_number(call, "status", 0);
	if (event.value.number == RDMA_CM_EVENT_CONNECT_REQUEST) {
		g_strlcpy(step->name, object->name, sizeof(step->name));
		object = event__arg_object(call, "listen_id");
	}
	if (translate_object(builder, object, &id))
		return -EOPNOTSUPP;
	operands__put(step->args, &id);
	operands__put(step->reply, &event);
	if (status.value.number)
		operands__put(step->reply, &status);
	return 0;
}

static int choose_verb(struct scenario_builder *builder, const struct event *call,
		       const struct verb **verb)
{
	bool establishes = event__is(call, "rdma_accept") && call->object &&
			   scenario_builder__object(builder, call->object->name)->connects;

	if (!call->verb)
		return fail(-EOPNOTSUPP,
			    "it is private to a vendor, or newer than this verbtrace (command %#x)",
			    call->call.command);
	if (call->verb->flags & VERB_VENDOR)
		return fail(-EOPNOTSUPP,
			    "it is private to a vendor, and its request is not recorded whole");
	if (call->verb->flags & VERB_DATA_PATH && !event__is(call, "req_notify_cq"))
		return fail(-EOPNOTSUPP, "work requests and completions are not recorded with it");
	for_each_field(field, call->verb->args)
		if (field->unscriptable && event__arg(call, field, &(struct value){ 0 }))
			return fail(
				-EOPNOTSUPP,
				"it has '%s', and scenarios have no dma-bufs, DMA handles or buffers for queues",
				field->name);
	*verb = scenario_call__named(establishes ? "rdma_establish" : call->verb->name);
	return *verb ? 0 : fail(-EOPNOTSUPP, "scenarios do not cover this verb");
}

/* What the library works out by itself, or takes in another form than the kernel. */
static int adapt(struct scenario_builder *builder, const struct event *call, struct step *step)
{
	const struct raw_part *entries;

	if (step__is(step, "rdma_get_cm_event"))
		return translate_cm_event(builder, call, step);
	if (step__check_objects(step))
		return fail(-EOPNOTSUPP, "it lacks an object that the library would need");
	if (step__is(step, "reg_mr") || step__is(step, "rereg_mr"))
		translate_memory(builder, call, step);
	if (step__is(step, "rdma_create_id"))
		step__set(step, "qp_type", NULL);
	if (step__is(step, "query_gid_table")) {
		entries =
			wire__part(&call->call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, DIRECTION_IN) ?:
				wire__part(&call->call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES,
					   DIRECTION_OUT);
		step__set_number(step, "max_entries",
				 entries ? entries->size / sizeof(struct ibv_gid_entry) : 0);
	}
	return 0;
}

/* On iWARP the kernel itself connects the QPs, so no modify_qp names a peer. */
static void pair_qps(struct scenario_builder *builder, const struct step *step)
{
	const char *name = step__is(step, "rdma_connect") || step__is(step, "rdma_accept") ?
				   step__reference(step, "qp_num") :
				   NULL;
	struct built_object *qp = name ? scenario_builder__object(builder, name) : NULL;

	if (qp && step__is(step, "rdma_connect")) {
		builder->connecting = qp;
	} else if (qp && builder->connecting) {
		qp->partner = g_steal_pointer(&builder->connecting);
		qp->partner->partner = qp;
		if (!qp->connect)
			qp->state = qp->partner->state = IBV_QPS_RTS;
	}
}

static void remember(struct scenario_builder *builder, const struct event *call, struct step *step)
{
	const struct object *object = call->object;
	uint64_t mask = step__is(step, "modify_qp") ? step__number(step, "attr_mask") : 0;
	struct built_object *built;

	if (event__is_injected(call))
		g_hash_table_insert(builder->rules, step, g_strdup(event__rule(call) ?: ""));
	if (call->failed || !object)
		return;
	built = scenario_builder__object(builder, object->name);
	built->init = mask & IBV_QP_PORT ? step : built->init;
	built->connect = mask & IBV_QP_DEST_QPN ? step : built->connect;
	built->ready = mask & IBV_QP_SQ_PSN ? step : built->ready;
	built->state = mask & IBV_QP_STATE ? step__number(step, "qp_state") : built->state;
	built->destroyed |= step->verb->flags & VERB_DESTROYS;
	pair_qps(builder, step);
	built->connects |= step__is(step, "rdma_connect");
	if (step__is(step, "dereg_mr"))
		built->memory = NULL;
	if (step__creates(step))
		g_strlcpy(step->name, object->name, sizeof(step->name));
	if (step__is(step, "create_qp"))
		g_hash_table_insert(builder->queue_pairs,
				    symbolic_address__qp_key(object->device, object->number),
				    step->name);
}

/* Soft devices ring for each send with a post_send that holds no work request. */
static bool is_refused_doorbell(const struct event *call)
{
	return event__is(call, "post_send") && call->failed && !event__is_injected(call) &&
	       !event__arg_number(call, "wr_count", 1);
}

int scenario_builder__add_call(struct scenario_builder *builder, const struct event *call)
{
	const struct verb *verb = NULL;
	struct step *step;
	int err;

	if (builder->filler)
		ADD_STEP(builder, "destroy_qp", { { "qp", .name = builder->filler } });
	builder->filler = NULL;
	if (is_refused_doorbell(call)) {
		scenario_builder__set_scene(builder, call);
		return scenario_builder__add_doorbell(builder, call);
	}
	err = choose_verb(builder, call, &verb);
	if (err)
		return err;
	scenario_builder__set_scene(builder, call);
	if (event__is(call, "resize_cq"))
		scenario_builder__fill_cq(builder, call);
	if (event__is(call, "dereg_mr"))
		scenario_builder__bind_window(builder, call);
	step = step__new(verb);
	step->err = call->call.err;
	err = translate_arguments(builder, call, step) ?: adapt(builder, call, step);
	if (err) {
		step__free(step);
		return err;
	}
	remember(builder, call, step);
	builder->last_call = call->seq;
	scenario_builder__add(builder, step, NULL);
	return 0;
}
