/* Hypotheses on addresses: the chain from a GID through its netdev and route to the neighbour. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "verbs/sockaddr.h"

/* These stand in for the user's group in a replay. Their scope is the link: no router sees them. */
#define SOME_GROUP "ff02::1234"
#define SOME_IPV4_GROUP "224.0.0.200"

/* An address vector, and what the recording knows of its port. */
struct path {
	const struct evidence *evidence;
	const char *prefix; /* of its fields: "ah_attr." or "" */
	const struct network *network;
	const struct port *table; /* with no GIDs if the port is unknown */
	uint64_t port;
	uint64_t index;
	const struct gid *source; /* the entry of @table at @index, or NULL */
	char *destination;
};

static const struct field *path_field(const struct path *path, const char *name)
{
	g_autofree char *full = g_strconcat(path->prefix, name, NULL);

	return fields__named(path->evidence->call->verb->args, full);
}

static bool read_field(const struct path *path, const char *name, struct value *value)
{
	return event__arg(path->evidence->call, path_field(path, name), value);
}

/* A replay cannot ask the peer for its other GIDs, so the local GID stands in at both ends. */
static void edit_gid(const struct path *path, const struct gid *gid)
{
	evidence__edit(path->evidence, EDIT_ARGUMENT, path_field(path, "grh.sgid_index")->name,
		       "gid(%s)", address__kind(gid->address));
	evidence__edit(path->evidence, EDIT_ARGUMENT, path_field(path, "grh.dgid")->name, "gid(%s)",
		       address__kind(gid->address));
}

static bool is_kind(const char *address, const char *kind)
{
	return g_str_equal(address__kind(address), kind);
}

/*
 * The GID of the port that is likeliest to work: it has a route, and is IPv4 and RoCE v2 if it can.
 */
static const struct gid *find_usable_gid(const struct path *path, const struct gid *except)
{
	const struct gid *best = NULL;
	int best_score = -1;

	for_each_item(gid, path->table->gids) {
		int score = 2 * is_kind(gid->address, "ipv4") + (gid->type == GID_TYPE_ROCE_V2);

		if (gid != except && score > best_score && gid->netdev &&
		    network__route(path->network, gid->address, gid->netdev)) {
			best = gid;
			best_score = score;
		}
	}
	return best;
}

static void advise_gid(const struct path *path)
{
	const struct gid *gid = find_usable_gid(path, path->source);

	if (!gid)
		return;
	evidence__advise(path->evidence,
			 "use GID %" PRId64 " (%s): %sgrh.sgid_index=%" PRId64
			 ", with the peer's GID of the same kind in %sgrh.dgid",
			 gid->index, gid->address, path->prefix, gid->index, path->prefix);
	edit_gid(path, gid);
}

/* "GID 0 of rxe0 (fe80::1) is link-local, on d0". */
static char *describe_source(const struct path *path)
{
	const char *address = path->source->address;
	const char *kind = address__kind(address);
	g_autofree char *netdev = network__describe_netdev(path->network, path->source->netdev);

	if (strcmp(kind, "link-local") != 0)
		kind = strcmp(kind, "ipv4") == 0 ? "IPv4" : "IPv6";
	return g_strdup_printf("GID %" PRIu64 " of %s (%s) is %s, on %s", path->index,
			       evidence__device(path->evidence), address, kind, netdev);
}

static void on_missing_header(const struct path *path)
{
	const struct evidence *evidence = path->evidence;
	const struct gid *first = path->table->gids.items;
	bool is_roce =
		first && (first->type == GID_TYPE_ROCE_V1 || first->type == GID_TYPE_ROCE_V2);

	if (evidence->call->call.err != EINVAL || !is_roce)
		return;
	/* The provider or the core refuses such an address before any driver sees it. */
	hypothesis__add(evidence,
			evidence->call->call.route == ROUTE_LIBRARY ||
					origin__is_in_module(evidence->origin, "ib_core") ?
				BY_FACTS :
				BY_GUESS,
			"no_grh",
			"%sis_global is 0, but port %" PRIu64
			" of %s is RoCE, where every address needs a GRH",
			path->prefix, path->port, evidence__device(path->evidence));
	evidence__advise(evidence, "%sis_global=1, with the GIDs of both ends in %sgrh",
			 path->prefix, path->prefix);
	evidence__edit(evidence, EDIT_ARGUMENT, path_field(path, "is_global")->name, "1");
	if (!path->source || !network__owner(path->network, path->destination))
		edit_gid(path, find_usable_gid(path, NULL) ?: first);
}

static void on_missing_gid(const struct path *path)
{
	const struct evidence *evidence = path->evidence;
	unsigned length = path->table->gid_table_length;
	int err = evidence->call->call.err;

	if (!path->table->gids.count || (err != EINVAL && err != ENODATA))
		return;
	hypothesis__add(evidence,
			err == ENODATA || (length && path->index >= length &&
					   evidence__from_core(evidence)) ?
				BY_FACTS :
				BY_GUESS,
			"no_gid", "port %" PRIu64 " of %s has no GID at index %" PRIu64, path->port,
			evidence__device(evidence), path->index);
	evidence__latest(evidence)->field = path_field(path, "grh.sgid_index");
	advise_gid(path);
}

static void on_unreachable(const struct path *path, const char *source)
{
	const struct evidence *evidence = path->evidence;
	const char *name = path->source->netdev;
	const struct netdev *netdev = network__netdev(path->network, name);
	bool is_ipv4 = is_kind(path->destination, "ipv4");

	if (netdev && netdev->down) {
		hypothesis__add(evidence, BY_FACTS, "netdev_down", "%s; %s is down", source, name);
		evidence__advise(evidence, "bring %s up", name);
		return;
	}
	if (!path->network->all_routes || network__route(path->network, path->destination, name))
		return;
	hypothesis__add(evidence, BY_FACTS, "no_route", "%s; %s has no %s route to %s%s", source,
			name, is_ipv4 ? "IPv4" : "IPv6", address__plain(path->destination),
			!is_ipv4 && netdev && netdev->ipv6_disabled ? " (IPv6 is disabled on it)" :
								      "");
	evidence__advise(evidence, "give %s a route to it", name);
	/* The replay goes to a local stand-in, which says nothing of a distant subnet's route. */
	if (is_kind(path->destination, "link-local"))
		advise_gid(path);
}

static void on_silence(const struct path *path, const char *source)
{
	const struct evidence *evidence = path->evidence;
	const char *netdev = path->source->netdev;
	g_autofree char *silence =
		network__describe_silence(path->network, path->destination, netdev);

	/* ib_core resolves the neighbour. A driver's own timeout is another matter. */
	if (!silence || (evidence->origin && !evidence__from_core(evidence)))
		return;
	hypothesis__add(evidence, BY_FACTS, "no_answer", "%s; %s", source, silence);
	evidence__advise(
		evidence,
		"check that %s is the peer's address, and that the peer is up and on the network of %s",
		address__plain(path->destination), netdev);
}

/* Names repeat across namespaces, so the address counts too. A link-local GID needs none. */
static bool has_gid(const struct network *network, const struct gid *gid)
{
	return network__netdev(network, gid->netdev) &&
	       (is_kind(gid->address, "link-local") || network__owner(network, gid->address));
}

/*
 * The kernel routes in the namespace of the source GID's netdev, and not in the process's. If the
 * process was gone before its network could be read, the tables are those of the recorder's.
 */
static bool on_other_namespace(const struct path *path, const char *source)
{
	const struct network *network = path->network;
	int64_t namespace = MAX(path->evidence->call->process->namespaces.net, 0);
	const struct ip_route *route =
		network__route(network, path->destination, path->source->netdev);
	bool own_tables = namespace == network->namespace;

	if (!namespace || !network->namespace || !network->all_netdevs ||
	    has_gid(network, path->source) == own_tables ||
	    (!own_tables && route && !route->gateway))
		return false;
	for_each_item(gid, path->table->gids) {
		if (!gid->netdev || has_gid(network, gid) != own_tables ||
		    gid->type != path->source->type ||
		    !is_kind(gid->address, address__kind(path->destination)) ||
		    (own_tables && !network__route(network, path->destination, gid->netdev)))
			continue;
		hypothesis__add(
			path->evidence, BY_FACTS, "gid_of_other_namespace",
			"%s, a netdev of another network namespace than the process's, so the kernel "
			"looked for %s there. GID %" PRId64 " (%s, on %s) is %s",
			source, address__plain(path->destination), gid->index, gid->address,
			gid->netdev,
			own_tables ? "in the process's own" :
				     "not the host's, so it may be the process's own");
		evidence__advise(
			path->evidence,
			"use a GID whose netdev is in the process's namespace, such as %sgrh.sgid_index=%" PRId64
			"; look it up by its address, since indexes differ between containers",
			path->prefix, gid->index);
		return true;
	}
	return false;
}

static void on_routed_path(const struct path *path)
{
	const struct evidence *evidence = path->evidence;
	bool from_ipv4 = is_kind(path->source->address, "ipv4");
	bool to_ipv4 = is_kind(path->destination, "ipv4");
	g_autofree char *source = describe_source(path);
	int err = evidence->call->call.err;

	if (from_ipv4 != to_ipv4 || !strcmp(path->destination, "::")) {
		hypothesis__add(evidence, BY_GUESS, "gid_kinds",
				"%s, but the destination GID %s is not of that kind", source,
				path->destination);
		evidence__advise(evidence, "put the peer's GID of the same kind in %sgrh.dgid",
				 path->prefix);
		edit_gid(path, path->source);
	}
	if ((err == ENETUNREACH || err == EHOSTUNREACH || err == ETIMEDOUT) &&
	    on_other_namespace(path, source))
		return;
	if (err == ENETUNREACH || err == EHOSTUNREACH || err == EADDRNOTAVAIL)
		on_unreachable(path, source);
	if (err == ETIMEDOUT)
		on_silence(path, source);
}

static void on_path(const struct evidence *evidence, const char *prefix)
{
	static const struct port unknown;
	struct path path = { evidence, prefix, .network = network__at(evidence->call) };
	struct value is_global, port, index = { 0 }, dgid = { 0 };

	if (!read_field(&path, "is_global", &is_global) || !read_field(&path, "port_num", &port))
		return;
	/* A library's refusal has these only with is_global. */
	read_field(&path, "grh.sgid_index", &index);
	read_field(&path, "grh.dgid", &dgid);
	path.port = port.number;
	path.index = index.number;
	path.table =
		device__port(network__device(path.network, evidence->call->device), (int64_t)path.port) ?:
			&unknown;
	path.source = port__gid(path.table, (int64_t)path.index);
	path.destination = value__text(&(struct field){ .type = FIELD_GID }, &dgid);
	if (!is_global.number)
		on_missing_header(&path);
	else if (!path.source)
		on_missing_gid(&path);
	else if (path.source->netdev)
		on_routed_path(&path);
	g_free(path.destination);
}

static void on_gid_query(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	uint64_t port = event__arg_number(call, "port_num", 0),
		 index = event__arg_number(call, "index", 0);
	const struct port *table =
		device__port(host__device(call->host, call->device), (int64_t)port);
	int64_t length = table ? table->gid_table_length : 0;
	bool has_ipv4 = false;

	if (call->call.err != EINVAL || length <= 0 || index < (uint64_t)length)
		return;
	hypothesis__add(
		evidence, BY_FACTS, "gid_index",
		"index is %" PRId64 ", and the GID table of %s port %" PRIu64 " has %" PRId64 " %s",
		(int64_t)index, call->device, port, length, length == 1 ? "entry" : "entries");
	hypothesis__propose(evidence__latest(evidence), evidence,
			    fields__named(call->verb->args, "index"), 0);
	if ((int64_t)index != -1)
		return;
	evidence__append(evidence, ". Programs use -1 for a GID that they did not find");
	for_each_item(gid, table->gids)
		has_ipv4 |= g_str_has_prefix(gid->address, "::ffff:");
	if (host__is_iwarp(call->host, call->device))
		evidence__append(evidence,
				 ", and this port is iWARP: its only GID is its MAC "
				 "address, so a search for an IPv4 or RoCE GID finds none");
	else if (!has_ipv4 && !strcmp(table->link_layer, "Ethernet"))
		evidence__append(evidence, ", and this port has no IPv4 GID");
}

static void on_group(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const struct field *field = fields__named(call->verb->args, "gid");
	g_autofree char *text = NULL;
	struct in6_addr gid;
	struct value value;

	if (call->call.err != EINVAL || !event__arg(call, field, &value))
		return;
	memcpy(&gid, value.bytes, sizeof(gid));
	if (IN6_IS_ADDR_MULTICAST(&gid) ||
	    (IN6_IS_ADDR_V4MAPPED(&gid) && IN_MULTICAST(ntohl(gid.s6_addr32[3]))))
		return;
	text = value__text(field, &value);
	hypothesis__add(evidence, BY_GUESS, "not_multicast",
			"gid is %s, which is no multicast address", text);
	evidence__advise(evidence, "set gid to the multicast group's address");
	evidence__edit(evidence, EDIT_ARGUMENT, "gid", SOME_GROUP);
}

/* On InfiniBand the subnet manager picks a group for it, so only a replay can tell. */
static void on_unspecified_group(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value value;

	if (!event__arg_named(call, "addr", &value) || !sockaddr__is_wildcard(&value))
		return;
	hypothesis__add(evidence, BY_GUESS, "not_multicast",
			"addr is the zero address, which names no multicast group on %s",
			evidence__device(evidence));
	evidence__advise(evidence, "set addr to the multicast group's address");
	evidence__edit(evidence, EDIT_ARGUMENT, "addr", "%s",
		       sockaddr__family(&value) == AF_INET ? SOME_IPV4_GROUP : "[" SOME_GROUP "]");
}

/* A container's network cannot be read once its process is gone, but the origin says enough:
 * the core looks the address up, and the CM itself has that errno only for a port. */
static void on_unseen_network(const struct evidence *evidence, const char *address)
{
	if (evidence->call->call.err != EADDRNOTAVAIL || !evidence__from_core(evidence))
		return;
	hypothesis__add(evidence, BY_FACTS, "not_local_address",
			"no netdev in the process's network namespace has the address %s", address);
	evidence__advise(
		evidence,
		"give that namespace a netdev of the RDMA device, or run in the host's network");
}

static void on_missing_scope(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value value;

	if (call->call.err != EINVAL || !check__mentions(evidence->check, "ipv6_addr_type"))
		return;
	for_each_field(field, call->verb->args) {
		if (field->type != FIELD_SOCKADDR || !event__arg(call, field, &value) ||
		    !sockaddr__lacks_scope(&value))
			continue;
		hypothesis__add(evidence, BY_CHECK, "no_scope",
				"%s is a link-local address that does not name its link",
				field->name);
		evidence__advise(evidence, "set its sin6_scope_id to the netdev's index");
	}
}

/* Only RoCE's GIDs name the netdevs that a device serves. */
static bool is_known_unserved(const struct network *network, const char *netdev)
{
	for_each_item(device, network->devices) {
		if (device->transport != TRANSPORT_ROCE)
			return false;
		for_each_item(port, device->ports)
			for_each_item(gid, port->gids)
				if (!gid->netdev || g_str_equal(gid->netdev, netdev))
					return false;
	}
	return network->devices.count;
}

static void on_local_address(const struct evidence *evidence, const char *name)
{
	const struct event *call = evidence->call;
	const struct network *network = network__at(call);
	g_autofree char *address = NULL;
	const struct netdev *owner;
	struct value value;

	if ((call->call.err != ENODEV && call->call.err != EADDRNOTAVAIL) ||
	    !event__arg_named(call, name, &value))
		return;
	address = sockaddr__address(&value);
	if (!address || sockaddr__is_wildcard(&value))
		return;
	if (!network->all_netdevs) {
		on_unseen_network(evidence, address);
		return;
	}
	owner = network__owner(network, address);
	if (owner)
		hypothesis__add(evidence,
				call->call.err == ENODEV &&
						is_known_unserved(network, owner->name) ?
					BY_FACTS :
					BY_GUESS,
				"no_rdma_netdev", "%s is on %s, which no RDMA device serves",
				address, owner->name);
	else
		hypothesis__add(evidence, BY_FACTS, "not_local_address",
				"%s is no address of this host", address);
	evidence__advise(evidence, "set %s to an address of the RDMA device's netdev", name);
	evidence__edit(evidence, EDIT_ARGUMENT, name, "local:%u", sockaddr__port(&value));
}

static void on_destination(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const struct network *network = network__at(call);
	g_autofree char *address = NULL;
	struct value value;

	if (call->call.err != ENETUNREACH || !event__arg_named(call, "dst_addr", &value))
		return;
	address = sockaddr__address(&value);
	if (address && network->all_routes && !network__route(network, address, NULL)) {
		hypothesis__add(evidence, BY_FACTS, "no_route", "this host has no route to %s",
				address);
		evidence__advise(
			evidence,
			"check the address, or add a route to it through the RDMA device's netdev");
	}
}

/* The CM binds a loopback address to the first device, but to none of its netdevs. */
static void on_loopback(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value value;

	if (call->call.err != ENODEV || !origin__is_in_module(evidence->origin, "rdma_cm"))
		return;
	for_each_pointer(const struct event, earlier, call->history) {
		if (!event__is(earlier, "rdma_resolve_addr") ||
		    !event__arg_named(earlier, "dst_addr", &value) ||
		    !sockaddr__is_loopback(&value))
			continue;
		hypothesis__add(
			evidence, BY_FACTS, "loopback",
			"the destination is the loopback address, for which %s has no netdev to route from",
			evidence__device(evidence));
		evidence__advise(evidence,
				 "connect to an address of the RDMA device's netdev instead");
	}
}

void hypotheses__on_addresses(const struct evidence *evidence)
{
	const struct event *call = evidence->call;

	on_path(evidence, event__is(call, "modify_qp") ? "ah_attr." : "");
	if (event__is(call, "query_gid"))
		on_gid_query(evidence);
	if (event__is(call, "attach_mcast"))
		on_group(evidence);
	if (!(call->verb->flags & VERB_CM))
		return;
	on_local_address(evidence, call__local_address_field(call));
	on_missing_scope(evidence);
	on_destination(evidence);
	if (event__is(call, "rdma_resolve_route"))
		on_loopback(evidence);
	if (event__is(call, "rdma_join_multicast"))
		on_unspecified_group(evidence);
}
