/* Reads a host's devices, netdevs, routes and neighbours, and answers questions about them. */
#include "model/network.h"

#include <arpa/inet.h>
#include <string.h>

#include "util/json.h"
#include "util/text.h"

#define MAPPED "::ffff:"

const char *address__plain(const char *address)
{
	return g_str_has_prefix(address, MAPPED) && strchr(address, '.') ?
		       address + strlen(MAPPED) :
		       address;
}

const char *address__kind(const char *address)
{
	if (!strchr(address__plain(address), ':'))
		return "ipv4";
	return g_str_has_prefix(address, "fe80:") ? "link-local" : "ipv6";
}

int address__match(const char *prefix, const char *address)
{
	g_auto(GStrv) halves = g_strsplit(prefix, "/", 2);
	int family = strchr(address, ':') ? AF_INET6 : AF_INET;
	uint8_t network[16], host[16];
	uint64_t length;

	if (g_strv_length(halves) != 2 || !text__parse_number(halves[1], &length) ||
	    length > (family == AF_INET ? 32U : 128U))
		return -1;
	if (inet_pton(family, halves[0], network) != 1 || inet_pton(family, address, host) != 1)
		return -1;
	for (uint64_t bit = 0; bit < length; bit++)
		if ((network[bit / 8] ^ host[bit / 8]) & 0x80 >> bit % 8)
			return -1;
	return (int)length;
}

static void read_text(const char **text, const json_t *json)
{
	*text = json_string_value(json) ?: "?";
}

static void read_netdev(struct netdev *netdev, const json_t *json)
{
	*netdev = (struct netdev){
		.name = json__text(json, "name", "?"),
		.master = json__text(json, "master", NULL),
		.mac = json__text(json, "lladdr", NULL),
		.down = json_is_false(json__at(json, "up")),
		.carrier = json__flag(json, "carrier"),
		.ipv6_disabled = json__flag(json, "ipv6_disabled"),
		.mtu = json__number(json, "mtu", 0),
		.carrier_changes = json__number(json, "carrier_changes", 0),
		.bond_mode = json__at(json, "bond") ? json__text(json, "bond.mode", "?") : NULL,
		.active_slave = json__text(json, "bond.active_slave", NULL),
	};
	list__read(netdev->addresses, json__at(json, "addresses"), read_text);
	list__read(netdev->slaves, json__at(json, "bond.slaves"), read_text);
}

static void read_route(struct ip_route *route, const json_t *json)
{
	*route = (struct ip_route){ json__text(json, "dst", "?"), json__text(json, "gateway", NULL),
				    json__text(json, "dev", NULL) };
}

static void read_neighbour(struct neighbour *neighbour, const json_t *json)
{
	*neighbour =
		(struct neighbour){ json__text(json, "address", "?"), json__text(json, "dev", "?"),
				    json__text(json, "state", NULL),
				    json__text(json, "lladdr", NULL) };
}

/* The last element of @list if its @key is @value, else a new one with an empty list @inner. */
static json_t *last_or_new(json_t *list, const char *key, json_t *value, const char *inner)
{
	json_t *last = json_array_get(list, json_array_size(list) - 1);

	if (!json_equal(json_object_get(last, key), value)) {
		last = json_pack("{sO* s[]}", key, value, inner);
		json_array_append_new(list, last);
	}
	return json_object_get(last, inner);
}

/* A note lists all GIDs in one array, port after port. Returns them in the form of "devices". */
static json_t *group_gids(const json_t *gids)
{
	json_t *devices = json_array();

	for_each_json(gid, gids) {
		json_t *ports = last_or_new(devices, "name", json__at(gid, "device"), "ports");

		json_array_append(last_or_new(ports, "port", json__at(gid, "port"), "gids"), gid);
	}
	return devices;
}

static void free_devices(const struct network *network)
{
	for (size_t i = 0; i < network->devices.count; i++)
		device__clear(&network->devices.items[i]);
	g_free(network->devices.items);
}

static void free_netdevs(const struct network *network)
{
	for_each_item(netdev, network->netdevs) {
		g_free(netdev->addresses.items);
		g_free(netdev->slaves.items);
	}
	g_free(network->netdevs.items);
}

/* Limits come from calls and not from the facts, so a device that stays keeps them. */
static void replace_devices(struct network *network, json_t *devices)
{
	struct network old = *network;

	list__read(network->devices, devices, device__read);
	for (size_t i = 0; i < old.devices.count; i++) {
		struct device *before = &old.devices.items[i];
		const struct device *now =
			before->limits ? network__device(network, before->name) : NULL;

		if (now && !now->limits && now->driver_id == before->driver_id)
			((struct device *)now)->limits = g_steal_pointer(&before->limits);
	}
	free_devices(&old);
	json_object_set(network->source, "devices", devices);
}

/* Whether @json has the table @key, which then becomes the network's own. */
static bool take_table(struct network *network, const json_t *json, const char *key)
{
	return !json_object_set(network->source, key, json_object_get(json, key));
}

static bool is_whole(const struct network *network, const char *table)
{
	for_each_json(name, json__at(network->source, "truncated"))
		if (!g_strcmp0(json_string_value(name), table))
			return false;
	return json__at(network->source, table) != NULL;
}

void network__update(struct network *network, const json_t *json)
{
	json_auto_t *noted = json__at(json, "gids") ? group_gids(json__at(json, "gids")) : NULL;
	json_t *devices = json__at(json, "devices") ?: noted;

	if (devices)
		replace_devices(network, devices);
	if (take_table(network, json, "netdevs")) {
		free_netdevs(network);
		list__read(network->netdevs, json__at(json, "netdevs"), read_netdev);
	}
	if (take_table(network, json, "routes")) {
		g_free(network->routes.items);
		list__read(network->routes, json__at(json, "routes"), read_route);
	}
	if (take_table(network, json, "neighbours")) {
		g_free(network->neighbours.items);
		list__read(network->neighbours, json__at(json, "neighbours"), read_neighbour);
	}
	take_table(network, json, "truncated");
	network->namespace = json__number(json, "net_namespace", network->namespace);
	network->all_netdevs = is_whole(network, "netdevs");
	network->all_routes = is_whole(network, "routes");
}

struct network *network__new(const json_t *json)
{
	struct network *network = g_new0(struct network, 1);

	network->source = json_object();
	network__update(network, json);
	return network;
}

void network__free(struct network *network)
{
	if (!network)
		return;
	free_devices(network);
	free_netdevs(network);
	g_free(network->routes.items);
	g_free(network->neighbours.items);
	json_decref(network->source);
	g_free(network);
}

void network__clear(struct network **network)
{
	network__free(g_steal_pointer(network));
}

const struct device *network__device(const struct network *network, const char *name)
{
	for_each_item(device, network->devices)
		if (!g_strcmp0(device->name, name))
			return device;
	return NULL;
}

const struct netdev *network__netdev(const struct network *network, const char *name)
{
	for_each_item(netdev, network->netdevs)
		if (!g_strcmp0(netdev->name, name))
			return netdev;
	return NULL;
}

const struct netdev *network__owner(const struct network *network, const char *address)
{
	g_autofree char *start = g_strconcat(address__plain(address), "/", NULL);

	for_each_item(netdev, network->netdevs)
		for_each_item(assigned, netdev->addresses)
			if (g_str_has_prefix(*assigned, start))
				return netdev;
	return NULL;
}

const struct ip_route *network__route(const struct network *network, const char *address,
				      const char *netdev)
{
	const struct ip_route *best = NULL;
	int longest = -1;

	for_each_item(route, network->routes) {
		int length = address__match(route->destination, address__plain(address));

		if (length > longest && (!netdev || !g_strcmp0(route->netdev, netdev))) {
			longest = length;
			best = route;
		}
	}
	return best;
}

char *network__describe_netdev(const struct network *network, const char *name)
{
	const struct netdev *netdev = network__netdev(network, name);
	GString *text = g_string_new(name);

	if (netdev && netdev->bond_mode) {
		g_string_append_printf(text, " (a bond in mode %s", netdev->bond_mode);
		for_each_item(slave, netdev->slaves)
			g_string_append_printf(text, "%s%s",
					       slave == netdev->slaves.items ? " of " : ", ",
					       *slave);
		g_string_append_c(text, ')');
	} else if (netdev && netdev->master) {
		g_string_append_printf(text, " (enslaved to %s)", netdev->master);
	}
	return g_string_free(text, FALSE);
}

const struct netdev *network__netdev_with_mac(const struct network *network, const char *mac)
{
	for_each_item(netdev, network->netdevs)
		if (!g_strcmp0(netdev->mac, mac))
			return netdev;
	return NULL;
}

bool netdev__is_in_subnet(const struct netdev *netdev, const char *address)
{
	if (netdev->down || !strcmp(address__kind(address), "link-local"))
		return false;
	for_each_item(prefix, netdev->addresses)
		if (address__match(*prefix, address__plain(address)) >= 0)
			return true;
	return false;
}

const struct neighbour *network__neighbour(const struct network *network, const char *address,
					   const char *netdev)
{
	for_each_item(neighbour, network->neighbours)
		if (!strcmp(neighbour->address, address__plain(address)) &&
		    !g_strcmp0(neighbour->netdev, netdev))
			return neighbour;
	return NULL;
}

char *network__describe_silence(const struct network *network, const char *address,
				const char *netdev)
{
	const struct ip_route *route = network__route(network, address, netdev);
	const char *gateway = route ? route->gateway : NULL;
	const char *hop = gateway ? gateway : address__plain(address);
	const char *link = route && route->netdev ? route->netdev : netdev;
	const struct neighbour *neighbour = network__neighbour(network, hop, link);
	const char *state = neighbour ? neighbour->state : NULL;
	GString *text;

	if (!link || network__owner(network, address) ||
	    (state && strcmp(state, "FAILED") != 0 && strcmp(state, "INCOMPLETE") != 0))
		return NULL;
	text = g_string_new(NULL);
	g_string_printf(text, "nobody answered for %s on %s", hop, link);
	if (gateway)
		g_string_append_printf(text, ", the gateway to %s", address__plain(address));
	else if (!route && network->all_routes)
		g_string_append(text, ", which has no route to it");
	if (state)
		g_string_append_printf(text, " (its neighbour entry is %s)", state);
	return g_string_free(text, FALSE);
}
