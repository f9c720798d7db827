// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Carries out a ConnectX-3's commands. It keeps what the driver will read back, and lets every
 * other command succeed: what a card would refuse, this accepts.
 */
#include <linux/mlx4/cmd.h>
#include <linux/mlx4/qp.h>
#include <linux/moduleparam.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "mlx4.h"

#define OBJECT_NUMBER 0xffffff
#define EVENT_QUEUE_NUMBER 0x3ff
#define UNMAP_EVENTS BIT(31)
#define VARIANT_RESIZE 0
#define AUXILIARY_PAGES 16
#define SRQ_LIMIT_AT 0x1c
#define SRQ_CONTEXT_BYTES 0x40

/* A transition's mailbox has the mask of the optional fields that it sets, then the context. */
#define QP_CONTEXT_AT 8
#define QP_BYTES (QP_CONTEXT_AT + sizeof(struct mlx4_qp_context))
#define QP_FIELD(name)                                          \
	QP_CONTEXT_AT + offsetof(struct mlx4_qp_context, name), \
		sizeof_field(struct mlx4_qp_context, name)

/* A transition sets these bits of a field if it is @opcode, or has @option in its mask. */
static const struct qp_field {
	u8 at, size;
	u32 bits; /* 0 for the whole field */
	u32 option;
	u16 opcode;
} qp_fields[] = {
	{ QP_FIELD(mtu_msgmax), .opcode = MLX4_CMD_INIT2RTR_QP },
	{ QP_FIELD(remote_qpn), .opcode = MLX4_CMD_INIT2RTR_QP },
	{ QP_FIELD(rnr_nextrecvpsn), 0xffffff, .opcode = MLX4_CMD_INIT2RTR_QP },
	{ QP_FIELD(next_send_psn), .opcode = MLX4_CMD_RTR2RTS_QP },
	{ QP_FIELD(qkey), 0, MLX4_QP_OPTPAR_Q_KEY },
	{ QP_FIELD(rnr_nextrecvpsn), 0x1f << 24, MLX4_QP_OPTPAR_RNR_TIMEOUT },
	{ QP_FIELD(params1), 7 << 13, MLX4_QP_OPTPAR_RNR_RETRY },
	{ QP_FIELD(params1), 7 << 16, MLX4_QP_OPTPAR_RETRY_COUNT },
	{ QP_FIELD(params1), 7 << 21, MLX4_QP_OPTPAR_SRA_MAX },
	{ QP_FIELD(params2), 7 << 21, MLX4_QP_OPTPAR_RRA_MAX },
	{ QP_FIELD(params2), MLX4_QP_BIT_RRE, MLX4_QP_OPTPAR_RRE },
	{ QP_FIELD(params2), MLX4_QP_BIT_RWE, MLX4_QP_OPTPAR_RWE },
	{ QP_FIELD(params2), MLX4_QP_BIT_RAE, MLX4_QP_OPTPAR_RAE },
	{ QP_FIELD(pri_path.pkey_index), 0, MLX4_QP_OPTPAR_PKEY_INDEX },
	{ QP_FIELD(pri_path.ackto), 0, MLX4_QP_OPTPAR_ACK_TIMEOUT },
	{ QP_FIELD(pri_path.sched_queue), 0, MLX4_QP_OPTPAR_SCHED_QUEUE },
	{ QP_FIELD(pri_path.grh_mylmc), 0, MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH },
	{ QP_FIELD(pri_path.rlid), 0, MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH },
	{ QP_FIELD(pri_path.mgid_index), 0, MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH },
	{ QP_FIELD(pri_path.static_rate), 0, MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH },
	{ QP_FIELD(pri_path.hop_limit), 0, MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH },
	{ QP_FIELD(pri_path.tclass_flowlabel), 0, MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH },
	{ QP_FIELD(pri_path.rgid), 0, MLX4_QP_OPTPAR_PRIMARY_ADDR_PATH },
	{ QP_FIELD(alt_path), 0, MLX4_QP_OPTPAR_ALT_ADDR_PATH },
};

/* Copies of the mailboxes that described objects, by number. */
struct store {
	struct xarray copies;
	size_t bytes;
};

static struct store qps = { XARRAY_INIT(qps.copies, 0), QP_BYTES };
static struct store srqs = { XARRAY_INIT(srqs.copies, 0), SRQ_CONTEXT_BYTES };
static struct store multicast_groups = { XARRAY_INIT(multicast_groups.copies, 0), MAILBOX_BYTES };

static void store__drop(struct store *store, u32 number)
{
	kfree(xa_erase(&store->copies, number));
}

static enum status store__keep(struct store *store, u32 number, const u8 *mailbox)
{
	u8 *copy = kmemdup(mailbox, store->bytes, GFP_KERNEL);

	store__drop(store, number);
	if (copy && !xa_insert(&store->copies, number, copy, GFP_KERNEL))
		return STATUS_OK;
	kfree(copy);
	return STATUS_INTERNAL_ERROR;
}

/* An object that was never described reads as zeroes. */
static void store__read(struct store *store, u32 number, u8 *mailbox)
{
	const u8 *copy = xa_load(&store->copies, number);

	if (copy)
		memcpy(mailbox, copy, store->bytes);
	else
		memset(mailbox, 0, store->bytes);
}

static void store__empty(struct store *store)
{
	unsigned long number;
	u8 *copy;

	xa_for_each(&store->copies, number, copy) store__drop(store, number);
}

static void copy_field(const struct qp_field *field, u8 *to, const u8 *from)
{
	if (field->bits)
		mailbox__put(to, field->at, field->size,
			     (mailbox__get(to, field->at, field->size) & ~field->bits) |
				     (mailbox__get(from, field->at, field->size) & field->bits));
	else
		memcpy(to + field->at, from + field->at, field->size);
}

static enum status move_qp(u32 number, u16 opcode, const u8 *request)
{
	static const struct qp_field state = { QP_FIELD(flags) };
	u32 options = mailbox__get(request, 0, 4);
	u8 *qp = xa_load(&qps.copies, number);

	if (!qp)
		return store__keep(&qps, number, request);
	copy_field(&state, qp, request);
	for (size_t i = 0; i < ARRAY_SIZE(qp_fields); i++)
		if (qp_fields[i].opcode == opcode || qp_fields[i].option & options)
			copy_field(&qp_fields[i], qp, request);
	return STATUS_OK;
}

static enum status arm_srq(u32 number, u16 limit)
{
	u8 *srq = xa_load(&srqs.copies, number);

	if (!srq)
		return STATUS_BAD_RESOURCE;
	mailbox__put(srq, SRQ_LIMIT_AT, 2, limit);
	return STATUS_OK;
}

static u8 *mailbox_at(u64 address)
{
	/* With SR-IOV, the low bits name the function whose memory it is. */
	return memory__at(address & PAGE_MASK);
}

/* With SR-IOV, even the physical function's own mailboxes are fetched by command. */
static enum status copy_mailbox(const struct command *command)
{
	u8 *from = mailbox_at(command->input), *to = mailbox_at(command->output);

	if (!from || !to || command->modifier > MAILBOX_BYTES)
		return STATUS_BAD_PARAMETER;
	memmove(to, from, command->modifier);
	return STATUS_OK;
}

static enum status answer_mad(const struct command *command)
{
	u8 *request = mailbox_at(command->input), *reply = mailbox_at(command->output);

	if (!request || !reply)
		return STATUS_BAD_PARAMETER;
	identity__answer_mad(request, reply);
	return STATUS_OK;
}

/* The commands that fill a mailbox. */
static enum status execute_query(const struct command *command)
{
	u32 number = command->modifier & OBJECT_NUMBER;
	u8 *reply = mailbox_at(command->output);

	if (!reply)
		return STATUS_BAD_PARAMETER;
	switch (command->opcode) {
	case MLX4_CMD_QUERY_FW:
		identity__firmware(reply);
		break;
	case MLX4_CMD_QUERY_DEV_CAP:
		identity__device(reply);
		break;
	case MLX4_CMD_QUERY_PORT:
		identity__port(reply);
		break;
	case MLX4_CMD_QUERY_QP:
		store__read(&qps, number, reply);
		break;
	case MLX4_CMD_QUERY_SRQ:
		store__read(&srqs, number, reply);
		break;
	case MLX4_CMD_READ_MCG:
		store__read(&multicast_groups, number, reply);
		break;
	}
	return STATUS_OK;
}

/* The commands that bring a mailbox. */
static enum status execute_request(const struct command *command)
{
	u32 number = command->modifier & OBJECT_NUMBER;
	const u8 *request = mailbox_at(command->input);

	if (!request)
		return STATUS_BAD_PARAMETER;
	switch (command->opcode) {
	case MLX4_CMD_MAP_ICM:
		return memory__map(request, command->modifier);
	case MLX4_CMD_INIT_HCA:
		memory__set_layout(request);
		return STATUS_OK;
	case MLX4_CMD_SW2HW_MPT:
		return memory__store_region(number, request);
	case MLX4_CMD_SW2HW_EQ:
		return queue__create(QUEUE_EVENTS, number & EVENT_QUEUE_NUMBER, request);
	case MLX4_CMD_SW2HW_CQ:
		return queue__create(QUEUE_COMPLETIONS, number, request);
	case MLX4_CMD_MODIFY_CQ:
		return command->variant == VARIANT_RESIZE ? queue__resize(number, request) :
							    STATUS_OK;
	case MLX4_CMD_SW2HW_SRQ:
		return store__keep(&srqs, number, request);
	case MLX4_CMD_WRITE_MCG:
		return store__keep(&multicast_groups, number, request);
	default:
		return move_qp(number, command->opcode, request);
	}
}

static ushort refused_opcode;
module_param(refused_opcode, ushort, 0644);
MODULE_PARM_DESC(refused_opcode, "a command to answer with \"bad operation\", or 0");

enum status firmware__execute(struct command *command)
{
	u32 number = command->modifier & OBJECT_NUMBER;

	if (command->opcode == refused_opcode)
		return STATUS_BAD_OPERATION;
	switch (command->opcode) {
	case MLX4_CMD_QUERY_FW:
	case MLX4_CMD_QUERY_DEV_CAP:
	case MLX4_CMD_QUERY_PORT:
	case MLX4_CMD_QUERY_QP:
	case MLX4_CMD_QUERY_SRQ:
	case MLX4_CMD_READ_MCG:
		return execute_query(command);
	case MLX4_CMD_MAP_ICM:
	case MLX4_CMD_INIT_HCA:
	case MLX4_CMD_SW2HW_MPT:
	case MLX4_CMD_SW2HW_EQ:
	case MLX4_CMD_SW2HW_CQ:
	case MLX4_CMD_MODIFY_CQ:
	case MLX4_CMD_SW2HW_SRQ:
	case MLX4_CMD_WRITE_MCG:
	case MLX4_CMD_RST2INIT_QP ... MLX4_CMD_SQD2RTS_QP:
	case MLX4_CMD_INIT2INIT_QP:
	case MLX4_CMD_SQD2SQD_QP:
		return execute_request(command);
	case MLX4_CMD_ACCESS_MEM:
		return copy_mailbox(command);
	case MLX4_CMD_MAD_IFC:
		return answer_mad(command);
	case MLX4_CMD_ARM_SRQ:
		return arm_srq(number, command->input);
	case MLX4_CMD_SET_ICM_SIZE:
		command->output = AUXILIARY_PAGES;
		break;
	case MLX4_CMD_MGID_HASH:
		command->output = 0;
		break;
	case MLX4_CMD_UNMAP_ICM:
		memory__unmap(command->input, command->modifier);
		break;
	case MLX4_CMD_MAP_EQ:
		if (!(command->modifier & UNMAP_EVENTS))
			queue__take_command_events(number & EVENT_QUEUE_NUMBER);
		break;
	case MLX4_CMD_HW2SW_EQ:
		queue__destroy(QUEUE_EVENTS, number & EVENT_QUEUE_NUMBER);
		break;
	case MLX4_CMD_HW2SW_CQ:
		queue__destroy(QUEUE_COMPLETIONS, number);
		break;
	case MLX4_CMD_HW2SW_SRQ:
		store__drop(&srqs, number);
		break;
	case MLX4_CMD_2RST_QP:
		store__drop(&qps, number);
		break;
	case MLX4_CMD_CLOSE_HCA:
		firmware__reset();
		break;
	}
	return STATUS_OK;
}

void firmware__reset(void)
{
	store__empty(&qps);
	store__empty(&srqs);
	store__empty(&multicast_groups);
	queues__reset();
}
