/*
 * Names mlx5's private methods, and sums up the commands that DEVX passes to the firmware. A
 * mailbox may hold keys or data, so none is stored: only the fields that are named here are copied
 * out.
 */
#include "drivers/mlx5_methods.h"

#include <errno.h>
#include <string.h>

#include "drivers/mlx5_interface.h"
#include "verbs/table.h"

/* Ids count from the start of a driver's own, in the order of <rdma/mlx5_user_ioctl_cmds.h>. */
#define OWN(index) ((1 << UVERBS_ID_NS_SHIFT) + (index))

enum {
	DEVX = OWN(0),
	DEVX_OBJECT,
	UMEM,
	FLOW_MATCHER,
	COMMAND_CHANNEL,
	EVENT_CHANNEL,
	VAR,
	PACING,
	UAR,
	STEERING_ANCHOR,

	GENERAL_COMMAND = METHOD(DEVX, OWN(0)),
	CREATE = METHOD(DEVX_OBJECT, OWN(0)),
	MODIFY = METHOD(DEVX_OBJECT, OWN(2)),
	QUERY = METHOD(DEVX_OBJECT, OWN(3)),
	QUERY_ASYNC = METHOD(DEVX_OBJECT, OWN(4)),
	ALLOC_UAR = METHOD(UAR, OWN(0)),
	QUERY_DATA_DIRECT = METHOD(UVERBS_OBJECT_DEVICE, OWN(1)),
};

/* PART_REQUEST of a DEVX command. What it does to a QP is told as modify_qp would tell it. */
struct devx_request {
	struct ib_uverbs_modify_qp qp;
	uint16_t opcode;
	uint16_t modifier;
	uint32_t qp_type;
};

G_STATIC_ASSERT(sizeof(struct devx_request) <= sizeof(((struct digest *)0)->bytes[0]));

#define IN(index, bytes) AT({ OWN(index), 0, bytes })
#define HANDLE(name, kind)                   \
	{                                    \
		OBJECT(name, kind), IN(0, 4) \
	}
#define OBJ HANDLE("obj", VENDOR)
#define COMMAND                                                                \
	{ ENUM("command", mlx5_commands), AT(REQUEST(devx_request, opcode)) }, \
	{                                                                      \
		HEX("op_mod"), AT(REQUEST(devx_request, modifier))             \
	}
#define CALL(text, method, kinds) \
	.name = (text), .forms = { { ROUTE_IOCTL, method } }, .flags = VERB_VENDOR | (kinds)
#define ASKS(text, object, index) CALL(text, METHOD(object, OWN(index)), VERB_QUERY)
#define MAKES(text, object, index, name, kind) \
	CALL(text, METHOD(object, OWN(index)), 0), .reply = FIELDS(HANDLE(name, kind))
#define ENDS(text, object) CALL(text, METHOD(object, OWN(1)), VERB_DESTROYS), .args = FIELDS(OBJ)
#define PAIR(making, ending, object)                 \
	{ MAKES(making, object, 0, "obj", VENDOR) }, \
	{                                            \
		ENDS(ending, object)                 \
	}

/* The attributes that a transition sets, and where the QP's context has each. */
static const struct setting {
	enum mlx5_opcode opcode;
	const char *name;
	unsigned int field;
	bool is_log;
} settings[] = {
	{ MLX5_RST2INIT_QP, "port_num", PATH_PORT },
	{ MLX5_RST2INIT_QP, "pkey_index", PATH_PKEY_INDEX },
	{ MLX5_INIT2RTR_QP, "path_mtu", QP_MTU },
	{ MLX5_INIT2RTR_QP, "dest_qp_num", QP_PEER },
	{ MLX5_INIT2RTR_QP, "rq_psn", QP_RECEIVE_PSN },
	{ MLX5_INIT2RTR_QP, "max_dest_rd_atomic", QP_LOG_READS_SERVED, true },
	{ MLX5_INIT2RTR_QP, "min_rnr_timer", QP_RNR_TIMER },
	{ MLX5_INIT2RTR_QP, "ah_attr.is_global", PATH_IS_GLOBAL },
	{ MLX5_INIT2RTR_QP, "ah_attr.port_num", PATH_PORT },
	{ MLX5_INIT2RTR_QP, "ah_attr.grh.dgid", PATH_GID_HIGH },
	{ MLX5_INIT2RTR_QP, "ah_attr.grh.sgid_index", PATH_GID_INDEX },
	{ MLX5_INIT2RTR_QP, "ah_attr.grh.hop_limit", PATH_HOP_LIMIT },
	{ MLX5_INIT2RTR_QP, "ah_attr.dlid", PATH_LID },
	{ MLX5_INIT2RTR_QP, "ah_attr.sl", PATH_LEVEL },
	{ MLX5_INIT2RTR_QP, "ah_attr.src_path_bits", PATH_SOURCE_BITS },
	{ MLX5_RTR2RTS_QP, "sq_psn", QP_SEND_PSN },
	{ MLX5_RTR2RTS_QP, "max_rd_atomic", QP_LOG_READS_SENT, true },
	{ MLX5_RTR2RTS_QP, "timeout", PATH_ACK_TIMEOUT },
	{ MLX5_RTR2RTS_QP, "retry_cnt", QP_RETRIES },
	{ MLX5_RTR2RTS_QP, "rnr_retry", QP_RNR_RETRIES },
};

static const struct {
	enum mlx5_opcode opcode;
	enum ibv_qp_state state;
} transitions[] = {
	{ MLX5_RST2INIT_QP, IBV_QPS_INIT }, { MLX5_INIT2INIT_QP, IBV_QPS_INIT },
	{ MLX5_INIT2RTR_QP, IBV_QPS_RTR },  { MLX5_RTR2RTS_QP, IBV_QPS_RTS },
	{ MLX5_RTS2RTS_QP, IBV_QPS_RTS },   { MLX5_SQERR2RTS_QP, IBV_QPS_RTS },
	{ MLX5_SQD_RTS_QP, IBV_QPS_RTS },   { MLX5_2ERR_QP, IBV_QPS_ERR },
	{ MLX5_2RST_QP, IBV_QPS_RESET },
};

/* The rest are modify_qp's own fields: attr_mask, qp_state and those of the settings. */
#define OWN_ARGS 3
static struct field transition_args[OWN_ARGS + 2 + G_N_ELEMENTS(settings) + 1] = { OBJ, COMMAND };
static struct field *const setting_fields = transition_args + OWN_ARGS + 2;

__attribute__((constructor)) static void borrow_fields(void)
{
	const struct field *args = verb__named("modify_qp")->args;

	transition_args[OWN_ARGS] = *fields__named(args, "attr_mask");
	transition_args[OWN_ARGS + 1] = *fields__named(args, "qp_state");
	for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
		setting_fields[i] = *fields__named(args, settings[i].name);
}

/* On a QP these two have other fields, and are still counted as one verb each. */
static const char create_name[] = "mlx5dv_devx_obj_create",
		  modify_name[] = "mlx5dv_devx_obj_modify";

static const struct verb create_qp = {
	CALL(create_name, CREATE, 0),
	.args = FIELDS(COMMAND, { ENUM("qp_type", qp_types), AT(REQUEST(devx_request, qp_type)) }),
	.reply = FIELDS(HANDLE("qp", QP), { QP_NUM("qp_num"), AT({ PART_REPLY, 0, 4 }) }),
};

static const struct verb modify_qp = {
	CALL(modify_name, MODIFY, 0),
	.args = transition_args,
	.mask_field = "attr_mask",
};

/* A method that libmlx5 also calls by itself has its own name. */
const struct verb mlx5_methods[] = {
	{ CALL("mlx5dv_devx_general_cmd", GENERAL_COMMAND, VERB_QUERY), .args = FIELDS(COMMAND) },
	{ ASKS("mlx5_ib_method_devx_query_uar", DEVX, 1) },
	{ ASKS("mlx5dv_devx_query_eqn", DEVX, 2), .args = FIELDS({ NUMBER("vector"), IN(0, 4) }),
	  .reply = FIELDS({ NUMBER("eqn"), IN(1, 4) }) },
	{ CALL("mlx5dv_devx_subscribe_devx_event", METHOD(DEVX, OWN(3)), 0),
	  .args = FIELDS({ OBJECT("obj", VENDOR), IN(1, 4) }, { FD("fd"), IN(0, 4) }) },
	{ MAKES(create_name, DEVX_OBJECT, 0, "obj", VENDOR), .args = FIELDS(COMMAND) },
	{ ENDS("mlx5dv_devx_obj_destroy", DEVX_OBJECT) },
	{ CALL(modify_name, MODIFY, 0), .args = FIELDS(OBJ, COMMAND) },
	{ CALL("mlx5dv_devx_obj_query", QUERY, VERB_QUERY), .args = FIELDS(OBJ, COMMAND) },
	{ CALL("mlx5dv_devx_obj_query_async", QUERY_ASYNC, VERB_QUERY),
	  .args = FIELDS(OBJ, COMMAND) },
	{ MAKES("mlx5dv_devx_umem_reg", UMEM, 0, "obj", VENDOR),
	  .args = FIELDS({ ADDRESS("addr"), IN(1, 8) }, { NUMBER("length"), IN(2, 8) },
			 { MASK("access", access_flags), IN(3, 4) }) },
	{ ENDS("mlx5dv_devx_umem_dereg", UMEM) },
	{ CALL("mlx5dv_devx_create_cmd_comp", METHOD(COMMAND_CHANNEL, OWN(0)), 0),
	  .reply = FIELDS({ FD("fd"), IN(0, 4) }) },
	{ CALL("mlx5dv_devx_create_event_channel", METHOD(EVENT_CHANNEL, OWN(0)), 0),
	  .reply = FIELDS({ FD("fd"), IN(0, 4) }) },
	{ CALL("mlx5_ib_method_uar_obj_alloc", ALLOC_UAR, VERB_INTERNAL),
	  .args = FIELDS({ NUMBER("type"), IN(1, 4) }), .reply = FIELDS(HANDLE("obj", VENDOR)) },
	{ CALL("mlx5_ib_method_uar_obj_destroy", METHOD(UAR, OWN(1)),
	       VERB_INTERNAL | VERB_DESTROYS),
	  .args = FIELDS(OBJ) },
	PAIR("mlx5dv_create_flow_matcher", "mlx5dv_destroy_flow_matcher", FLOW_MATCHER),
	PAIR("mlx5dv_alloc_var", "mlx5dv_free_var", VAR),
	PAIR("mlx5dv_pp_alloc", "mlx5dv_pp_free", PACING),
	PAIR("mlx5dv_create_steering_anchor", "mlx5dv_destroy_steering_anchor", STEERING_ANCHOR),
	{ MAKES("mlx5dv_create_flow", UVERBS_OBJECT_FLOW, 0, "flow", FLOW),
	  .args = FIELDS({ OBJECT("matcher", VENDOR), IN(4, 4) }, { OBJECT("qp", QP), IN(2, 4) }) },
	{ ENDS("mlx5_ib_method_destroy_flow", UVERBS_OBJECT_FLOW) },
	{ MAKES("mlx5dv_create_flow_action_modify_header", UVERBS_OBJECT_FLOW_ACTION, 0, "action",
		FLOW_ACTION) },
	{ MAKES("mlx5dv_create_flow_action_packet_reformat", UVERBS_OBJECT_FLOW_ACTION, 1, "action",
		FLOW_ACTION) },
	{ ASKS("mlx5dv_dm_map_op_addr", UVERBS_OBJECT_DM, 0), .args = FIELDS(HANDLE("dm", DM)) },
	{ ASKS("mlx5_ib_method_dm_query", UVERBS_OBJECT_DM, 1), .args = FIELDS(HANDLE("dm", DM)) },
	{ ASKS("mlx5_ib_method_pd_query", UVERBS_OBJECT_PD, 0), .args = FIELDS(HANDLE("pd", PD)) },
	{ ASKS("mlx5dv_query_port", UVERBS_OBJECT_DEVICE, 0),
	  .args = FIELDS({ NUMBER("port_num"), IN(0, 4) }) },
	{ CALL("mlx5dv_get_data_direct_sysfs_path", QUERY_DATA_DIRECT, VERB_QUERY) },
	{ 0 },
};

static struct devx_request request_of(const struct raw_call *call)
{
	const struct raw_part *part = wire__part(call, PART_REQUEST, DIRECTION_IN);
	struct devx_request request = { 0 };

	if (part)
		memcpy(&request, part->data, MIN(part->kept, sizeof(request)));
	return request;
}

const struct verb *mlx5__identify(const struct raw_call *call)
{
	if (call->command == CREATE && request_of(call).opcode == MLX5_CREATE_QP)
		return &create_qp;
	if (call->command == MODIFY && request_of(call).qp.attr_mask)
		return &modify_qp;
	for (const struct verb *verb = mlx5_methods; verb->name; verb++)
		if (verb->forms[FORM_PLAIN].command == call->command)
			return verb;
	return NULL;
}

static void sum_up_transition(struct devx_request *request, struct bytes context)
{
	struct ib_uverbs_qp_dest *path = &request->qp.dest;

	for (size_t i = 0; i < G_N_ELEMENTS(transitions); i++) {
		if (transitions[i].opcode == request->opcode) {
			request->qp.attr_mask = IBV_QP_STATE;
			request->qp.qp_state = transitions[i].state;
		}
	}
	for (size_t i = 0; context.size >= QP_CONTEXT_SIZE && i < G_N_ELEMENTS(settings); i++) {
		const struct place *place = &setting_fields[i].at[FORM_PLAIN];
		uint64_t value = bytes__get(context, settings[i].field);

		if (settings[i].opcode != request->opcode)
			continue;
		value = settings[i].is_log ? 1U << value : value;
		memcpy((uint8_t *)request + place->offset,
		       setting_fields[i].type == FIELD_GID ?
			       context.data + (settings[i].field >> 8) / 8 :
			       (uint8_t *)&value,
		       place->size);
		request->qp.attr_mask |= setting_fields[i].needs;
	}
	/* A RoCE path always has a GID, and does not set the bit. */
	if (request->qp.attr_mask & IBV_QP_AV && bytes__get(context, PATH_MAC))
		path->is_global = true;
}

static enum ibv_qp_type type_of(struct bytes context)
{
	switch (bytes__get(context, QP_SERVICE)) {
	case SERVICE_RC:
		return IBV_QPT_RC;
	case SERVICE_UC:
		return IBV_QPT_UC;
	case SERVICE_UD:
		return IBV_QPT_UD;
	default:
		return IBV_QPT_DRIVER;
	}
}

static struct bytes mailbox(const struct raw_call *call, uint16_t id, enum direction direction)
{
	const struct raw_part *part = wire__part(call, id, direction);

	return part ? (struct bytes){ (uint8_t *)part->data, part->kept } : (struct bytes){ 0 };
}

static void add(struct digest *digest, enum part_id id, enum direction direction, const void *data,
		uint32_t size)
{
	uint8_t *bytes = memcpy(digest->bytes[digest->count], data, size);

	digest->parts[digest->count++] = (struct raw_part){ id, direction, size, size, bytes };
}

void mlx5__sum_up(const struct raw_call *call, struct digest *digest)
{
	uint16_t id = call->command == GENERAL_COMMAND ? OWN(0) : OWN(1);
	struct bytes in = mailbox(call, id, DIRECTION_IN),
		     out = mailbox(call, id + 1, DIRECTION_OUT);
	struct devx_request request = { .opcode = bytes__get(in, REQUEST_OPCODE),
					.modifier = bytes__get(in, REQUEST_MODIFIER) };
	struct firmware_refusal refusal;

	if (!in.size || (call->command != GENERAL_COMMAND && call->command >> 16 != DEVX_OBJECT))
		return;
	if (call->command == MODIFY)
		sum_up_transition(&request, bytes__from(in, REQUEST_QP_CONTEXT));
	if (request.opcode == MLX5_CREATE_QP)
		request.qp_type = type_of(bytes__from(in, REQUEST_QP_CONTEXT));
	add(digest, PART_REQUEST, DIRECTION_IN, &request, sizeof(request));
	if (request.opcode == MLX5_CREATE_QP && out.size && !call->err)
		add(digest, PART_REPLY, DIRECTION_OUT,
		    &(uint32_t){ bytes__get(out, OBJECT_NUMBER) }, sizeof(uint32_t));
	/* Its padding is stored too. */
	memset(&refusal, 0, sizeof(refusal));
	refusal.opcode = request.opcode;
	refusal.status = bytes__get(out, REPLY_STATUS);
	refusal.syndrome = bytes__get(out, REPLY_SYNDROME);
	if (call->err == EREMOTEIO && refusal.status)
		add(digest, PART_FIRMWARE, DIRECTION_OUT, &refusal, sizeof(refusal));
}

bool mlx5__is_probing_method(const struct raw_call *failed)
{
	struct devx_request request = request_of(failed);

	switch (failed->route == ROUTE_IOCTL ? failed->command : 0) {
	/* Without DEVX the driver refuses these. Any firmware has the capabilities of group 0. */
	case GENERAL_COMMAND:
		return request.opcode == MLX5_QUERY_LAG ||
		       (request.opcode == MLX5_QUERY_HCA_CAP &&
			(failed->err != EREMOTEIO || request.modifier >> 1));
	/* UCX asks for a write-combining page, of type 0, and makes do with an uncached one. */
	case ALLOC_UAR:
		return failed->err == EOPNOTSUPP &&
		       !wire__number(failed, FORM_PLAIN, &(struct field){ IN(1, 4) });
	case QUERY_DATA_DIRECT:
		return failed->err == ENODEV || failed->err == EPROTONOSUPPORT ||
		       failed->err == EOPNOTSUPP;
	default:
		return false;
	}
}
