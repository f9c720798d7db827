/*
 * An RDMA device, its ports and their GIDs. The strings belong to the JSON that was read. One that
 * it lacks is "?", or NULL where a comment says so.
 */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdbool.h>

#include "model/list.h"

/*
 * X(the kernel's driver id, the module that implements its verbs, its bus drivers...). A bus driver
 * identifies a device that has no id: the kernel withholds mthca's and hns's, and recordings of
 * verbtrace 0.1 have none. The last id is newer than the oldest headers that this builds with.
 */
#define DRIVER_MODULES(X)                                           \
	X(RDMA_DRIVER_MLX5, "mlx5_ib", "mlx5_core", "mlx5_core.sf") \
	X(RDMA_DRIVER_MLX4, "mlx4_ib", "mlx4_core")                 \
	X(RDMA_DRIVER_CXGB4, "iw_cxgb4", "cxgb4")                   \
	X(RDMA_DRIVER_MTHCA, "ib_mthca")                            \
	X(RDMA_DRIVER_BNXT_RE, "bnxt_re", "bnxt_en")                \
	X(RDMA_DRIVER_OCRDMA, "ocrdma", "be2net")                   \
	X(RDMA_DRIVER_IRDMA, "irdma", "ice", "i40e")                \
	X(RDMA_DRIVER_VMW_PVRDMA, "vmw_pvrdma")                     \
	X(RDMA_DRIVER_QEDR, "qedr", "qede")                         \
	X(RDMA_DRIVER_HNS, "hns_roce_hw_v2", "hns3")                \
	X(RDMA_DRIVER_USNIC, "usnic_verbs", "enic")                 \
	X(RDMA_DRIVER_RXE, "rdma_rxe")                              \
	X(RDMA_DRIVER_HFI1, "hfi1")                                 \
	X(RDMA_DRIVER_QIB, "ib_qib")                                \
	X(RDMA_DRIVER_EFA, "efa")                                   \
	X(RDMA_DRIVER_SIW, "siw")                                   \
	X(RDMA_DRIVER_ERDMA, "erdma")                               \
	X(RDMA_DRIVER_ERDMA + 1, "mana_ib", "mana")

enum transport {
	TRANSPORT_ANY,
	TRANSPORT_INFINIBAND,
	TRANSPORT_ROCE,
	TRANSPORT_IWARP,
};

enum gid_type {
	GID_TYPE_UNKNOWN,
	GID_TYPE_IB, /* also iWARP's: neither is an IP address */
	GID_TYPE_ROCE_V1,
	GID_TYPE_ROCE_V2,
};

struct gid {
	int64_t index;
	const char *address; /* "::ffff:192.0.2.1" */
	enum gid_type type;
	const char *netdev; /* or NULL */
};

struct port {
	int64_t number;
	const char *state; /* "ACTIVE" */
	const char *link_layer; /* "Ethernet" */
	unsigned active_mtu; /* in bytes; this and the next two are 0 if unknown */
	unsigned lid;
	unsigned gid_table_length;
	LIST_OF(struct gid) gids;
};

struct device {
	const char *name;
	enum rdma_driver_id driver_id;
	enum transport transport; /* of its first port */
	LIST_OF(struct port) ports;

	/* Each of the rest may be NULL. */
	const char *module; /* the one that implements its verbs: "mlx5_ib" */
	const char *driver_version;
	const char *firmware_version;
	const char *board_id;
	const char *node_guid;
	const char *sriov_vfs; /* how many virtual functions are enabled */
	const char *uverbs; /* its node in /dev/infiniband */
	struct ibv_device_attr *limits; /* the latest answer to query_device; the device owns it */
};

/* Reads an element of the host facts' "devices". */
void device__read(struct device *device, const json_t *json);
void device__clear(struct device *device);

/* These lend their results, give NULL for none, and take NULL. */
const struct port *device__port(const struct device *device, int64_t number);
const struct gid *port__gid(const struct port *port, int64_t index);

/* The name of the provider that libibverbs needs for it, such as "rxe", or NULL if unknown. */
const char *device__provider(const struct device *device);

/* "0200:00ff:fe00:0001", as sysfs and @node_guid have it. The caller frees it. */
char *guid__text(uint64_t guid);

/*
 * The name of the limit of @device, which may be NULL, on the argument called @argument, with
 * its value in *@value. NULL if there is none, or it was not recorded.
 */
const char *device__limit_on(const struct device *device, const char *argument, uint64_t *value);

/* "RoCE v2". */
const char *gid_type__name(enum gid_type type);

/* The module that implements the verbs of driver @id, or NULL. */
const char *driver_id__module(enum rdma_driver_id id);

/* The driver that has the module @name, or that serves devices of the bus driver @name. */
enum rdma_driver_id driver_id__named(const char *name);
