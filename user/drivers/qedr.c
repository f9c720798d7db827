/* qedr, the driver of Marvell's FastLinQ cards, which do RoCE or iWARP. */
#include "drivers/driver.h"

const struct driver qedr_driver = {
	.name = "qedr",
	.ids = { RDMA_DRIVER_QEDR },
	.modules = { "qedr", "qed" },
};
