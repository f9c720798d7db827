/* Puts a host's facts as named lines, so that two moments or two hosts can be compared. */
#include "recording/host/host.h"
#include "util/json.h"

static void add_line(json_t *outline, char *subject, json_t *state)
{
	json_object_set_new(outline, subject, state);
	g_free(subject);
}

static void add_link_name(json_t *links, const char *name)
{
	if (name)
		json_object_set_new(links, name, json_true());
}

static void add_port(json_t *outline, json_t *links, const char *device, const json_t *port)
{
	long long number = json__number(port, "port", 0);
	json_t *gid;
	size_t i;

	add_line(outline, g_strdup_printf("%s port %lld", device, number),
		 json__format("%s (%s)", json__text(port, "state", "?"),
			      json__text(port, "link_layer", "?")));
	json_array_foreach(json__at(port, "gids"), i, gid) {
		const char *netdev = json__text(gid, "netdev", NULL);

		add_link_name(links, netdev);
		add_line(outline,
			 g_strdup_printf("GID %lld of %s port %lld",
					 (long long)json__number(gid, "index", 0), device, number),
			 json__format("%s (%s%s%s)", json__text(gid, "gid", "?"),
				      json__text(gid, "type", "?"), netdev ? " on " : "",
				      netdev ? netdev : ""));
	}
}

static void add_device(json_t *outline, json_t *links, const json_t *device)
{
	static const char *const keys[] = { "driver_version", "fw_ver", "board_id",
					    "sriov_numvfs" };
	const char *name = json__text(device, "name", "?");
	json_t *port;
	size_t i;

	add_line(outline, g_strdup_printf("device %s", name),
		 json__format("driver %s", json__text(device, "driver", "unknown")));
	for (i = 0; i < G_N_ELEMENTS(keys); i++)
		add_line(outline, g_strdup_printf("%s of %s", keys[i], name),
			 json_string(json__text(device, keys[i], NULL)));
	json_array_foreach(json__at(device, "ports"), i, port)
		add_port(outline, links, name, port);
}

static const char *link_state(const json_t *netdev)
{
	if (!json__flag(netdev, "up"))
		return "down";
	return json__flag(netdev, "carrier") ? "up" : "up without carrier";
}

static void add_link(json_t *outline, const char *name, const json_t *netdev)
{
	json_t *address;
	size_t i;

	add_line(outline, g_strdup_printf("link %s", name), json_string(link_state(netdev)));
	add_line(outline, g_strdup_printf("MTU of %s", name),
		 json__format("%lld", (long long)json__number(netdev, "mtu", 0)));
	add_line(outline, g_strdup_printf("IPv6 on %s", name),
		 json_string(json__flag(netdev, "ipv6_disabled") ? "disabled" : "enabled"));
	add_line(outline, g_strdup_printf("master of %s", name),
		 json_string(json__text(netdev, "master", NULL)));
	if (json__at(netdev, "bond"))
		add_line(outline, g_strdup_printf("bond %s", name),
			 json__format("%s, active slave %s", json__text(netdev, "bond.mode", "?"),
				      json__text(netdev, "bond.active_slave", "none")));
	json_array_foreach(json__at(netdev, "addresses"), i, address)
		if (json_is_string(address))
			add_line(outline,
				 g_strdup_printf("address %s on %s", json_string_value(address),
						 name),
				 json_string("present"));
}

json_t *host__outline(const json_t *facts, json_t *links)
{
	json_t *outline = json_object();
	json_t *item;
	size_t i;

	json_array_foreach(json__at(facts, "devices"), i, item)
		add_device(outline, links, item);
	json_array_foreach(json__at(facts, "netdevs"), i, item) {
		const char *name = json__text(item, "name", "");
		const char *master = json__text(item, "master", NULL);

		if (json_object_get(links, name) || (master && json_object_get(links, master))) {
			add_link_name(links, name);
			add_link_name(links, master);
		}
	}
	json_array_foreach(json__at(facts, "netdevs"), i, item)
		if (json_object_get(links, json__text(item, "name", "")))
			add_link(outline, json__text(item, "name", ""), item);
	return outline;
}
