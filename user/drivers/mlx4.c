/* mlx4, the driver of ConnectX-2 and ConnectX-3. */
#include "drivers/driver.h"

const struct driver mlx4_driver = {
	.name = "mlx4",
	.ids = { RDMA_DRIVER_MLX4 },
	.modules = { "mlx4_ib", "mlx4_core" },
	.without_sriov = "load mlx4_core without num_vfs",
};
