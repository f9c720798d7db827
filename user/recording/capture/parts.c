/* Turns a call's ring record into a raw call, and withholds the bytes that must not be stored. */
#include "recording/capture/parts.h"

#include <glib.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>

#include "drivers/driver.h"
#include "newer_abi.h"

#define VENDOR_PARTS (RAW_MAX_PARTS - DIGEST_PARTS)
#define INVOKE_WRITE METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)

G_STATIC_ASSERT((int)RING_ROUTE_WRITE == ROUTE_WRITE && (int)RING_ROUTE_IOCTL == ROUTE_IOCTL &&
		(int)RING_ROUTE_CM == ROUTE_CM && (int)RING_ROUTE_OPEN == ROUTE_OPEN &&
		(int)RING_ROUTE_MMAP == ROUTE_MMAP && (int)RING_ROUTE_CLOSE == ROUTE_CLOSE);
G_STATIC_ASSERT(RING_PART_DRIVER_ID == PART_DRIVER_ID);
G_STATIC_ASSERT(2 * RING_CALL_ATTRIBUTES <= RAW_MAX_PARTS);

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

/* The parts of a ring record that are yet to be read. */
struct cursor {
	const uint8_t *at, *end;
};

static const struct ring_part *peek_part(const struct cursor *cursor)
{
	const struct ring_part *part = (const void *)cursor->at;
	ptrdiff_t room = cursor->end - cursor->at - (ptrdiff_t)sizeof(*part);

	return room >= 0 && ((part->kept & ~RING_PART_OUT) + 7) / 8 * 8 <= room ? part : NULL;
}

static struct raw_part take_part(struct cursor *cursor, const struct ring_part *part)
{
	uint32_t kept = part->kept & ~RING_PART_OUT;

	cursor->at += sizeof(*part) + (kept + 7) / 8 * 8;
	return (struct raw_part){ part->id,
				  part->kept & RING_PART_OUT ? DIRECTION_OUT : DIRECTION_IN,
				  part->size, kept, (const uint8_t *)(part + 1) };
}

static size_t read_parts(struct cursor cursor, struct raw_part *parts)
{
	const struct ring_part *part;
	size_t count = 0;

	while (count < RAW_MAX_PARTS && (part = peek_part(&cursor)))
		parts[count++] = take_part(&cursor, part);
	return count;
}

/* An attribute with no bytes kept, or with its data word. */
static struct raw_part part_of(const struct ib_uverbs_attr *attr, enum direction direction,
			       bool word)
{
	return (struct raw_part){ attr->attr_id, direction, attr->len,
				  word ? attr->len ?: sizeof(attr->data) : 0,
				  (const uint8_t *)&attr->data };
}

/* What @attr points to is the next part, unless it was withheld or the record was full. */
static struct raw_part pointed_part(struct cursor *cursor, const struct ib_uverbs_attr *attr,
				    enum direction direction)
{
	const struct ring_part *part = peek_part(cursor);

	if (part && part->id == attr->attr_id && !(part->kept & RING_PART_OUT) == !direction)
		return take_part(cursor, part);
	return part_of(attr, direction, false);
}

/*
 * An attribute that no field names may be a key, or a buffer that the kernel has yet to fill; and
 * the kernel may fill only the start of one.
 */
static size_t read_attributes(const struct ib_uverbs_attr *first, const struct ib_uverbs_attr *end,
			      const struct wire_attribute *known, bool succeeded,
			      struct cursor cursor, struct raw_part *parts)
{
	struct raw_part *part = parts;

	for (const struct ib_uverbs_attr *attr = first; attr < end; attr++, part++) {
		const struct wire_attribute *use = &known[MIN(attr->attr_id, WIRE_ATTRIBUTES)];

		if (attr->len <= sizeof(attr->data)) {
			*part = part_of(attr, DIRECTION_IN,
					!use->is_output && !(attr->attr_id & UVERBS_ID_NS_MASK));
			continue;
		}
		*part = pointed_part(&cursor, attr, DIRECTION_IN);
		if (!use->argument_bytes)
			part->kept = 0;
	}
	for (const struct ib_uverbs_attr *attr = first; succeeded && attr < end; attr++) {
		uint32_t reach = known[MIN(attr->attr_id, WIRE_ATTRIBUTES)].reply_bytes;

		if (attr->flags & UVERBS_ATTR_F_VALID_OUTPUT) {
			*part = pointed_part(&cursor, attr, DIRECTION_OUT);
			part->kept = MIN(part->kept, reach);
			part++;
		} else if (reach && !attr->len) {
			*part++ = part_of(attr, DIRECTION_OUT, true);
		}
	}
	return part - parts;
}

/* The recorder's copy of a vendor's attribute is cut short, and does not know the size. */
static size_t read_whole(const struct ib_uverbs_attr *first, const struct ib_uverbs_attr *end,
			 struct cursor cursor, bool succeeded, struct raw_part *parts)
{
	size_t count = 0;

	parts[count++] = take_part(&cursor, peek_part(&cursor));
	for (enum direction direction = DIRECTION_IN; direction <= DIRECTION_OUT; direction++) {
		for (const struct ib_uverbs_attr *attr = first; attr < end; attr++) {
			bool pointed = direction ? attr->flags & UVERBS_ATTR_F_VALID_OUTPUT :
						   attr->len > sizeof(attr->data);
			struct raw_part part = pointed ? pointed_part(&cursor, attr, direction) :
							 part_of(attr, direction, true);

			part.size = attr->len;
			if (attr->attr_id & UVERBS_ID_NS_MASK && count < VENDOR_PARTS &&
			    (pointed || !direction || (!attr->len && succeeded)))
				parts[count++] = part;
		}
	}
	return count;
}

/* Keeps the driver's id, what the driver's file makes of the call, and the bytes of its fields. */
static const struct verb *withhold_vendors(struct raw_call *call, struct raw_part *parts,
					   enum form *form)
{
	static __thread struct digest digest;
	const struct verb *verb;

	digest = (struct digest){ 0 };
	if (driver__called(call)->sum_up)
		driver__called(call)->sum_up(call, &digest);
	for (size_t i = 0; i < digest.count; i++)
		parts[call->part_count++] = digest.parts[i];
	verb = call__identify(call, form);
	for (struct raw_part *part = parts; part < parts + call->part_count; part++) {
		const struct field *fields = !verb	     ? NULL :
					     part->direction ? verb->reply :
							       verb->args;

		if (part->id & UVERBS_ID_NS_MASK)
			part->kept = MIN(part->kept, fields__reach(fields, FORM_PLAIN, part->id));
	}
	return verb;
}

static const struct wire_attribute *attributes_of(uint32_t method)
{
	static const struct wire_attribute invoke_write[WIRE_ATTRIBUTES + 1] = {
		[PART_REQUEST] = { .argument_bytes = RING_PART_BYTES },
		[PART_REPLY] = { .reply_bytes = RING_PART_BYTES, .is_output = true },
	};
	static const struct wire_attribute unknown[WIRE_ATTRIBUTES + 1];

	return method == INVOKE_WRITE ? invoke_write : wire__attributes(method) ?: unknown;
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

/*
 * The reply to a query for paths has room for more of them than the kernel writes. That for
 * services starts with as long a count, and its records hold their keys.
 */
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
	if (query.option == RDMA_USER_CM_QUERY_IB_SERVICE)
		parts[1].kept = sizeof(reply);
}

static void withhold_all_but_command(const struct raw_call *call, struct raw_part *parts)
{
	for (size_t i = 0; i < call->part_count; i++)
		if (call->route != ROUTE_IOCTL || call->command != INVOKE_WRITE ||
		    parts[i].id != PART_WRITE_COMMAND)
			parts[i].kept = 0;
}

static const struct verb *unpack(const struct ring_call *record, size_t size, struct raw_call *call,
				 struct raw_part parts[static RAW_MAX_PARTS], enum form *form)
{
	const struct ib_uverbs_attr *attributes = (const void *)(record + 1);
	size_t count = MIN(record->attribute_count, (size - sizeof(*record)) / sizeof(*attributes));
	struct cursor cursor = { (const uint8_t *)(attributes + MIN(count, RING_CALL_ATTRIBUTES)),
				 (const uint8_t *)record + size };
	const struct verb *verb;

	call->route = record->route;
	call->command = record->command;
	call->file = record->file;
	call->err = record->err;
	call->duration_ns = record->duration;
	call->parts = parts;
	if (call->route == ROUTE_IOCTL &&
	    (call->command >> 16 | call->command) & UVERBS_ID_NS_MASK && peek_part(&cursor) &&
	    peek_part(&cursor)->id == PART_DRIVER_ID) {
		call->part_count =
			read_whole(attributes, (const void *)cursor.at, cursor, !call->err, parts);
		return withhold_vendors(call, parts, form);
	}
	call->part_count =
		call->route != ROUTE_IOCTL ?
			read_parts(cursor, parts) :
			read_attributes(attributes, (const void *)cursor.at,
					attributes_of(call->command), !call->err, cursor, parts);
	verb = wire__identify(call, form);

	if (call->route > ROUTE_CM)
		return verb;
	if (!verb)
		withhold_all_but_command(call, parts);
	else if (call->route == ROUTE_WRITE)
		call->part_count = split_driver_data(call->command, parts, call->part_count);
	else if (call->route == ROUTE_CM && call->command == RDMA_USER_CM_CMD_QUERY)
		trim_paths(parts, call->part_count);
	return verb;
}

const struct verb *parts__unpack(const struct ring_call *record, size_t size, struct raw_call *call,
				 struct raw_part parts[static RAW_MAX_PARTS], enum form *form)
{
	const struct verb *verb = unpack(record, size, call, parts, form);

	if (verb && record->site && call->part_count < RAW_MAX_PARTS)
		parts[call->part_count++] =
			(struct raw_part){ PART_SITE, DIRECTION_IN, sizeof(record->site),
					   sizeof(record->site), (const uint8_t *)&record->site };
	return verb;
}
