/* Copies a call's request and reply out of the program's memory, as parts of the call's record. */
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "shared.h"

#define IN 0
#define OUT RING_PART_OUT
#define WITHHELD 0
/* Of a vendor's attribute: enough for the recorder to sum a command up. It stores none of it. */
#define VENDOR_BYTES 288
#define SHORT_ATTRIBUTES 3
#define SHORT_PART_WORDS 4
#define INVOKE_WRITE (UVERBS_OBJECT_DEVICE << 16 | UVERBS_METHOD_INVOKE_WRITE)

/* @value, at most @limit, in a form whose bound the verifier can see. */
static __always_inline __u64 at_most(__u64 value, const __u64 limit)
{
	asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "i"(limit));
	return value;
}

static __always_inline struct ring_part *next_part(struct call_state *call)
{
	if (call->used > RING_CALL_BYTES)
		return NULL;
	return (void *)&call->parts[at_most(call->used, RING_CALL_BYTES)];
}

/* Hardened usercopy examines any target but the stack, which costs more than a short copy. */
static __always_inline long read_part(__u64 *to, __u64 size, __u64 address)
{
	__u64 words[SHORT_PART_WORDS];
	long err;

	/* An older verifier would go through both ways for each attribute. */
	if (lacks.task_storage || size > sizeof(words))
		return bpf_probe_read_user(to, size, (void *)address);
	__builtin_memset(words, 0, sizeof(words));
	err = bpf_probe_read_user(words, at_most(size, sizeof(words)), (void *)address);
	__builtin_memcpy(to, words, sizeof(words));
	return err;
}

/* Adds the @size bytes at the user's @address, or only their size. Returns how many it kept. */
__noinline int add_part(struct call_state *call, __u32 id, __u32 direction, __u32 size,
			__u64 address)
{
	struct ring_part *part = call ? next_part(call) : NULL;
	__u64 kept = at_most(size, RING_PART_BYTES);

	if (!part)
		return 0;
	if (!address || read_part((__u64 *)(part + 1), kept, address))
		kept = 0;
	*part = (struct ring_part){ .size = size, .id = id, .kept = kept | direction };
	call->used += sizeof(*part) + ((kept + 7) & ~7);
	return kept;
}

static __always_inline struct ib_uverbs_attr *attributes_of(struct call_state *call)
{
	return (void *)call->parts;
}

static __always_inline bool is_vendors(__u32 command)
{
	return (command >> 16 | command) & UVERBS_ID_NS_MASK;
}

/* Adds what an attribute points to, unless it is a driver's own attribute of a common method. */
static __always_inline int add_attribute_to(struct call_state *call, __u32 id, __u32 direction,
					    __u32 size, __u64 address)
{
	if (is_vendors(call->record.command))
		return add_part(call, id, direction, at_most(size, VENDOR_BYTES), address);
	return id & UVERBS_ID_NS_MASK ? 0 : add_part(call, id, direction, size, address);
}

/* It takes no pointer, so Linux 5.10 verifies it once, and not for each turn of a loop. */
__noinline int add_own_attribute(__u32 id, __u32 direction, __u32 size, __u64 address)
{
	struct thread_state *thread = lacks.task_storage ? own_value(&threads) : NULL;

	return thread ? add_attribute_to(&thread->call, id, direction, size, address) : 0;
}

#define add_attribute(call, ...) \
	(lacks.task_storage ? add_own_attribute(__VA_ARGS__) : add_attribute_to(call, __VA_ARGS__))

/* Inputs of up to 8 bytes, handles and fds are in the attributes themselves. */
__noinline int add_inputs(struct call_state *call)
{
	__u32 count, reply_id, ids = 0;

	if (!call)
		return 0;
	count = call->record.attribute_count;
	reply_id = call->record.command == INVOKE_WRITE ? UVERBS_ATTR_CORE_OUT : ~0U;
#pragma nounroll
	for (__u32 i = 0; i < RING_CALL_ATTRIBUTES && i < count; i++) {
		const struct ib_uverbs_attr *attr = attributes_of(call) + i;

		ids |= attr->attr_id;
		if (reply_id == UVERBS_ATTR_CORE_OUT && attr->attr_id == UVERBS_ATTR_WRITE_CMD)
			call->write_command = attr->data;
		if (attr->len > sizeof(attr->data) && attr->attr_id != reply_id)
			add_attribute(call, attr->attr_id, IN, attr->len, attr->data);
	}
	call->doorbell = call->write_command == IB_USER_VERBS_CMD_POST_SEND;
	/* Of INVOKE_WRITE's attributes, the two outputs have the odd ids. */
	call->has_outputs = call->record.command != INVOKE_WRITE || ids & 1;
	return 0;
}

/* Most ioctls are no longer, and so take one read. */
struct short_ioctl {
	__u64 header[sizeof(struct ib_uverbs_ioctl_hdr) / sizeof(__u64)];
	__u64 attributes[SHORT_ATTRIBUTES * sizeof(struct ib_uverbs_attr) / sizeof(__u64)];
};

static __always_inline void copy_ioctl_request(struct call_state *call, __u64 address)
{
	struct short_ioctl start;
	const struct ib_uverbs_ioctl_hdr *header = (void *)start.header;
	bool has_attributes = !bpf_probe_read_user(&start, sizeof(start), (void *)address);
	__u64 count;

	/* The rest of the header is reserved, or the driver's id. */
	if (!has_attributes &&
	    bpf_probe_read_user(&start, offsetof(struct ib_uverbs_ioctl_hdr, reserved1),
				(void *)address))
		return;
	call->record.command = header->object_id << 16 | header->method_id;
	call->reply = address + sizeof(*header);
	count = at_most(header->num_attrs, RING_CALL_ATTRIBUTES);
	if (has_attributes && count <= SHORT_ATTRIBUTES)
		__builtin_memcpy((__u64 *)call->parts, start.attributes, sizeof(start.attributes));
	else if (bpf_probe_read_user(call->parts, count * sizeof(struct ib_uverbs_attr),
				     (void *)call->reply))
		return;
	call->record.attribute_count = count;
	call->used = count * sizeof(struct ib_uverbs_attr);
	if (is_vendors(call->record.command))
		add_part(call, RING_PART_DRIVER_ID, IN, sizeof(header->driver_id),
			 address + offsetof(struct ib_uverbs_ioctl_hdr, driver_id));
	add_inputs(call);
}

/* The kernel has changed nothing in the attributes but their flags and the new handles. */
__noinline int copy_ioctl_reply(struct call_state *call)
{
	__u32 count;

	if (!call)
		return 0;
	count = at_most(call->record.attribute_count, RING_CALL_ATTRIBUTES);
	if (bpf_probe_read_user(call->parts, count * sizeof(struct ib_uverbs_attr),
				(void *)call->reply))
		count_lost();
	count = call->record.attribute_count;
#pragma nounroll
	for (__u32 i = 0; i < RING_CALL_ATTRIBUTES && i < count; i++) {
		const struct ib_uverbs_attr *attr = attributes_of(call) + i;

		if (attr->flags & UVERBS_ATTR_F_VALID_OUTPUT)
			add_attribute(call, attr->attr_id, OUT, attr->len, attr->data);
	}
	return 0;
}

/* Finds the request inside an INVOKE_WRITE. Only a failure needs it. */
__noinline int unwrap_write(struct call_state *call)
{
	if (!call || call->record.command != INVOKE_WRITE)
		return 0;
#pragma nounroll
	for (__u32 i = 0; i < RING_CALL_ATTRIBUTES && i < call->record.attribute_count; i++) {
		const struct ib_uverbs_attr *attr = attributes_of(call) + i;

		if (attr->attr_id == UVERBS_ATTR_CORE_IN)
			call->request = attr->data;
	}
	return 0;
}

/* An extended command's lengths count 8-byte words, and leave out the headers. */
static __always_inline void copy_extended_request(struct call_state *call,
						  const struct ib_uverbs_cmd_hdr *header)
{
	struct ib_uverbs_ex_cmd_hdr extension;

	if (bpf_probe_read_user(&extension, sizeof(extension), (void *)call->request))
		return;
	call->request += sizeof(extension);
	call->reply = extension.response;
	call->reply_size = header->out_words * 8;
	call->driver_reply_size = extension.provider_out_words * 8;
	add_part(call, UVERBS_ATTR_CORE_IN, IN, header->in_words * 8, call->request);
	if (extension.provider_in_words)
		add_part(call, UVERBS_ATTR_UHW_IN, IN, extension.provider_in_words * 8, WITHHELD);
}

/* A write of this size is read in one piece, since a send doorbell comes once for each message. */
struct short_write {
	struct ib_uverbs_cmd_hdr header;
	__u64 request[sizeof(struct ib_uverbs_post_send) / sizeof(__u64)];
};

static __always_inline int add_short_request(struct call_state *call,
					     const struct short_write *write)
{
	struct ring_part *part = (void *)call->parts;
	const __u32 size = sizeof(write->request);

	*part = (struct ring_part){ .size = size, .id = UVERBS_ATTR_CORE_IN, .kept = size };
	__builtin_memcpy((__u64 *)(part + 1), write->request, sizeof(write->request));
	call->used = sizeof(*part) + size;
	return size;
}

/* A plain command that has a reply starts with the reply's address. */
static __always_inline void copy_write_request(struct call_state *call, __u64 address, __u64 size)
{
	struct ib_uverbs_post_send *send = (void *)call->parts + sizeof(struct ring_part);
	struct short_write start = {};
	const struct ib_uverbs_cmd_hdr *header = &start.header;
	int kept;

	if (size < sizeof(*header) ||
	    bpf_probe_read_user(&start, size == sizeof(start) ? sizeof(start) : sizeof(*header),
				(void *)address))
		return;
	call->record.command = call->write_command = header->command;
	call->request = address + sizeof(*header);
	if (header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
		copy_extended_request(call, header);
		return;
	}
	kept = size == sizeof(start) ? add_short_request(call, &start) :
				       add_part(call, UVERBS_ATTR_CORE_IN, IN,
						size - sizeof(*header), call->request);
	if (kept >= (int)sizeof(send->response)) {
		call->reply = send->response;
		call->reply_size = header->out_words * 4;
	}
	call->doorbell = header->command == IB_USER_VERBS_CMD_POST_SEND;
}

static __always_inline void copy_write_reply(struct call_state *call)
{
	if (call->reply_size)
		add_part(call, UVERBS_ATTR_CORE_OUT, OUT, call->reply_size, call->reply);
	if (call->driver_reply_size)
		add_part(call, UVERBS_ATTR_UHW_OUT, OUT, call->driver_reply_size, WITHHELD);
}

static __always_inline void blank(void *bytes, __u32 size)
{
	/* A read that faults fills its target with zeros. */
	bpf_probe_read_kernel(bytes, size, NULL);
}

static __always_inline void copy_cm_request(struct call_state *call, __u64 address, __u64 size)
{
	union {
		__u64 response;
		struct rdma_ucm_create_id create;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_set_option option;
	} *request = (void *)call->parts + sizeof(struct ring_part);
	struct rdma_ucm_cmd_hdr header;

	if (size < sizeof(header) || bpf_probe_read_user(&header, sizeof(header), (void *)address))
		return;
	call->record.command = header.cmd;
	size -= sizeof(header);
	if (!add_part(call, UVERBS_ATTR_CORE_IN, IN, header.in < size ? header.in : size,
		      address + sizeof(header)))
		return;

	switch (header.cmd) {
	case RDMA_USER_CM_CMD_CONNECT:
		blank(request->connect.conn_param.private_data, RDMA_MAX_PRIVATE_DATA);
		return;
	case RDMA_USER_CM_CMD_ACCEPT:
		blank(request->accept.conn_param.private_data, RDMA_MAX_PRIVATE_DATA);
		return;
	case RDMA_USER_CM_CMD_REJECT:
		blank(request->reject.private_data, RDMA_MAX_PRIVATE_DATA);
		return;
	case RDMA_USER_CM_CMD_SET_OPTION:
		if (header.in >= sizeof(request->option))
			add_part(call, RING_PART_OPTION_VALUE, IN, request->option.optlen,
				 request->option.level == RDMA_OPTION_ID &&
						 request->option.optlen <= 8 ?
					 request->option.optval :
					 WITHHELD);
		return;
	case RDMA_USER_CM_CMD_CREATE_ID:
		call->reply = request->create.response;
		break;
	default:
		call->reply = request->response;
	}
	call->reply_size = header.out;
}

/*
 * An event does not say which member of its union it uses. A datagram's private data ends before
 * the place of a connection's private_data_len, so that byte is 0 unless a connection has some.
 */
static __always_inline void blank_event(struct rdma_ucm_event_resp *event, __u32 kept)
{
	struct rdma_ucm_conn_param *conn = &event->param.conn;
	struct rdma_ucm_ud_param *ud = &event->param.ud;

	if (conn->private_data_len || kept < offsetof(struct rdma_ucm_event_resp, reserved))
		blank(conn->private_data, RDMA_MAX_PRIVATE_DATA);
	else
		blank(ud->private_data, RDMA_MAX_PRIVATE_DATA - sizeof(ud->ah_attr));
}

static __always_inline void copy_cm_reply(struct call_state *call)
{
	struct ring_part *part = next_part(call);
	int kept;

	if (!part || !call->reply_size)
		return;
	kept = add_part(call, UVERBS_ATTR_CORE_OUT, OUT, call->reply_size, call->reply);
	if (call->record.command == RDMA_USER_CM_CMD_GET_EVENT)
		blank_event((void *)(part + 1), kept);
}
