/* rdmavt, which implements the verbs of hfi1 (Omni-Path) and qib (TrueScale) in the kernel. */
#include "drivers/driver.h"

const struct driver rdmavt_driver = {
	.name = "rdmavt",
	.ids = { RDMA_DRIVER_HFI1, RDMA_DRIVER_QIB },
	.modules = { "rdmavt", "hfi1", "ib_qib" },
};
