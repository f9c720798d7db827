/* The GID queries of rdma-core 32, for a host whose libibverbs may be older. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <net/if.h>

#include "util/sysfs.h"

#define OF_HOST(name) ((__typeof__(name) *)dlvsym(RTLD_NEXT, #name, "IBVERBS_1.11"))

static char *attribute(struct ibv_context *context, const struct ibv_gid_entry *entry,
		       const char *name)
{
	return sysfs__read("%s/ports/%u/gid_attrs/%s/%u", context->device->ibdev_path,
			   entry->port_num, name, entry->gid_index);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	g_autofree char *type = NULL, *netdev = NULL;

	if (OF_HOST(_ibv_query_gid_ex))
		return OF_HOST(_ibv_query_gid_ex)(context, port, index, entry, flags, size);
	*entry = (struct ibv_gid_entry){ .gid_index = index, .port_num = port };
	if (flags || port > UINT8_MAX || ibv_query_gid(context, port, index, &entry->gid))
		return EINVAL;
	if (!entry->gid.global.subnet_prefix && !entry->gid.global.interface_id)
		return ENODATA;
	type = attribute(context, entry, "types");
	netdev = attribute(context, entry, "ndevs");
	entry->ndev_ifindex = netdev ? if_nametoindex(netdev) : 0;
	/* sysfs has one name for InfiniBand's type and RoCE v1's. */
	if (!g_strcmp0(type, "RoCE v2"))
		entry->gid_type = IBV_GID_TYPE_ROCE_V2;
	else if (netdev && context->device->transport_type == IBV_TRANSPORT_IB)
		entry->gid_type = IBV_GID_TYPE_ROCE_V1;
	return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t size)
{
	struct ibv_port_attr port;
	size_t count = 0;

	if (OF_HOST(_ibv_query_gid_table))
		return OF_HOST(_ibv_query_gid_table)(context, entries, max_entries, flags, size);
	if (flags)
		return -EINVAL;
	for (uint8_t number = 1; !ibv_query_port(context, number, &port); number++) {
		for (int i = 0; i < port.gid_tbl_len; i++) {
			struct ibv_gid_entry entry;

			if (ibv_query_gid_ex(context, number, i, &entry, 0))
				continue;
			if (count == max_entries)
				return -EINVAL;
			entries[count++] = entry;
		}
	}
	return count;
}
