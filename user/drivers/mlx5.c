/* mlx5, the driver of Connect-IB, and of ConnectX-4 and later. */
#include "drivers/driver.h"

static bool gets_context(const struct raw_call *call)
{
	enum form form;

	return call && wire__identify(call, &form) == verb__named("get_context");
}

/* libmlx5 asks for a context with DEVX and with shorter requests, until the kernel takes one. */
static bool is_probe(const struct raw_call *failed, const struct raw_call *next)
{
	return gets_context(failed) && gets_context(next) && next->file == failed->file;
}

static const struct status_counter counters[] = {
	{ "req_transport_retries_exceeded", IBV_WC_RETRY_EXC_ERR },
	{ "req_rnr_retries_exceeded", IBV_WC_RNR_RETRY_EXC_ERR },
	{ "req_remote_access_errors", IBV_WC_REM_ACCESS_ERR },
	{ "req_remote_invalid_request", IBV_WC_REM_INV_REQ_ERR },
	{ 0 },
};

/* The indexes are those of enum mlx5_cap_type. */
static const struct capability_page capability_pages[] = {
	{ "caps.hca[0]", "mlx5_ifc_cmd_hca_cap_bits" },
	{ "caps.hca[1]", "mlx5_ifc_per_protocol_networking_offload_caps_bits" },
	{ "caps.hca[2]", "mlx5_ifc_odp_cap_bits" },
	{ "caps.hca[3]", "mlx5_ifc_atomic_caps_bits" },
	{ "caps.hca[4]", "mlx5_ifc_roce_cap_bits" },
	{ "caps.hca[7]", "mlx5_ifc_flow_table_nic_cap_bits" },
	{ "caps.hca[15]", "mlx5_ifc_device_mem_cap_bits" },
	{ "caps.hca[32]", "mlx5_ifc_cmd_hca_cap_2_bits" },
	{ 0 },
};

const struct driver mlx5_driver = {
	.name = "mlx5",
	.ids = { RDMA_DRIVER_MLX5 },
	.modules = { "mlx5_ib", "mlx5_core" },
	.counters = counters,
	.capability_pages = capability_pages,
	.is_probe = is_probe,
};
