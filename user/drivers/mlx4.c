/* mlx4, the driver of ConnectX-2 and ConnectX-3. */
#include <errno.h>

#include "drivers/driver.h"

/* Those of linux/mlx4/cmd.h that verbs issue. */
static const struct constant commands[] = {
	{ "SW2HW_MPT", 0xd },	  { "QUERY_MPT", 0xe },
	{ "HW2SW_MPT", 0xf },	  { "WRITE_MTT", 0x11 },
	{ "SW2HW_CQ", 0x16 },	  { "HW2SW_CQ", 0x17 },
	{ "RST2INIT_QP", 0x19 },  { "INIT2RTR_QP", 0x1a },
	{ "RTR2RTS_QP", 0x1b },	  { "RTS2RTS_QP", 0x1c },
	{ "SQERR2RTS_QP", 0x1d }, { "2ERR_QP", 0x1e },
	{ "RTS2SQD_QP", 0x1f },	  { "SQD2RTS_QP", 0x20 },
	{ "2RST_QP", 0x21 },	  { "QUERY_QP", 0x22 },
	{ "MAD_IFC", 0x24 },	  { "READ_MCG", 0x25 },
	{ "WRITE_MCG", 0x26 },	  { "MGID_HASH", 0x27 },
	{ "MODIFY_CQ", 0x2c },	  { "INIT2INIT_QP", 0x2d },
	{ "SYNC_TPT", 0x2f },	  { "SW2HW_SRQ", 0x35 },
	{ "HW2SW_SRQ", 0x36 },	  { "QUERY_SRQ", 0x37 },
	{ "SQD2SQD_QP", 0x38 },	  { "ARM_SRQ", 0x40 },
	{ "QUERY_PORT", 0x43 },	  { "UPDATE_QP", 0x61 },
	{ "MAP_ICM", 0xffa },	  { 0 },
};

/* As mlx4_status_to_errno() has them. */
static const struct firmware_status statuses[] = {
	{ 0x1, EIO, "internal error" },
	{ 0x2, EPERM, "bad operation" },
	{ 0x3, EINVAL, "bad parameter" },
	{ 0x4, ENXIO, "bad system state" },
	{ 0x5, EBADF, "bad resource" },
	{ 0x6, EBUSY, "resource busy" },
	{ 0x8, ENOMEM, "limits exceeded" },
	{ 0x9, EBADF, "bad resource state" },
	{ 0xa, EBADF, "bad index" },
	{ 0xb, EFAULT, "corrupt firmware image" },
	{ 0xc, ENFILE, "error in mapping ICM" },
	{ 0x10, EINVAL, "bad QP state" },
	{ 0x20, EFAULT, "bad segment parameters" },
	{ 0x21, EBUSY, "region has windows bound" },
	{ 0x22, EAGAIN, "no attached memory" },
	{ 0x30, EINVAL, "bad packet" },
	{ 0x40, ENOMEM, "too many outstanding CQEs" },
	{ 0x50, EACCES, "multi-function support required" },
	{ 0 },
};

/* The driver logs every refusal of the firmware, and words its own refusals otherwise. */
static bool read_log_line(const char *line, struct firmware_refusal *refusal)
{
	g_auto(GStrv) parts = g_regex_split_simple("command (0x\\w+) failed: fw status = (0x\\w+)",
						   line, G_REGEX_RAW, 0);

	if (g_strv_length(parts) < 3)
		return false;
	*refusal = (struct firmware_refusal){ g_ascii_strtoull(parts[1], NULL, 16),
					      g_ascii_strtoull(parts[2], NULL, 16) };
	return true;
}

static const struct firmware firmware = { &(const struct constant_set){ "", commands }, statuses,
					  EIO, read_log_line };

static const char *const overwritten[] = {
	"create_qp cap.max_send_wr",
	"create_qp cap.max_send_sge",
	"create_qp cap.max_inline_data",
	"query_qp cap.max_send_wr",
	"query_qp cap.max_send_sge",
	"query_qp cap.max_inline_data",
	NULL,
};

const struct driver mlx4_driver = {
	.name = "mlx4",
	.ids = { RDMA_DRIVER_MLX4 },
	.modules = { "mlx4_ib", "mlx4_core" },
	.firmware = &firmware,
	.without_sriov = "load mlx4_core without num_vfs",
	.overwritten = overwritten,
};
