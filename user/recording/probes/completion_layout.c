/*
 * Reads offsets from BTF. CO-RE would do the same, but takes several times as long, and cannot tell
 * a driver without BTF from the stock one.
 */
#include "recording/probes/completion_layout.h"

#include <bpf/btf.h>
#include <glib.h>
#include <limits.h>
#include <string.h>

#include "locate/binary/types.h"
#include "util/sysfs.h"

static const struct layout_member core[] = {
	LAYOUT_MEMBER(event_device, ib_event, device),
	LAYOUT_MEMBER(event_element, ib_event, element),
	LAYOUT_MEMBER(event_type, ib_event, event),
	LAYOUT_MEMBER(qp_device, ib_qp, device),
	LAYOUT_MEMBER(qp_real_qp, ib_qp, real_qp),
	LAYOUT_MEMBER(qp_num, ib_qp, qp_num),
	LAYOUT_MEMBER(qp_uobject, ib_qp, uobject),
	LAYOUT_MEMBER(cq_device, ib_cq, device),
	LAYOUT_MEMBER(cq_uobject, ib_cq, uobject),
	LAYOUT_MEMBER(srq_uobject, ib_srq, uobject),
	LAYOUT_MEMBER(wq_uobject, ib_wq, uobject),
	LAYOUT_MEMBER(uobject_file, ib_uqp_object, uevent.uobject.ufile),
	LAYOUT_MEMBER(uobject_id, ib_uqp_object, uevent.uobject.id),
	LAYOUT_MEMBER(attr_dgid, ib_qp_attr, ah_attr.grh.dgid),
	LAYOUT_MEMBER(attr_ah_flags, ib_qp_attr, ah_attr.ah_flags),
	LAYOUT_MEMBER(attr_gid_index, ib_qp_attr, ah_attr.grh.sgid_index),
	LAYOUT_MEMBER(attr_port, ib_qp_attr, port_num),
	LAYOUT_MEMBER(attr_timeout, ib_qp_attr, timeout),
	LAYOUT_MEMBER(attr_retry_cnt, ib_qp_attr, retry_cnt),
	LAYOUT_MEMBER(attr_rnr_retry, ib_qp_attr, rnr_retry),
	LAYOUT_MEMBER(attr_max_rd_atomic, ib_qp_attr, max_rd_atomic),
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

static bool read_group(void *layout, const struct btf *btf, const struct layout_member *wanted)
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
static bool read_module(void *layout, const char *module, const struct layout_member *wanted)
{
	const struct btf *btf;

	/* It may have been replaced by another build since its types were read. */
	kernel__refresh();
	btf = kernel__btf(sysfs__exists("/sys/module/%s/initstate", module) ? module : "vmlinux");
	return btf && read_group(layout, btf, wanted);
}

/* Those that have not changed from Linux 5.10 to 7.3. */
static struct kernel_layout fixed_offsets(void)
{
	bool has_rdma_cgroup = type__of_struct("vmlinux", "rdma_cgroup").id;

	return (struct kernel_layout){
		.event_element = 8,
		.event_type = 16,
		.cq_uobject = 8,
		.srq_uobject = 16,
		.wq_uobject = 8,
		.uobject_file = 8,
		.uobject_id = has_rdma_cgroup ? 56 : 48,
		.attr_dgid = 72,
		.attr_gid_index = 92,
	};
}

void kernel_layout__read(struct kernel_layout *layout)
{
	if (!read_module(layout, "ib_uverbs", core))
		*layout = fixed_offsets();
	layout->drivers = 0;
	for_each_driver(driver)
		if (driver->layout && read_module(layout, driver->modules[0], driver->layout))
			layout->drivers |= 1U << driver->ids[0];
}

bool kernel_layout__offset(const char *module, const char *type, const char *path, uint32_t *offset)
{
	return read_module(offset, module, (struct layout_member[]){ { 0, type, path }, { 0 } });
}
