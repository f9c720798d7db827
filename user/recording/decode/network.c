/* Answers questions about the netdevs, routes, neighbours and GIDs in a recording. */
#include "recording/decode/network.h"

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

const json_t *network__at(const struct event *event)
{
	const json_t *noted = json__at(event->notes, "network");

	return noted ? noted : event->host->facts;
}

json_t *network__gids(const json_t *network, const char *device, uint64_t port)
{
	const json_t *ports =
		json__at(json__find_text(json__at(network, "devices"), "name", device), "ports");
	json_t *gids = json_array(), *gid;
	size_t i;

	json_array_extend(gids, json__at(json__find_number(ports, "port", (int64_t)port), "gids"));
	json_array_foreach(json__at(network, "gids"), i, gid)
		if (json__is_text(gid, "device", device) &&
		    json__number(gid, "port", -1) == (int64_t)port)
			json_array_append(gids, gid);
	return gids;
}

bool network__is_whole(const json_t *network, const char *table)
{
	json_t *name;
	size_t i;

	json_array_foreach(json__at(network, "truncated"), i, name)
		if (!g_strcmp0(json_string_value(name), table))
			return false;
	return json__at(network, table) != NULL;
}

const json_t *network__netdev(const json_t *network, const char *name)
{
	return json__find_text(json__at(network, "netdevs"), "name", name);
}

const json_t *network__owner(const json_t *network, const char *address)
{
	g_autofree char *start = g_strconcat(address__plain(address), "/", NULL);
	json_t *netdev, *assigned;
	size_t i, j;

	json_array_foreach(json__at(network, "netdevs"), i, netdev)
		json_array_foreach(json__at(netdev, "addresses"), j, assigned)
			if (json_is_string(assigned) &&
			    g_str_has_prefix(json_string_value(assigned), start))
				return netdev;
	return NULL;
}

const json_t *network__route(const json_t *network, const char *address, const char *netdev)
{
	json_t *best = NULL, *route;
	int longest = -1;
	size_t i;

	json_array_foreach(json__at(network, "routes"), i, route) {
		int length = address__match(json__text(route, "dst", ""), address__plain(address));

		if (length > longest && (!netdev || json__is_text(route, "dev", netdev))) {
			longest = length;
			best = route;
		}
	}
	return best;
}

char *network__describe_netdev(const json_t *network, const char *name)
{
	const json_t *netdev = network__netdev(network, name);
	GString *text = g_string_new(name);
	json_t *slave;
	size_t i;

	if (json__at(netdev, "bond")) {
		g_string_append_printf(text, " (a bond in mode %s",
				       json__text(netdev, "bond.mode", "?"));
		json_array_foreach(json__at(netdev, "bond.slaves"), i, slave)
			g_string_append_printf(text, "%s%s", i ? ", " : " of ",
					       json_is_string(slave) ? json_string_value(slave) :
								       "?");
		g_string_append_c(text, ')');
	} else if (json__text(netdev, "master", NULL)) {
		g_string_append_printf(text, " (enslaved to %s)", json__text(netdev, "master", ""));
	}
	return g_string_free(text, FALSE);
}

static const char *neighbour_state(const json_t *network, const char *address, const char *netdev)
{
	json_t *neighbour;
	size_t i;

	json_array_foreach(json__at(network, "neighbours"), i, neighbour)
		if (json__is_text(neighbour, "address", address) &&
		    json__is_text(neighbour, "dev", netdev))
			return json__text(neighbour, "state", NULL);
	return NULL;
}

char *network__describe_silence(const json_t *network, const char *address, const char *netdev)
{
	const json_t *route = network__route(network, address, netdev);
	const char *gateway = json__text(route, "gateway", NULL);
	const char *hop = gateway ? gateway : address__plain(address);
	const char *link = json__text(route, "dev", netdev);
	const char *state = neighbour_state(network, hop, link);
	GString *text;

	if (!link || network__owner(network, address) ||
	    (state && strcmp(state, "FAILED") != 0 && strcmp(state, "INCOMPLETE") != 0))
		return NULL;
	text = g_string_new(NULL);
	g_string_printf(text, "nobody answered for %s on %s", hop, link);
	if (gateway)
		g_string_append_printf(text, ", the gateway to %s", address__plain(address));
	else if (!route && network__is_whole(network, "routes"))
		g_string_append(text, ", which has no route to it");
	if (state)
		g_string_append_printf(text, " (its neighbour entry is %s)", state);
	return g_string_free(text, FALSE);
}
