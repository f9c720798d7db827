/*
 * Reads offsets from BTF. CO-RE would do the same, but takes several times as long, and cannot tell
 * a driver without BTF from the stock one.
 */
#include "recording/probes/completion_layout.h"

#include <bpf/btf.h>
#include <glib.h>
#include <limits.h>
#include <string.h>

struct wanted {
	const char *type;
	const char *path;
	size_t slot;
};

#define WANT(slot, type, path)                                     \
	{                                                          \
#type, #path, offsetof(struct kernel_layout, slot) \
	}

static const struct wanted core[] = {
	WANT(device_name, ib_device, name),
	WANT(event_device, ib_event, device),
	WANT(event_element, ib_event, element),
	WANT(event_type, ib_event, event),
	WANT(qp_device, ib_qp, device),
	WANT(qp_real_qp, ib_qp, real_qp),
	WANT(qp_num, ib_qp, qp_num),
	WANT(qp_uobject, ib_qp, uobject),
	WANT(cq_device, ib_cq, device),
	WANT(cq_uobject, ib_cq, uobject),
	WANT(srq_uobject, ib_srq, uobject),
	WANT(wq_uobject, ib_wq, uobject),
	WANT(uobject_file, ib_uqp_object, uevent.uobject.ufile),
	WANT(uobject_id, ib_uqp_object, uevent.uobject.id),
	{ 0 },
};

static const struct wanted rxe[] = {
	WANT(rxe_base, rxe_qp, ibqp),
	WANT(rxe_send_queue, rxe_qp, sq.queue),
	WANT(rxe_receive_queue, rxe_qp, rq.queue),
	WANT(rxe_next_request, rxe_qp, req.wqe_index),
	WANT(rxe_syndrome, rxe_qp, resp.aeth_syndrome),
	WANT(rxe_responder_addr, rxe_qp, resp.va),
	WANT(rxe_responder_rkey, rxe_qp, resp.rkey),
	WANT(rxe_responder_length, rxe_qp, resp.resid),
	WANT(rxe_queue_buffer, rxe_queue, buf),
	WANT(rxe_queue_index, rxe_queue, index),
	WANT(rxe_queue_shift, rxe_queue, log2_elem_size),
	WANT(rxe_queue_mask, rxe_queue, index_mask),
	{ 0 },
};

/* Backwards, since a module's own types come after the kernel's hundred thousand. */
static const struct btf_type *find_struct(const struct btf *btf, const char *name)
{
	for (__u32 id = btf__type_cnt(btf) - 1; id; id--) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		if (btf_is_struct(type) && !strcmp(btf__name_by_offset(btf, type->name_off), name))
			return type;
	}
	return NULL;
}

/* Adds the offset of @type's member @name to @offset, and returns the member's type or NULL. */
static const struct btf_type *step_into(const struct btf *btf, const struct btf_type *type,
					const char *name, __u32 *offset)
{
	for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;

		if (strcmp(btf__name_by_offset(btf, member->name_off), name) ||
		    btf_member_bitfield_size(type, i))
			continue;
		*offset += btf_member_bit_offset(type, i) / CHAR_BIT;
		return btf__type_by_id(btf, btf__resolve_type(btf, member->type));
	}
	return NULL;
}

static bool read_group(struct kernel_layout *layout, const struct btf *btf,
		       const struct wanted *wanted)
{
	const struct btf_type *outer = NULL;

	for (const char *last = ""; wanted->type; last = wanted++->type) {
		g_auto(GStrv) names = g_strsplit(wanted->path, ".", 0);
		const struct btf_type *type;
		__u32 offset = 0;

		if (strcmp(last, wanted->type))
			outer = find_struct(btf, wanted->type);
		type = outer;
		for (char **name = names; type && *name; name++)
			type = step_into(btf, type, *name, &offset);
		if (!type)
			return false;
		memcpy((char *)layout + wanted->slot, &offset, sizeof(offset));
	}
	return true;
}

/* A driver that is built in has its types in the kernel's own BTF. */
static bool read_module(struct kernel_layout *layout, struct btf *kernel, const char *module,
			const struct wanted *wanted)
{
	g_autofree char *state = g_strdup_printf("/sys/module/%s/initstate", module);
	g_autofree char *path = g_strdup_printf("/sys/kernel/btf/%s", module);
	struct btf *own;
	bool found;

	if (!g_file_test(state, G_FILE_TEST_EXISTS))
		return read_group(layout, kernel, wanted);
	own = g_file_test(path, G_FILE_TEST_EXISTS) ? btf__parse_raw_split(path, kernel) : NULL;
	found = own && read_group(layout, own, wanted);
	btf__free(own);
	return found;
}

void kernel_layout__read(struct kernel_layout *layout)
{
	struct btf *kernel = btf__parse_raw("/sys/kernel/btf/vmlinux");

	layout->has_core = kernel && read_module(layout, kernel, "ib_uverbs", core);
	layout->has_rxe = layout->has_core && read_module(layout, kernel, "rdma_rxe", rxe);
	btf__free(kernel);
}
