/* Knows the firmware's commands by name and number, and decides who answers each. */
#include <errno.h>
#include <string.h>

#include "util/error.h"
#include "util/text.h"
#include "vm/mlx5/firmware.h"

enum {
	REQUEST_OPCODE = BYTES(0, 2),
	REQUEST_USER = BYTES(2, 2),
	REQUEST_MODIFIER = BYTES(6, 2),
	REPLY_STATUS = BYTES(0, 1),
	REPLY_SYNDROME = BYTES(4, 4),
	/* The kernel's own commands have user 0, or this for what it lets programs use. */
	SHARED_USER = 0xffff,
};

/* For a setting that changes nothing here, or a query whose answer is all zeroes. */
static enum refusal agree(struct card_command *command G_GNUC_UNUSED)
{
	return ACCEPTED;
}

/* A command with a kind creates such an object, or else names one that must exist. */
static const struct command_type {
	uint16_t opcode;
	const char *name;
	command_handler *handler;
	enum object_kind kind;
} types[] = {
	{ 0x100, "QUERY_HCA_CAP", card_command__query_capabilities },
	{ 0x101, "QUERY_ADAPTER", card_command__query_adapter },
	{ 0x102, "INIT_HCA", agree },
	{ 0x103, "TEARDOWN_HCA", agree },
	{ 0x104, "ENABLE_HCA", agree },
	{ 0x105, "DISABLE_HCA", agree },
	{ 0x107, "QUERY_PAGES", agree },
	{ 0x108, "MANAGE_PAGES", agree },
	{ 0x109, "SET_HCA_CAP", agree },
	{ 0x10a, "QUERY_ISSI", card_command__query_interface },
	{ 0x10b, "SET_ISSI", agree },
	{ 0x200, "CREATE_MKEY", card_command__create, KIND_MKEY },
	{ 0x201, "QUERY_MKEY", card_command__query, KIND_MKEY },
	{ 0x202, "DESTROY_MKEY", card_command__destroy, KIND_MKEY },
	{ 0x203, "QUERY_SPECIAL_CONTEXTS", card_command__query_special_keys },
	{ 0x301, "CREATE_EQ", card_command__create, KIND_EQ },
	{ 0x302, "DESTROY_EQ", card_command__destroy, KIND_EQ },
	{ 0x303, "QUERY_EQ", card_command__query, KIND_EQ },
	{ 0x400, "CREATE_CQ", card_command__create, KIND_CQ },
	{ 0x401, "DESTROY_CQ", card_command__destroy, KIND_CQ },
	{ 0x402, "QUERY_CQ", card_command__query, KIND_CQ },
	{ 0x403, "MODIFY_CQ", card_command__modify_cq, KIND_CQ },
	{ 0x500, "CREATE_QP", card_command__create, KIND_QP },
	{ 0x501, "DESTROY_QP", card_command__destroy, KIND_QP },
	{ 0x502, "RST2INIT_QP", card_command__modify_qp, KIND_QP },
	{ 0x503, "INIT2RTR_QP", card_command__modify_qp, KIND_QP },
	{ 0x504, "RTR2RTS_QP", card_command__modify_qp, KIND_QP },
	{ 0x505, "RTS2RTS_QP", card_command__modify_qp, KIND_QP },
	{ 0x507, "2ERR_QP", card_command__modify_qp, KIND_QP },
	{ 0x50a, "2RST_QP", card_command__modify_qp, KIND_QP },
	{ 0x50b, "QUERY_QP", card_command__query, KIND_QP },
	{ 0x50d, "MAD_IFC", card_command__answer_mad },
	{ 0x50e, "INIT2INIT_QP", card_command__modify_qp, KIND_QP },
	{ 0x705, "CREATE_XRC_SRQ", card_command__create, KIND_XRC_SRQ },
	{ 0x706, "DESTROY_XRC_SRQ", card_command__destroy, KIND_XRC_SRQ },
	{ 0x707, "QUERY_XRC_SRQ", card_command__query, KIND_XRC_SRQ },
	{ 0x708, "ARM_XRC_SRQ", card_command__arm_xrc_srq, KIND_XRC_SRQ },
	{ 0x750, "QUERY_VPORT_STATE", card_command__query_link },
	{ 0x751, "MODIFY_VPORT_STATE", agree },
	{ 0x754, "QUERY_NIC_VPORT_CONTEXT", card_command__query_ethernet_port },
	{ 0x755, "MODIFY_NIC_VPORT_CONTEXT", agree },
	{ 0x760, "QUERY_ROCE_ADDRESS", card_command__query_roce_address },
	{ 0x761, "SET_ROCE_ADDRESS", card_command__set_roce_address },
	{ 0x762, "QUERY_HCA_VPORT_CONTEXT", card_command__query_ib_port },
	{ 0x763, "MODIFY_HCA_VPORT_CONTEXT", agree },
	{ 0x764, "QUERY_HCA_VPORT_GID", card_command__query_gid },
	{ 0x765, "QUERY_HCA_VPORT_PKEY", card_command__query_pkey },
	{ 0x770, "QUERY_VPORT_COUNTER", agree },
	{ 0x771, "ALLOC_Q_COUNTER", card_command__create, KIND_Q_COUNTER },
	{ 0x772, "DEALLOC_Q_COUNTER", card_command__destroy, KIND_Q_COUNTER },
	{ 0x773, "QUERY_Q_COUNTER", agree },
	{ 0x800, "ALLOC_PD", card_command__create, KIND_PD },
	{ 0x801, "DEALLOC_PD", card_command__destroy, KIND_PD },
	{ 0x802, "ALLOC_UAR", card_command__create, KIND_UAR },
	{ 0x803, "DEALLOC_UAR", card_command__destroy, KIND_UAR },
	{ 0x805, "ACCESS_REG", card_command__access_register },
	{ 0x806, "ATTACH_TO_MCG", agree, KIND_QP },
	{ 0x807, "DETACH_FROM_MCG", agree, KIND_QP },
	{ 0x80d, "NOP", agree },
	{ 0x80e, "ALLOC_XRCD", card_command__create, KIND_XRCD },
	{ 0x80f, "DEALLOC_XRCD", card_command__destroy, KIND_XRCD },
	{ 0x816, "ALLOC_TRANSPORT_DOMAIN", card_command__create, KIND_TRANSPORT_DOMAIN },
	{ 0x817, "DEALLOC_TRANSPORT_DOMAIN", card_command__destroy, KIND_TRANSPORT_DOMAIN },
	{ 0x842, "QUERY_LAG", agree },
	{ 0x900, "CREATE_TIR", card_command__create, KIND_TIR },
	{ 0x901, "MODIFY_TIR", agree, KIND_TIR },
	{ 0x902, "DESTROY_TIR", card_command__destroy, KIND_TIR },
	{ 0x903, "QUERY_TIR", card_command__query, KIND_TIR },
	{ 0x904, "CREATE_SQ", card_command__create, KIND_SQ },
	{ 0x905, "MODIFY_SQ", card_command__modify_queue, KIND_SQ },
	{ 0x906, "DESTROY_SQ", card_command__destroy, KIND_SQ },
	{ 0x907, "QUERY_SQ", card_command__query, KIND_SQ },
	{ 0x908, "CREATE_RQ", card_command__create, KIND_RQ },
	{ 0x909, "MODIFY_RQ", card_command__modify_queue, KIND_RQ },
	{ 0x90a, "DESTROY_RQ", card_command__destroy, KIND_RQ },
	{ 0x90b, "QUERY_RQ", card_command__query, KIND_RQ },
	{ 0x90c, "CREATE_RMP", card_command__create, KIND_RMP },
	{ 0x90d, "MODIFY_RMP", card_command__modify_queue, KIND_RMP },
	{ 0x90e, "DESTROY_RMP", card_command__destroy, KIND_RMP },
	{ 0x90f, "QUERY_RMP", card_command__query, KIND_RMP },
	{ 0x912, "CREATE_TIS", card_command__create, KIND_TIS },
	{ 0x913, "MODIFY_TIS", agree, KIND_TIS },
	{ 0x914, "DESTROY_TIS", card_command__destroy, KIND_TIS },
	{ 0x915, "QUERY_TIS", card_command__query, KIND_TIS },
	{ 0x916, "CREATE_RQT", card_command__create, KIND_RQT },
	{ 0x917, "MODIFY_RQT", agree, KIND_RQT },
	{ 0x918, "DESTROY_RQT", card_command__destroy, KIND_RQT },
	{ 0x92f, "SET_FLOW_TABLE_ROOT", agree },
	{ 0x930, "CREATE_FLOW_TABLE", card_command__create, KIND_FLOW_TABLE },
	{ 0x931, "DESTROY_FLOW_TABLE", card_command__destroy, KIND_FLOW_TABLE },
	{ 0x933, "CREATE_FLOW_GROUP", card_command__create, KIND_FLOW_GROUP },
	{ 0x934, "DESTROY_FLOW_GROUP", card_command__destroy, KIND_FLOW_GROUP },
	{ 0x936, "SET_FLOW_TABLE_ENTRY", agree, KIND_FLOW_TABLE },
	{ 0x938, "DELETE_FLOW_TABLE_ENTRY", agree, KIND_FLOW_TABLE },
	{ 0x939, "ALLOC_FLOW_COUNTER", card_command__create, KIND_FLOW_COUNTER },
	{ 0x93a, "DEALLOC_FLOW_COUNTER", card_command__destroy, KIND_FLOW_COUNTER },
	{ 0x93b, "QUERY_FLOW_COUNTER", agree },
	{ 0x93c, "MODIFY_FLOW_TABLE", agree, KIND_FLOW_TABLE },
	{ 0xa04, "CREATE_UCTX", card_command__create, KIND_USER_CONTEXT },
	{ 0xa06, "DESTROY_UCTX", card_command__destroy, KIND_USER_CONTEXT },
	{ 0xa08, "CREATE_UMEM", card_command__create, KIND_UMEM },
	{ 0xa0a, "DESTROY_UMEM", card_command__destroy, KIND_UMEM },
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
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
		if (!strcmp(types[i].name, name)) {
			*opcode = types[i].opcode;
			return 0;
		}
		suggestion__offer(&suggestion, types[i].name);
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

/* Of several for one command, the last holds. */
static const struct mlx5_refusal *chosen_refusal(const struct card_command *command)
{
	const struct mlx5_config *config = command->card->config;

	for (size_t i = config->refusal_count; command->of_program && i--;)
		if (config->refusals[i].opcode == command->opcode)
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

static void trace(const struct card_command *command, const struct command_type *type)
{
	notice("mlx5: %s (%#x) of %s, modifier %#x, word 2 %#x: status %#x, syndrome %#x, word 2 %#x",
	       type ? type->name : "unknown", command->opcode,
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
	} else if (!type) {
		card__refuse(out, refuse_unknown(&command));
	} else if (command.kind && !creates && !command.object) {
		card__refuse(out, REFUSED_NO_SUCH_OBJECT);
	} else {
		card__refuse(out, type->handler(&command));
	}
	if (card->tracing)
		trace(&command, type);
}
