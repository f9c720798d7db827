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

static void add_port(json_t *outline, json_t *links, const char *device, const struct port *port)
{
	long long number = port->number;

	add_line(outline, g_strdup_printf("%s port %lld", device, number),
		 json__format("%s (%s)", port->state, port->link_layer));
	for_each_item(gid, port->gids) {
		add_link_name(links, gid->netdev);
		add_line(outline,
			 g_strdup_printf("GID %lld of %s port %lld", (long long)gid->index, device,
					 number),
			 json__format("%s (%s%s%s)", gid->address, gid_type__name(gid->type),
				      gid->netdev ? " on " : "", gid->netdev ?: ""));
	}
}

/* A NULL @state adds nothing. */
static void add_fact(json_t *outline, const char *fact, const char *owner, const char *state)
{
	add_line(outline, g_strdup_printf("%s %s", fact, owner), json_string(state));
}

static void add_device(json_t *outline, json_t *links, const struct device *device)
{
	add_line(outline, g_strdup_printf("device %s", device->name),
		 json__format("driver %s", device->module ?: "unknown"));
	add_fact(outline, "driver_version of", device->name, device->driver_version);
	add_fact(outline, "fw_ver of", device->name, device->firmware_version);
	add_fact(outline, "board_id of", device->name, device->board_id);
	add_fact(outline, "sriov_numvfs of", device->name, device->sriov_vfs);
	for_each_item(port, device->ports)
		add_port(outline, links, device->name, port);
}

static void add_link(json_t *outline, const struct netdev *netdev)
{
	const char *name = netdev->name, *up = netdev->carrier ? "up" : "up without carrier";

	add_fact(outline, "link", name, netdev->down ? "down" : up);
	add_line(outline, g_strdup_printf("MTU of %s", name),
		 json__format("%lld", (long long)netdev->mtu));
	add_fact(outline, "IPv6 on", name, netdev->ipv6_disabled ? "disabled" : "enabled");
	add_fact(outline, "master of", name, netdev->master);
	if (netdev->bond_mode)
		add_line(outline, g_strdup_printf("bond %s", name),
			 json__format("%s, active slave %s", netdev->bond_mode,
				      netdev->active_slave ?: "none"));
	for_each_item(address, netdev->addresses)
		add_line(outline, g_strdup_printf("address %s on %s", *address, name),
			 json_string("present"));
}

json_t *host__outline(const struct network *network, json_t *links)
{
	json_t *outline = json_object();

	for_each_item(device, network->devices)
		add_device(outline, links, device);
	for_each_item(netdev, network->netdevs) {
		if (json_object_get(links, netdev->name) ||
		    json_object_get(links, netdev->master)) {
			add_link_name(links, netdev->name);
			add_link_name(links, netdev->master);
		}
	}
	for_each_item(netdev, network->netdevs)
		if (json_object_get(links, netdev->name))
			add_link(outline, netdev);
	return outline;
}
