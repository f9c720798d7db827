/* Reads a device from the host's facts, and names the kernel's driver ids. */
#include "model/device.h"

#include "util/json.h"

/* Newer than the oldest headers that this builds with. */
#define DRIVER_ID_MANA (RDMA_DRIVER_ERDMA + 1)

/*
 * The bus drivers identify a device that has no driver id: the kernel withholds mthca's and hns's,
 * and recordings of verbtrace 0.1 have none.
 */
static const struct {
	const char *module;
	const char *bus_drivers[3];
} drivers[] = {
	[RDMA_DRIVER_MLX5] = { "mlx5_ib", { "mlx5_core", "mlx5_core.sf" } },
	[RDMA_DRIVER_MLX4] = { "mlx4_ib", { "mlx4_core" } },
	[RDMA_DRIVER_CXGB4] = { "iw_cxgb4", { "cxgb4" } },
	[RDMA_DRIVER_MTHCA] = { "ib_mthca" },
	[RDMA_DRIVER_BNXT_RE] = { "bnxt_re", { "bnxt_en" } },
	[RDMA_DRIVER_OCRDMA] = { "ocrdma", { "be2net" } },
	[RDMA_DRIVER_IRDMA] = { "irdma", { "ice", "i40e" } },
	[RDMA_DRIVER_VMW_PVRDMA] = { "vmw_pvrdma" },
	[RDMA_DRIVER_QEDR] = { "qedr", { "qede" } },
	[RDMA_DRIVER_HNS] = { "hns_roce_hw_v2", { "hns3" } },
	[RDMA_DRIVER_USNIC] = { "usnic_verbs", { "enic" } },
	[RDMA_DRIVER_RXE] = { "rdma_rxe" },
	[RDMA_DRIVER_HFI1] = { "hfi1" },
	[RDMA_DRIVER_QIB] = { "ib_qib" },
	[RDMA_DRIVER_EFA] = { "efa" },
	[RDMA_DRIVER_SIW] = { "siw" },
	[RDMA_DRIVER_ERDMA] = { "erdma" },
	[DRIVER_ID_MANA] = { "mana_ib", { "mana" } },
};

static const char *const gid_types[] = {
	[GID_TYPE_UNKNOWN] = "?",
	[GID_TYPE_IB] = "IB",
	[GID_TYPE_ROCE_V1] = "RoCE v1",
	[GID_TYPE_ROCE_V2] = "RoCE v2",
};

const char *driver_id__module(enum rdma_driver_id id)
{
	return (size_t)id < G_N_ELEMENTS(drivers) ? drivers[id].module : NULL;
}

enum rdma_driver_id driver_id__named(const char *name)
{
	for (size_t id = 0; name && id < G_N_ELEMENTS(drivers); id++)
		if (!g_strcmp0(drivers[id].module, name) ||
		    g_strv_contains(drivers[id].bus_drivers, name))
			return id;
	return RDMA_DRIVER_UNKNOWN;
}

const char *driver_name__canonical(const char *module)
{
	return driver_id__module(driver_id__named(module)) ?: module;
}

const char *gid_type__name(enum gid_type type)
{
	return gid_types[type];
}

void gid__read(struct gid *gid, const json_t *json)
{
	*gid = (struct gid){
		.index = json__number(json, "index", -1),
		.address = json__text(json, "gid", "?"),
		.netdev = json__text(json, "netdev", NULL),
	};
	for (size_t type = 0; type < G_N_ELEMENTS(gid_types); type++)
		if (json__is_text(json, "type", gid_types[type]))
			gid->type = type;
}

static void read_port(struct port *port, const json_t *json)
{
	*port = (struct port){
		.number = json__number(json, "port", -1),
		.state = json__text(json, "state", "?"),
		.link_layer = json__text(json, "link_layer", "?"),
		.active_mtu = (unsigned)json__number(json, "active_mtu", 0),
		.lid = (unsigned)g_ascii_strtoull(json__text(json, "lid", ""), NULL, 0),
		.gid_table_length = (unsigned)json__number(json, "gid_table_len", 0),
	};
	list__read(port->gids, json__at(json, "gids"), gid__read);
}

static enum transport read_transport(const struct device *device, const json_t *json)
{
	if (json__is_text(json, "node_type", "RNIC"))
		return TRANSPORT_IWARP;
	if (!device->ports.count)
		return TRANSPORT_ANY;
	if (g_str_equal(device->ports.items->link_layer, "Ethernet"))
		return TRANSPORT_ROCE;
	return g_str_equal(device->ports.items->link_layer, "InfiniBand") ? TRANSPORT_INFINIBAND :
									    TRANSPORT_ANY;
}

void device__read(struct device *device, const json_t *json)
{
	const char *module = json__text(json, "driver", NULL);

	*device = (struct device){
		.name = json__text(json, "name", "?"),
		.driver_id = json__number(json, "driver_id", driver_id__named(module)),
		.module = driver_name__canonical(module),
		.driver_version = json__text(json, "driver_version", NULL),
		.firmware_version = json__text(json, "fw_ver", NULL),
		.board_id = json__text(json, "board_id", NULL),
		.node_guid = json__text(json, "node_guid", NULL),
		.sriov_vfs = json__text(json, "sriov_numvfs", NULL),
		.uverbs = json__text(json, "uverbs", NULL),
	};
	list__read(device->ports, json__at(json, "ports"), read_port);
	device->transport = read_transport(device, json);
}

void device__clear(struct device *device)
{
	for_each_item(port, device->ports)
		g_free(port->gids.items);
	g_free(device->ports.items);
	g_free(device->limits);
}

const struct port *device__port(const struct device *device, int64_t number)
{
	if (!device)
		return NULL;
	for_each_item(port, device->ports)
		if (port->number == number)
			return port;
	return NULL;
}

const struct gid *port__gid(const struct port *port, int64_t index)
{
	if (!port)
		return NULL;
	for_each_item(gid, port->gids)
		if (gid->index == index)
			return gid;
	return NULL;
}
