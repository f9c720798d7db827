/* Reads a device from the host's facts, and names the kernel's driver ids. */
#include "model/device.h"

#include "util/json.h"

static const struct {
	const char *module;
	const char *bus_drivers[3];
} drivers[] = {
#define X(id, module, ...) [id] = { module, { __VA_ARGS__ } },
	DRIVER_MODULES(X)
#undef X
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

const char *device__provider(const struct device *device)
{
	static const char *const providers[G_N_ELEMENTS(drivers)] = {
		[RDMA_DRIVER_MLX5] = "mlx5",	   [RDMA_DRIVER_MLX4] = "mlx4",
		[RDMA_DRIVER_CXGB4] = "cxgb4",	   [RDMA_DRIVER_MTHCA] = "mthca",
		[RDMA_DRIVER_BNXT_RE] = "bnxt_re", [RDMA_DRIVER_OCRDMA] = "ocrdma",
		[RDMA_DRIVER_IRDMA] = "irdma",	   [RDMA_DRIVER_VMW_PVRDMA] = "vmw_pvrdma",
		[RDMA_DRIVER_QEDR] = "qedr",	   [RDMA_DRIVER_HNS] = "hns",
		[RDMA_DRIVER_RXE] = "rxe",	   [RDMA_DRIVER_HFI1] = "hfi1verbs",
		[RDMA_DRIVER_QIB] = "ipathverbs",  [RDMA_DRIVER_EFA] = "efa",
		[RDMA_DRIVER_SIW] = "siw",	   [RDMA_DRIVER_ERDMA] = "erdma",
		[RDMA_DRIVER_ERDMA + 1] = "mana",
	};

	return (size_t)device->driver_id < G_N_ELEMENTS(providers) ? providers[device->driver_id] :
								     NULL;
}

char *guid__text(uint64_t guid)
{
	return g_strdup_printf("%04x:%04x:%04x:%04x", (uint16_t)(guid >> 48),
			       (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
}

const char *gid_type__name(enum gid_type type)
{
	return gid_types[type];
}

static void read_gid(struct gid *gid, const json_t *json)
{
	*gid = (struct gid){
		.index = json__number(json, "index", -1),
		.address = json__text(json, "gid", "?"),
		.type = json__enum(json, "type", gid_types, GID_TYPE_UNKNOWN),
		.netdev = json__text(json, "netdev", NULL),
	};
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
	list__read(port->gids, json__at(json, "gids"), read_gid);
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

/* Without a bus driver or a board it is software, of which each transport has one. */
static enum rdma_driver_id guess_driver(const struct device *device)
{
	if (device->module || device->board_id)
		return driver_id__named(device->module);
	if (device->transport == TRANSPORT_ROCE)
		return RDMA_DRIVER_RXE;
	return device->transport == TRANSPORT_IWARP ? RDMA_DRIVER_SIW : RDMA_DRIVER_UNKNOWN;
}

void device__read(struct device *device, const json_t *json)
{
	*device = (struct device){
		.name = json__text(json, "name", "?"),
		.module = json__text(json, "driver", NULL),
		.driver_version = json__text(json, "driver_version", NULL),
		.firmware_version = json__text(json, "fw_ver", NULL),
		.board_id = json__text(json, "board_id", NULL),
		.node_guid = json__text(json, "node_guid", NULL),
		.sriov_vfs = json__text(json, "sriov_numvfs", NULL),
		.uverbs = json__text(json, "uverbs", NULL),
	};
	list__read(device->ports, json__at(json, "ports"), read_port);
	device->transport = read_transport(device, json);
	device->driver_id = json__number(json, "driver_id", guess_driver(device));
	device->module = driver_id__module(device->driver_id) ?: device->module;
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

const char *device__limit_on(const struct device *device, const char *argument, uint64_t *value)
{
	const struct ibv_device_attr *limits = device ? device->limits : NULL;

#define GOVERNS(limit, ...)                                                               \
	if (limits && g_strv_contains((const char *[]){ __VA_ARGS__, NULL }, argument) && \
	    (*value = (uint64_t)limits->limit))                                           \
	return #limit
	GOVERNS(max_qp_wr, "cap.max_send_wr", "cap.max_recv_wr");
	GOVERNS(max_sge, "cap.max_send_sge", "cap.max_recv_sge");
	GOVERNS(max_cqe, "cqe");
	GOVERNS(max_srq_wr, "attr.max_wr");
	GOVERNS(max_srq_sge, "attr.max_sge");
	GOVERNS(max_qp_init_rd_atom, "max_rd_atomic", "initiator_depth");
	GOVERNS(max_qp_rd_atom, "max_dest_rd_atomic", "responder_resources");
	GOVERNS(max_mr_size, "length");
	GOVERNS(phys_port_cnt, "port_num", "ah_attr.port_num");
#undef GOVERNS
	return NULL;
}
