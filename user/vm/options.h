/* What the user asked of verbtrace-vm. */
#pragma once

#include <glib.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#include "vm/arch.h"
#include "vm/device.h"

struct vm_options {
	const char *kernel; /* a Debian series, an installed release or a built tree */
	const struct vm_arch *arch;
	const struct vm_device *device;
	GPtrArray *modules; /* paths of .ko files */
	GArray *firmware_errors; /* of struct mlx5_refusal */
	const char *like; /* a recording, which gives the next three; 0 leaves one as it is */
	struct ibv_device_attr limits;
	unsigned int netdev_mtu, ib_mtu;
	bool debuginfo;
	bool icount;
	bool cold;
	bool console;
	bool bond;
	bool siw;
	bool pair;
	double loss_percent;
	unsigned int timeout_s;
	unsigned int memory_mib;
	unsigned int cpus;
	char **command;
};
