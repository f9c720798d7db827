/* Turns a call's ring record into a raw call, and withholds the bytes that must not be stored. */
#include "capture/parts.h"

#include <glib.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>

#define INVOKE_WRITE METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)

G_STATIC_ASSERT((int)RING_ROUTE_WRITE == ROUTE_WRITE && (int)RING_ROUTE_IOCTL == ROUTE_IOCTL &&
		(int)RING_ROUTE_CM == ROUTE_CM && (int)RING_ROUTE_OPEN == ROUTE_OPEN &&
		(int)RING_ROUTE_MMAP == ROUTE_MMAP && (int)RING_ROUTE_CLOSE == ROUTE_CLOSE);

#define SIZES(command, request, reply)                                        \
	[IB_USER_VERBS_CMD_##command] = { sizeof(struct ib_uverbs_##request), \
					  sizeof(struct ib_uverbs_##reply##_resp) }

/* A plain write does not say where the driver's data starts: it follows the core's struct. */
static const uint16_t core_sizes[][2] = {
	SIZES(GET_CONTEXT, get_context, get_context),
	SIZES(QUERY_DEVICE, query_device, query_device),
	SIZES(QUERY_PORT, query_port, query_port),
	SIZES(ALLOC_PD, alloc_pd, alloc_pd),
	SIZES(CREATE_AH, create_ah, create_ah),
	SIZES(REG_MR, reg_mr, reg_mr),
	SIZES(REREG_MR, rereg_mr, rereg_mr),
	SIZES(ALLOC_MW, alloc_mw, alloc_mw),
	SIZES(CREATE_CQ, create_cq, create_cq),
	SIZES(RESIZE_CQ, resize_cq, resize_cq),
	SIZES(CREATE_QP, create_qp, create_qp),
	SIZES(QUERY_QP, query_qp, query_qp),
	SIZES(OPEN_QP, open_qp, create_qp),
	SIZES(CREATE_SRQ, create_srq, create_srq),
	SIZES(CREATE_XSRQ, create_xsrq, create_srq),
	SIZES(OPEN_XRCD, open_xrcd, open_xrcd),
	[IB_USER_VERBS_CMD_MODIFY_QP] = { sizeof(struct ib_uverbs_modify_qp), 0 },
	[IB_USER_VERBS_CMD_MODIFY_SRQ] = { sizeof(struct ib_uverbs_modify_srq), 0 },
};

static size_t read_parts(const uint8_t *at, const uint8_t *end, struct raw_part *parts)
{
	size_t count = 0;

	while (count < RAW_MAX_PARTS && end - at >= (ptrdiff_t)sizeof(struct ring_part)) {
		const struct ring_part *part = (const void *)at;
		uint32_t kept = part->kept & ~RING_PART_OUT;

		at += sizeof(*part);
		if (kept > end - at)
			break;
		parts[count++] = (struct raw_part){
			.id = part->id,
			.direction = part->kept & RING_PART_OUT ? DIRECTION_OUT : DIRECTION_IN,
			.size = part->size,
			.kept = kept,
			.data = at,
		};
		at += MIN((kept + 7) & ~7, end - at);
	}
	return count;
}

static size_t split_driver_data(uint32_t command, struct raw_part *parts, size_t count)
{
	size_t total = count;

	if (command >= G_N_ELEMENTS(core_sizes) || !core_sizes[command][DIRECTION_IN])
		return count;
	for (struct raw_part *part = parts; part < parts + count && total < RAW_MAX_PARTS; part++) {
		uint32_t core = core_sizes[command][part->direction];

		if (part->size <= core)
			continue;
		parts[total++] = (struct raw_part){
			.id = part->direction == DIRECTION_IN ? PART_DRIVER_REQUEST :
								PART_DRIVER_REPLY,
			.direction = part->direction,
			.size = part->size - core,
			.data = part->data,
		};
		part->size = core;
		part->kept = MIN(part->kept, core);
	}
	return total;
}

/* How many bytes of the attribute @id the fields of @list reach. */
static uint32_t extent(const struct field *list, uint16_t id)
{
	uint32_t end = 0;

	for_each_field(field, list) {
		const struct place *place = &field->at[FORM_METHOD];

		if (place->size && place->part == id)
			end = MAX(end, (uint32_t)place->offset + place->size);
	}
	return end;
}

/*
 * An attribute that no field names may be a key, or a buffer that the kernel has yet to fill; and
 * the kernel may fill only the start of one.
 */
static size_t trim_attributes(const struct verb *verb, uint32_t method, struct raw_part *parts,
			      size_t count)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		struct raw_part part = parts[i];

		if (part.direction == DIRECTION_OUT) {
			uint32_t reach = verb ? extent(verb->reply, part.id) : 0;

			/* A handle that is no new one was already kept as an input. */
			if (!part.size && !reach)
				continue;
			if (part.size)
				part.kept = MIN(part.kept, reach);
		} else if (!verb || wire__is_output(method, part.id) ||
			   (part.size > sizeof(uint64_t) && !extent(verb->args, part.id))) {
			part.kept = 0;
		}
		parts[total++] = part;
	}
	return total;
}

/* The reply to a query for paths has room for more of them than the kernel writes. */
static void trim_paths(struct raw_part *parts, size_t count)
{
	struct rdma_ucm_query_path_resp reply;
	struct rdma_ucm_query query;

	if (count < 2 || parts[0].kept < sizeof(query) || parts[1].kept < sizeof(reply))
		return;
	memcpy(&query, parts[0].data, sizeof(query));
	memcpy(&reply, parts[1].data, sizeof(reply));
	if (query.option == RDMA_USER_CM_QUERY_PATH)
		parts[1].kept = MIN(parts[1].kept,
				    sizeof(reply) + reply.num_paths * sizeof(reply.path_data[0]));
}

static void withhold_all_but_command(const struct raw_call *call, struct raw_part *parts)
{
	for (size_t i = 0; i < call->part_count; i++)
		if (call->route != ROUTE_IOCTL || parts[i].id != PART_WRITE_COMMAND)
			parts[i].kept = 0;
}

const struct verb *parts__unpack(const struct ring_call *record, size_t size, struct raw_call *call,
				 struct raw_part parts[static RAW_MAX_PARTS], enum form *form)
{
	const struct verb *verb;

	call->route = record->route;
	call->command = record->command;
	call->file = record->file;
	call->err = record->err;
	call->duration_ns = record->duration;
	call->parts = parts;
	call->part_count =
		read_parts((const void *)(record + 1), (const uint8_t *)record + size, parts);
	verb = wire__identify(call, form);

	if (call->route > ROUTE_CM)
		return verb;
	if (call->route == ROUTE_IOCTL && call->command != INVOKE_WRITE)
		call->part_count = trim_attributes(verb, call->command, parts, call->part_count);
	else if (!verb)
		withhold_all_but_command(call, parts);
	else if (call->route == ROUTE_WRITE)
		call->part_count = split_driver_data(call->command, parts, call->part_count);
	else if (call->route == ROUTE_CM && call->command == RDMA_USER_CM_CMD_QUERY)
		trim_paths(parts, call->part_count);
	return verb;
}
