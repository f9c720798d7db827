/* Decides who answers each command of the firmware. */
#include <errno.h>
#include <string.h>

#include "util/error.h"
#include "util/text.h"
#include "vm/mlx5/firmware.h"

/* The kernel's own commands have user 0, or this for what it lets programs use. */
#define SHARED_USER 0xffff

/* For a setting that changes nothing here, or a query whose answer is all zeroes. */
static enum refusal agree(struct card_command *command G_GNUC_UNUSED)
{
	return ACCEPTED;
}

/* A command with a kind creates such an object, or else names one that must exist. */
static const struct command_type {
	uint16_t opcode;
	command_handler *handler;
	enum object_kind kind;
} types[] = {
	{ MLX5_QUERY_HCA_CAP, card_command__query_capabilities },
	{ MLX5_QUERY_ADAPTER, card_command__query_adapter },
	{ MLX5_INIT_HCA, agree },
	{ MLX5_TEARDOWN_HCA, agree },
	{ MLX5_ENABLE_HCA, agree },
	{ MLX5_DISABLE_HCA, agree },
	{ MLX5_QUERY_PAGES, agree },
	{ MLX5_MANAGE_PAGES, agree },
	{ MLX5_SET_HCA_CAP, agree },
	{ MLX5_QUERY_ISSI, card_command__query_interface },
	{ MLX5_SET_ISSI, agree },
	{ MLX5_CREATE_MKEY, card_command__create, KIND_MKEY },
	{ MLX5_QUERY_MKEY, card_command__query, KIND_MKEY },
	{ MLX5_DESTROY_MKEY, card_command__destroy, KIND_MKEY },
	{ MLX5_QUERY_SPECIAL_CONTEXTS, card_command__query_special_keys },
	{ MLX5_CREATE_EQ, card_command__create, KIND_EQ },
	{ MLX5_DESTROY_EQ, card_command__destroy, KIND_EQ },
	{ MLX5_QUERY_EQ, card_command__query, KIND_EQ },
	{ MLX5_CREATE_CQ, card_command__create, KIND_CQ },
	{ MLX5_DESTROY_CQ, card_command__destroy, KIND_CQ },
	{ MLX5_QUERY_CQ, card_command__query, KIND_CQ },
	{ MLX5_MODIFY_CQ, card_command__modify_cq, KIND_CQ },
	{ MLX5_CREATE_QP, card_command__create, KIND_QP },
	{ MLX5_DESTROY_QP, card_command__destroy, KIND_QP },
	{ MLX5_RST2INIT_QP, card_command__modify_qp, KIND_QP },
	{ MLX5_INIT2RTR_QP, card_command__modify_qp, KIND_QP },
	{ MLX5_RTR2RTS_QP, card_command__modify_qp, KIND_QP },
	{ MLX5_RTS2RTS_QP, card_command__modify_qp, KIND_QP },
	{ MLX5_2ERR_QP, card_command__modify_qp, KIND_QP },
	{ MLX5_2RST_QP, card_command__modify_qp, KIND_QP },
	{ MLX5_QUERY_QP, card_command__query, KIND_QP },
	{ MLX5_MAD_IFC, card_command__answer_mad },
	{ MLX5_INIT2INIT_QP, card_command__modify_qp, KIND_QP },
	{ MLX5_CREATE_XRC_SRQ, card_command__create, KIND_XRC_SRQ },
	{ MLX5_DESTROY_XRC_SRQ, card_command__destroy, KIND_XRC_SRQ },
	{ MLX5_QUERY_XRC_SRQ, card_command__query, KIND_XRC_SRQ },
	{ MLX5_ARM_XRC_SRQ, card_command__arm_xrc_srq, KIND_XRC_SRQ },
	{ MLX5_QUERY_VPORT_STATE, card_command__query_link },
	{ MLX5_MODIFY_VPORT_STATE, agree },
	{ MLX5_QUERY_NIC_VPORT_CONTEXT, card_command__query_ethernet_port },
	{ MLX5_MODIFY_NIC_VPORT_CONTEXT, agree },
	{ MLX5_QUERY_ROCE_ADDRESS, card_command__query_roce_address },
	{ MLX5_SET_ROCE_ADDRESS, card_command__set_roce_address },
	{ MLX5_QUERY_HCA_VPORT_CONTEXT, card_command__query_ib_port },
	{ MLX5_MODIFY_HCA_VPORT_CONTEXT, agree },
	{ MLX5_QUERY_HCA_VPORT_GID, card_command__query_gid },
	{ MLX5_QUERY_HCA_VPORT_PKEY, card_command__query_pkey },
	{ MLX5_QUERY_VPORT_COUNTER, agree },
	{ MLX5_ALLOC_Q_COUNTER, card_command__create, KIND_Q_COUNTER },
	{ MLX5_DEALLOC_Q_COUNTER, card_command__destroy, KIND_Q_COUNTER },
	{ MLX5_QUERY_Q_COUNTER, agree },
	{ MLX5_ALLOC_PD, card_command__create, KIND_PD },
	{ MLX5_DEALLOC_PD, card_command__destroy, KIND_PD },
	{ MLX5_ALLOC_UAR, card_command__create, KIND_UAR },
	{ MLX5_DEALLOC_UAR, card_command__destroy, KIND_UAR },
	{ MLX5_ACCESS_REG, card_command__access_register },
	{ MLX5_ATTACH_TO_MCG, agree, KIND_QP },
	{ MLX5_DETACH_FROM_MCG, agree, KIND_QP },
	{ MLX5_NOP, agree },
	{ MLX5_ALLOC_XRCD, card_command__create, KIND_XRCD },
	{ MLX5_DEALLOC_XRCD, card_command__destroy, KIND_XRCD },
	{ MLX5_ALLOC_TRANSPORT_DOMAIN, card_command__create, KIND_TRANSPORT_DOMAIN },
	{ MLX5_DEALLOC_TRANSPORT_DOMAIN, card_command__destroy, KIND_TRANSPORT_DOMAIN },
	{ MLX5_QUERY_LAG, agree },
	{ MLX5_CREATE_TIR, card_command__create, KIND_TIR },
	{ MLX5_MODIFY_TIR, agree, KIND_TIR },
	{ MLX5_DESTROY_TIR, card_command__destroy, KIND_TIR },
	{ MLX5_QUERY_TIR, card_command__query, KIND_TIR },
	{ MLX5_CREATE_SQ, card_command__create, KIND_SQ },
	{ MLX5_MODIFY_SQ, card_command__modify_queue, KIND_SQ },
	{ MLX5_DESTROY_SQ, card_command__destroy, KIND_SQ },
	{ MLX5_QUERY_SQ, card_command__query, KIND_SQ },
	{ MLX5_CREATE_RQ, card_command__create, KIND_RQ },
	{ MLX5_MODIFY_RQ, card_command__modify_queue, KIND_RQ },
	{ MLX5_DESTROY_RQ, card_command__destroy, KIND_RQ },
	{ MLX5_QUERY_RQ, card_command__query, KIND_RQ },
	{ MLX5_CREATE_RMP, card_command__create, KIND_RMP },
	{ MLX5_MODIFY_RMP, card_command__modify_queue, KIND_RMP },
	{ MLX5_DESTROY_RMP, card_command__destroy, KIND_RMP },
	{ MLX5_QUERY_RMP, card_command__query, KIND_RMP },
	{ MLX5_CREATE_TIS, card_command__create, KIND_TIS },
	{ MLX5_MODIFY_TIS, agree, KIND_TIS },
	{ MLX5_DESTROY_TIS, card_command__destroy, KIND_TIS },
	{ MLX5_QUERY_TIS, card_command__query, KIND_TIS },
	{ MLX5_CREATE_RQT, card_command__create, KIND_RQT },
	{ MLX5_MODIFY_RQT, agree, KIND_RQT },
	{ MLX5_DESTROY_RQT, card_command__destroy, KIND_RQT },
	{ MLX5_SET_FLOW_TABLE_ROOT, agree },
	{ MLX5_CREATE_FLOW_TABLE, card_command__create, KIND_FLOW_TABLE },
	{ MLX5_DESTROY_FLOW_TABLE, card_command__destroy, KIND_FLOW_TABLE },
	{ MLX5_CREATE_FLOW_GROUP, card_command__create, KIND_FLOW_GROUP },
	{ MLX5_DESTROY_FLOW_GROUP, card_command__destroy, KIND_FLOW_GROUP },
	{ MLX5_SET_FLOW_TABLE_ENTRY, agree, KIND_FLOW_TABLE },
	{ MLX5_DELETE_FLOW_TABLE_ENTRY, agree, KIND_FLOW_TABLE },
	{ MLX5_ALLOC_FLOW_COUNTER, card_command__create, KIND_FLOW_COUNTER },
	{ MLX5_DEALLOC_FLOW_COUNTER, card_command__destroy, KIND_FLOW_COUNTER },
	{ MLX5_QUERY_FLOW_COUNTER, agree },
	{ MLX5_MODIFY_FLOW_TABLE, agree, KIND_FLOW_TABLE },
	{ MLX5_CREATE_UCTX, card_command__create, KIND_USER_CONTEXT },
	{ MLX5_DESTROY_UCTX, card_command__destroy, KIND_USER_CONTEXT },
	{ MLX5_CREATE_UMEM, card_command__create, KIND_UMEM },
	{ MLX5_DESTROY_UMEM, card_command__destroy, KIND_UMEM },
};

static int parse_command(const char *text, uint16_t *opcode)
{
	g_autofree char *name = g_ascii_strup(text, -1);
	struct suggestion suggestion = { name };
	g_autofree char *hint = NULL;
	uint64_t number;

	if (text__parse_number(text, &number) && number <= UINT16_MAX) {
		*opcode = number;
		return 0;
	}
	for (const struct constant *known = mlx5_commands.constants; known->name; known++) {
		if (!strcmp(known->name, name)) {
			*opcode = known->value;
			return 0;
		}
		suggestion__offer(&suggestion, known->name);
	}
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "the mlx5 model has no command '%s'%s; give a name or a 16-bit opcode",
		    text, hint);
}

int mlx5_refusal__parse(const char *text, struct mlx5_refusal *refusal)
{
	g_autofree char *printable = text__printable(text);
	g_auto(GStrv) parts = g_strsplit(printable, ":", 0);
	uint64_t status, syndrome;
	int err;

	if (g_strv_length(parts) != 3)
		return fail(-EINVAL,
			    "'%s' is not COMMAND:STATUS:SYNDROME, as in RTR2RTS_QP:0x3:0x4bb88f",
			    printable);
	*refusal = (struct mlx5_refusal){ 0 };
	err = parse_command(parts[0], &refusal->opcode);
	if (err)
		return err;
	if (!text__parse_number(parts[1], &status) || !status || status > UINT8_MAX)
		return fail(-EINVAL, "the status '%s' is not a number from 0x1 to 0xff", parts[1]);
	if (!text__parse_number(parts[2], &syndrome) || syndrome > UINT32_MAX)
		return fail(-EINVAL, "the syndrome '%s' is not a number from 0 to 0xffffffff",
			    parts[2]);
	refusal->status = status;
	refusal->syndrome = syndrome;
	return 0;
}

static enum command_status status_of(enum refusal refusal)
{
	switch (refusal) {
	case ACCEPTED:
		break;
	case REFUSED_UNKNOWN_COMMAND:
		return STATUS_BAD_OPERATION;
	case REFUSED_REQUEST_SIZE:
	case REFUSED_TOO_FEW_PAGES:
		return STATUS_BAD_INPUT_LENGTH;
	case REFUSED_REPLY_SIZE:
		return STATUS_BAD_OUTPUT_LENGTH;
	case REFUSED_NO_SUCH_OBJECT:
		return STATUS_BAD_RESOURCE;
	case REFUSED_IN_USE:
	case REFUSED_QUEUE_STATE:
		return STATUS_BAD_RESOURCE_STATE;
	case REFUSED_TOO_MANY:
		return STATUS_OVER_LIMIT;
	case REFUSED_NO_MEMORY:
		return STATUS_NO_RESOURCES;
	case REFUSED_OUT_OF_RANGE:
	case REFUSED_PATH_MTU:
		return STATUS_BAD_PARAMETER;
	case REFUSED_QP_STATE:
		return STATUS_BAD_QP_STATE;
	}
	return STATUS_OK;
}

void card__refuse(struct bytes out, enum refusal refusal)
{
	bytes__set(out, REPLY_STATUS, status_of(refusal));
	bytes__set(out, REPLY_SYNDROME, refusal);
}

static const struct command_type *find_type(uint16_t opcode)
{
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
		if (types[i].opcode == opcode)
			return &types[i];
	return NULL;
}

static bool applies(const struct mlx5_refusal *refusal, const struct card_command *command)
{
	for (const struct mlx5_condition *each = refusal->conditions; each->field; each++)
		if (bytes__get(command->in, each->field) - each->low > each->high - each->low)
			return false;
	return refusal->opcode == command->opcode;
}

/* Of several for one command, the last holds. */
static const struct mlx5_refusal *chosen_refusal(const struct card_command *command)
{
	const struct mlx5_config *config = command->card->config;

	for (size_t i = config->refusal_count; command->of_program && i--;)
		if (applies(&config->refusals[i], command))
			return &config->refusals[i];
	return NULL;
}

static enum refusal refuse_unknown(struct card_command *command)
{
	struct bytes reported = BYTES_OF(command->card->reported_opcodes);

	if (!bytes__get(reported, BITS(command->opcode, 1)))
		notice("the mlx5 model does not know command %#x, and refuses it", command->opcode);
	bytes__set(reported, BITS(command->opcode, 1), true);
	return REFUSED_UNKNOWN_COMMAND;
}

static void trace(const struct card_command *command)
{
	notice("mlx5: %s (%#x) of %s, modifier %#x, word 2 %#x: status %#x, syndrome %#x, word 2 %#x",
	       constant_set__name(&mlx5_commands, command->opcode) ?: "unknown", command->opcode,
	       command->of_program ? "a program" : "the kernel", command->modifier,
	       (uint32_t)bytes__get(command->in, BYTES(8, 4)),
	       (uint32_t)bytes__get(command->out, REPLY_STATUS),
	       (uint32_t)bytes__get(command->out, REPLY_SYNDROME),
	       (uint32_t)bytes__get(command->out, BYTES(8, 4)));
}

void card__execute(struct card *card, struct bytes in, struct bytes out)
{
	uint16_t opcode = bytes__get(in, REQUEST_OPCODE), user = bytes__get(in, REQUEST_USER);
	const struct command_type *type = find_type(opcode);
	struct card_command command = {
		.card = card,
		.in = in,
		.out = out,
		.opcode = opcode,
		.modifier = bytes__get(in, REQUEST_MODIFIER),
		.kind = type ? type->kind : KIND_NONE,
		.of_program = user && user != SHARED_USER,
	};
	bool creates = type && type->handler == card_command__create;
	const struct mlx5_refusal *chosen;

	if (creates) {
		command.of_program |= card_command__creates_for_program(&command);
	} else if (command.kind) {
		command.object = card_command__find_named(&command);
		command.of_program |= command.object && command.object->of_program;
	}
	chosen = chosen_refusal(&command);
	if (chosen) {
		bytes__set(out, REPLY_STATUS, chosen->status);
		bytes__set(out, REPLY_SYNDROME, chosen->syndrome);
		if (*chosen->recorded && g_hash_table_add(card->played, (void *)chosen))
			notice("played back from the recording: %s", chosen->recorded);
	} else if (!type) {
		card__refuse(out, refuse_unknown(&command));
	} else if (command.kind && !creates && !command.object) {
		card__refuse(out, REFUSED_NO_SUCH_OBJECT);
	} else {
		card__refuse(out, type->handler(&command));
	}
	if (card->tracing)
		trace(&command);
}
