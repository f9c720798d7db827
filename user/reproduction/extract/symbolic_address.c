/* Looks GIDs and addresses up in a recording's host facts. */
#include "reproduction/extract/symbolic_address.h"

#include <arpa/inet.h>
#include <string.h>

#include "reproduction/scenario/operand.h"
#include "util/json.h"
#include "verbs/sockaddr.h"

static bool describe(const json_t *entry, struct symbolic_gid *meaning)
{
	uint8_t gid[16];

	if (inet_pton(AF_INET6, json__text(entry, "gid", ""), gid) != 1)
		return false;
	/* InfiniBand's and iWARP's GIDs are not IP addresses. */
	meaning->family = json__is_text(entry, "type", "IB") ? GID_ANY : gid__family(gid);
	meaning->roce_v1 = json__is_text(entry, "type", "RoCE v1");
	return true;
}

bool symbolic_address__of_gid_index(const struct event *call, unsigned port, uint64_t index,
				    struct symbolic_gid *meaning)
{
	const json_t *ports = json__at(host__device(call->host, call->device ?: ""), "ports");
	/* With a port that does not exist, the index was still meant for the real one. */
	const json_t *facts = json__find_number(ports, "port", port) ?: json_array_get(ports, 0);

	return describe(json__find_number(json__at(facts, "gids"), "index", index), meaning);
}

/* The first GID entry of @device whose @key is @text. */
static const json_t *find_entry(const json_t *device, const char *key, const char *text)
{
	const json_t *port, *entry;
	size_t i;

	json_array_foreach(json__at(device, "ports"), i, port) {
		entry = json__find_text(json__at(port, "gids"), key, text);
		if (entry)
			return entry;
	}
	return NULL;
}

const char *symbolic_address__of_gid(const struct event *call, const uint8_t gid[16],
				     struct symbolic_gid *meaning)
{
	char text[INET6_ADDRSTRLEN];
	const json_t *device;
	const char *owner = NULL;
	size_t i;

	inet_ntop(AF_INET6, gid, text, sizeof(text));
	json_array_foreach(json__at(call->host->facts, "devices"), i, device)
		if ((!owner || json__is_text(device, "name", call->device ?: "")) &&
		    describe(find_entry(device, "gid", text), meaning))
			owner = g_intern_string(json__text(device, "name", ""));
	/* Both RoCE versions have the same value. */
	meaning->roce_v1 = false;
	return owner;
}

static bool has_address(const json_t *netdev, const char *prefix)
{
	const json_t *address;
	size_t i;

	json_array_foreach(json__at(netdev, "addresses"), i, address)
		if (g_str_has_prefix(json_string_value(address) ?: "", prefix))
			return true;
	return false;
}

static bool serves_rdma(const struct event *call, const char *netdev)
{
	const json_t *device;
	size_t i;

	json_array_foreach(json__at(call->host->facts, "devices"), i, device) {
		/* Only RoCE's GIDs are sure to name their netdev. */
		bool unknown = find_entry(device, "type", "IB") && strcmp(netdev, "lo") != 0;

		if (unknown || find_entry(device, "netdev", netdev))
			return true;
	}
	return false;
}

bool symbolic_address__is_local(const struct event *call, const struct value *address)
{
	g_autofree char *text = sockaddr__address(address);
	g_autofree char *prefix = text ? g_strconcat(text, "/", NULL) : NULL;
	const json_t *netdev;
	size_t i;

	json_array_foreach(json__at(call->host->facts, "netdevs"), i, netdev)
		if (prefix && has_address(netdev, prefix))
			return serves_rdma(call, json__text(netdev, "name", ""));
	return false;
}

char *symbolic_address__qp_key(const char *device, uint64_t number)
{
	return g_strdup_printf("%s %" G_GUINT64_FORMAT, device ?: "", number);
}

char *symbolic_address__of_qp_number(const struct event *call, uint64_t number)
{
	const char *device = call->device;
	struct symbolic_gid meaning;
	struct value dgid;

	if (event__arg_number(call, "ah_attr.is_global", 0) &&
	    event__arg(call, fields__named(call->verb->args, "ah_attr.grh.dgid"), &dgid)) {
		device = symbolic_address__of_gid(call, dgid.bytes, &meaning);
		if (!device)
			return NULL;
	}
	return symbolic_address__qp_key(device, number);
}
