/* Reads RDMA devices, their ports and their GID tables from sysfs. */
#include <arpa/inet.h>
#include <string.h>

#include "recording/host/host_parts.h"
#include "util/json.h"
#include "util/sysfs.h"

#define DEVICES "/sys/class/infiniband"
#define UVERBS "/sys/class/infiniband_verbs"

#define MAX_DEVICES 256
#define MAX_GIDS_PER_PORT 256
#define MAX_GIDS 2048
/* The kernel gives a new GID the first free index, so a table of a thousand is mostly its tail. */
#define LONGEST_GID_GAP 16
#define LONGEST_GID_TABLE 65536

/*
 * GRH, UDP, BTH, the longest extension headers and the ICRC: what the kernel's iboe_get_mtu()
 * allows.
 */
#define ROCE_HEADERS 96

/* Sysfs writes an enum as "4: ACTIVE". */
static char *without_number(char *text)
{
	const char *name = text ? strstr(text, ": ") : NULL;

	return name ? memmove(text, name + 2, strlen(name + 2) + 1) : text;
}

static json_t *read_gid(const char *port, bool ethernet, unsigned index)
{
	g_autofree char *text = sysfs__read("%s/gids/%u", port, index);
	g_autofree char *type = NULL;
	char short_text[INET6_ADDRSTRLEN];
	struct in6_addr gid;
	json_t *json;

	/* An empty InfiniBand entry still shows the subnet's prefix. */
	if (!text || inet_pton(AF_INET6, text, &gid) != 1 || !(gid.s6_addr32[2] | gid.s6_addr32[3]))
		return NULL;
	type = sysfs__read("%s/gid_attrs/types/%u", port, index);
	json = json_pack("{si ss ss}", "index", index, "gid",
			 inet_ntop(AF_INET6, &gid, short_text, sizeof(short_text)), "type",
			 !g_strcmp0(type, "RoCE v2") ? "RoCE v2" :
			 ethernet		     ? "RoCE v1" :
						       "IB");
	host__put_text(json, "netdev", sysfs__read("%s/gid_attrs/ndevs/%u", port, index));
	return json;
}

/* A search takes a few look-ups where listing the directory would take a thousand entries. */
static unsigned gid_table_length(const char *port)
{
	unsigned low = 0, high = LONGEST_GID_TABLE;

	while (low < high) {
		unsigned middle = (low + high) / 2;

		if (!sysfs__exists("%s/gids/%u", port, middle))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static void add_gids(json_t *json, const char *port, bool roce, size_t *room)
{
	unsigned length = gid_table_length(port);
	json_t *gids = json_array();

	for (unsigned index = 0, gap = 0; index < length && gap < LONGEST_GID_GAP; index++) {
		json_t *gid;

		if (!*room || json_array_size(gids) == MAX_GIDS_PER_PORT) {
			json__put(json, "gids_truncated", json_true());
			break;
		}
		gid = read_gid(port, roce, index);
		gap = gid ? 0 : gap + 1;
		if (!json_array_append_new(gids, gid))
			--*room;
	}
	json__put(json, "gid_table_len", json_integer(length));
	json__put(json, "gids", gids);
}

/* Only a verb can ask a port for its MTU, but on Ethernet it follows from the netdev's. */
static void add_ethernet_mtu(json_t *json)
{
	const char *netdev = json__text(json_array_get(json__at(json, "gids"), 0), "netdev", NULL);
	g_autofree char *text = netdev ? sysfs__read("/sys/class/net/%s/mtu", netdev) : NULL;
	int64_t room = text ? g_ascii_strtoll(text, NULL, 10) - ROCE_HEADERS : 0;

	if (room < 256)
		return;
	json__put(json, "active_mtu", json_integer(1 << g_bit_nth_msf(MIN(room, 4096), -1)));
	json__put(json, "active_mtu_from", json_string("netdev"));
}

static json_t *read_port(const json_t *device, const char *number, size_t *gid_room)
{
	g_autofree char *port =
		g_strdup_printf(DEVICES "/%s/ports/%s", json__text(device, "name", ""), number);
	json_t *json = json_pack("{sI}", "port", (json_int_t)g_ascii_strtoll(number, NULL, 10));
	bool iwarp = json__is_text(device, "node_type", "RNIC");
	bool ethernet;

	host__put_text(json, "state", without_number(sysfs__read("%s/state", port)));
	host__put_text(json, "phys_state", without_number(sysfs__read("%s/phys_state", port)));
	host__put_text(json, "link_layer", sysfs__read("%s/link_layer", port));
	host__put_text(json, "rate", sysfs__read("%s/rate", port));
	ethernet = json__is_text(json, "link_layer", "Ethernet");
	add_gids(json, port, ethernet && !iwarp, gid_room);
	if (ethernet) {
		add_ethernet_mtu(json);
	} else {
		host__put_text(json, "lid", sysfs__read("%s/lid", port));
		host__put_text(json, "sm_lid", sysfs__read("%s/sm_lid", port));
	}
	return json;
}

/* The bus driver stands in where the kernel gives no id, and may be the one that has a version. */
static void add_driver(json_t *json, const char *name, enum rdma_driver_id id)
{
	g_autofree char *bus_driver = sysfs__link_name(DEVICES "/%s/device/driver", name);
	const char *module = driver_id__module(id ?: driver_id__named(bus_driver)) ?: bus_driver;
	char *version = module ? sysfs__read("/sys/module/%s/version", module) : NULL;

	if (!version && id && driver_id__named(bus_driver) == id)
		version = sysfs__read("/sys/module/%s/version", bus_driver);
	json__put(json, "driver", json__string(module));
	if (id)
		json__put(json, "driver_id", json_integer(id));
	host__put_text(json, "driver_version", version);
}

static json_t *read_device(const char *name, enum rdma_driver_id id, size_t *gid_room)
{
	g_auto(GStrv) numbers = sysfs__list(DEVICES "/%s/ports", name);
	json_t *json = json_pack("{so}", "name", json__string(name));
	json_t *ports = json_array();

	add_driver(json, name, id);
	host__put_text(json, "fw_ver", sysfs__read(DEVICES "/%s/fw_ver", name));
	host__put_text(json, "board_id", sysfs__read(DEVICES "/%s/board_id", name));
	host__put_text(json, "node_type",
		       without_number(sysfs__read(DEVICES "/%s/node_type", name)));
	host__put_text(json, "node_guid", sysfs__read(DEVICES "/%s/node_guid", name));
	host__put_text(json, "sriov_numvfs", sysfs__read(DEVICES "/%s/device/sriov_numvfs", name));
	for (char **number = numbers; *number; number++)
		json_array_append_new(ports, read_port(json, *number, gid_room));
	json__put(json, "ports", ports);
	return json;
}

json_t *host__devices(void)
{
	g_auto(GStrv) names = sysfs__list(DEVICES);
	g_auto(GStrv) nodes = sysfs__list(UVERBS);
	json_auto_t *ids = *nodes ? host__driver_ids() : NULL;
	json_t *devices = json_array();
	size_t gid_room = MAX_GIDS;

	for (size_t i = 0; names[i] && i < MAX_DEVICES; i++)
		json_array_append_new(
			devices,
			read_device(names[i], json_integer_value(json_object_get(ids, names[i])),
				    &gid_room));
	for (char **node = nodes; *node; node++) {
		g_autofree char *name = sysfs__read(UVERBS "/%s/ibdev", *node);
		json_t *device = json__find_text(devices, "name", name);

		if (device)
			json__put(device, "uverbs", json__string(*node));
	}
	return devices;
}
