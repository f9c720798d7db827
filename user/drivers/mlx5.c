/* mlx5, the driver of Connect-IB, and of ConnectX-4 and later. */
#include <errno.h>
#include <infiniband/mlx5dv.h>

#include "drivers/mlx5_interface.h"
#include "drivers/mlx5_methods.h"

#define NAMED(name, opcode) { #name, opcode },
const struct constant_set mlx5_commands = { "", (const struct constant[]){
							MLX5_COMMANDS(NAMED){ 0 } } };

/* As cmd_status_to_err() and cmd_status_str() have them. */
static const struct firmware_status statuses[] = {
	{ 0x1, EIO, "internal error" },
	{ 0x2, EINVAL, "bad operation" },
	{ 0x3, EINVAL, "bad parameter" },
	{ 0x4, EIO, "bad system state" },
	{ 0x5, EINVAL, "bad resource" },
	{ 0x6, EBUSY, "resource busy" },
	{ 0x7, EAGAIN, "not ready" },
	{ 0x8, ENOMEM, "limits exceeded" },
	{ 0x9, EINVAL, "bad resource state" },
	{ 0xa, EINVAL, "bad index" },
	{ 0xf, EAGAIN, "no resources" },
	{ 0x10, EINVAL, "bad QP state" },
	{ 0x30, EINVAL, "bad packet" },
	{ 0x40, EINVAL, "too many outstanding CQEs" },
	{ 0x50, EIO, "bad input length" },
	{ 0x51, EIO, "bad output length" },
	{ 0 },
};

/* The kernel logs only the refusals of commands that belong to no DEVX context. */
static bool read_log_line(const char *line, struct firmware_refusal *refusal)
{
	g_auto(GStrv) parts = g_regex_split_simple(
		"\\((0x\\w+)\\) op_mod\\S+ failed, status .{0,64}\\((0x\\w+)\\), syndrome \\((0x\\w+)\\)",
		line, G_REGEX_RAW, 0);

	if (g_strv_length(parts) < 4)
		return false;
	*refusal = (struct firmware_refusal){ g_ascii_strtoull(parts[1], NULL, 16),
					      g_ascii_strtoull(parts[2], NULL, 16),
					      g_ascii_strtoull(parts[3], NULL, 16) };
	return true;
}

static const struct firmware firmware = { &mlx5_commands, statuses, EIO, read_log_line };

#define UNLOGGED "the refusals of mlx5's firmware that the kernel does not log"

static const struct hook mailboxes = { "mlx5_core", "mlx5_cmd_check", "mlx5_mailboxes", SEES_OTHER,
				       UNLOGGED };

static const struct hook hooks[] = {
	{ "mlx5_core", "mlx5_cmd", "mlx5_refusal", SEES_OTHER, UNLOGGED, &mailboxes },
	{ 0 },
};

static bool gets_context(const struct raw_call *call)
{
	enum form form;

	return call && wire__identify(call, &form) == verb__named("get_context");
}

/* libmlx5 asks for a context with DEVX and with shorter requests, until the kernel takes one. */
static bool is_probe(const struct raw_call *failed, const struct raw_call *next)
{
	return (gets_context(failed) && gets_context(next) && next->file == failed->file) ||
	       mlx5__is_probing_method(failed);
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

#define STATUS(syndrome, status) [MLX5_CQE_SYNDROME_##syndrome##_ERR] = IBV_WC_##status##_ERR

static void translate_completion(struct ring_completion *record)
{
	static const uint8_t meanings[UINT8_MAX + 1] = {
		STATUS(LOCAL_LENGTH, LOC_LEN),
		STATUS(LOCAL_QP_OP, LOC_QP_OP),
		STATUS(LOCAL_PROT, LOC_PROT),
		STATUS(WR_FLUSH, WR_FLUSH),
		STATUS(MW_BIND, MW_BIND),
		STATUS(BAD_RESP, BAD_RESP),
		STATUS(LOCAL_ACCESS, LOC_ACCESS),
		STATUS(REMOTE_INVAL_REQ, REM_INV_REQ),
		STATUS(REMOTE_ACCESS, REM_ACCESS),
		STATUS(REMOTE_OP, REM_OP),
		STATUS(TRANSPORT_RETRY_EXC, RETRY_EXC),
		STATUS(RNR_RETRY_EXC, RNR_RETRY_EXC),
		STATUS(REMOTE_ABORTED, REM_ABORT),
	};

	record->status = meanings[record->status & UINT8_MAX] ?: IBV_WC_GENERAL_ERR;
}

static const char *const overwritten[] = {
	"create_qp cap.max_send_wr",
	"create_qp cap.max_recv_wr",
	"create_qp cap.max_recv_sge",
	"query_qp cap.max_send_wr",
	"query_qp cap.max_send_sge",
	"query_qp cap.max_inline_data",
	"create_srq attr.max_wr",
	"resize_cq cqe",
	NULL,
};

const struct driver mlx5_driver = {
	.name = "mlx5",
	.ids = { RDMA_DRIVER_MLX5 },
	.modules = { "mlx5_ib", "mlx5_core" },
	.hooks = hooks,
	.firmware = &firmware,
	.methods = mlx5_methods,
	.identify = mlx5__identify,
	.sum_up = mlx5__sum_up,
	.counters = counters,
	.capability_pages = capability_pages,
	.overwritten = overwritten,
	.translate_completion = translate_completion,
	.error_syndrome = offsetof(struct mlx5_err_cqe, syndrome),
	.timeout_counter = "local_ack_timeout_err",
	.rnr_counter = "rnr_nak_retry_err",
	.is_probe = is_probe,
};
