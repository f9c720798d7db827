/* The kinds of RDMA device that a guest can have. */
#pragma once

#include <stdbool.h>

/* What lies beneath the stock driver. */
enum device_backing {
	DEVICE_SOFTWARE, /* nothing: the driver sends packets by itself */
	DEVICE_GUEST_MODEL, /* a module from kernel/models, which guest/setup loads */
	DEVICE_MLX5_MODEL, /* the firmware model, in a process beside QEMU */
};

struct vm_device {
	const char *kind;
	enum device_backing backing;
	bool ethernet;
};

/* Finds a kind by the name that --device takes. The message lists the kinds. */
int vm_device__find(const char *kind, const struct vm_device **device);
