/* Looks GIDs and addresses up in a recording's host facts. */
#include "reproduction/extract/symbolic_address.h"

#include <arpa/inet.h>
#include <string.h>

#include "reproduction/scenario/operand.h"
#include "verbs/sockaddr.h"

static bool describe(const struct gid *entry, struct symbolic_gid *symbolic)
{
	uint8_t gid[16];

	if (!entry || inet_pton(AF_INET6, entry->address, gid) != 1)
		return false;
	symbolic->family = entry->type == GID_TYPE_IB ? GID_ANY : gid__family(gid);
	symbolic->roce_v1 = entry->type == GID_TYPE_ROCE_V1;
	return true;
}

bool symbolic_address__of_gid_index(const struct event *call, unsigned port, uint64_t index,
				    struct symbolic_gid *symbolic)
{
	const struct device *device = network__device(event__host_network(call), call->device);

	/* With a port that does not exist, the index was still meant for the real one. */
	return device && describe(port__gid(device__port(device, port) ?: device->ports.items,
					    (int64_t)index),
				  symbolic);
}

static const struct gid *find_gid(const struct device *device, const char *address)
{
	for_each_item(port, device->ports)
		for_each_item(gid, port->gids)
			if (!strcmp(gid->address, address))
				return gid;
	return NULL;
}

const char *symbolic_address__of_gid(const struct event *call, const uint8_t gid[16],
				     struct symbolic_gid *symbolic)
{
	const struct network *network = event__host_network(call);
	char text[INET6_ADDRSTRLEN];
	const char *owner = NULL;

	inet_ntop(AF_INET6, gid, text, sizeof(text));
	for_each_item(device, network->devices)
		if ((!owner || !g_strcmp0(device->name, call->device)) &&
		    describe(find_gid(device, text), symbolic))
			owner = g_intern_string(device->name);
	/* Both RoCE versions have the same value. */
	symbolic->roce_v1 = false;
	return owner;
}

/* Only RoCE's GIDs are sure to name their netdev. */
static bool may_serve_rdma(const struct network *network, const char *netdev)
{
	for_each_item(device, network->devices)
		for_each_item(port, device->ports)
			for_each_item(gid, port->gids)
				if (!g_strcmp0(gid->netdev, netdev) ||
				    (gid->type == GID_TYPE_IB && strcmp(netdev, "lo") != 0))
					return true;
	return false;
}

bool symbolic_address__is_local(const struct event *call, const struct value *address)
{
	const struct network *network = event__host_network(call);
	g_autofree char *text = sockaddr__address(address);
	const struct netdev *owner = text ? network__owner(network, text) : NULL;

	/* A socket address that maps an IPv4 one is of another family than the netdev's. */
	return owner && text == address__plain(text) && may_serve_rdma(network, owner->name);
}

void *symbolic_address__qp_key(const char *device, uint32_t number)
{
	return (void *)((uintptr_t)g_quark_from_string(device ?: "") << 32 | number);
}

void *symbolic_address__of_qp_number(const struct event *call, uint64_t number)
{
	const char *device = call->device;
	struct symbolic_gid symbolic;
	struct value dgid;

	if (event__arg_number(call, "ah_attr.is_global", 0) &&
	    event__arg_named(call, "ah_attr.grh.dgid", &dgid)) {
		device = symbolic_address__of_gid(call, dgid.bytes, &symbolic);
		if (!device)
			return NULL;
	}
	return symbolic_address__qp_key(device, number);
}
