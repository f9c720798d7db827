/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the parts of verbtrace.ko share. */
#pragma once

#include <rdma/ib_verbs.h>

#include "inject_module.h"

/* One run of a wrapped operation. */
struct wrapped_call {
	enum inject_operation operation;
	struct ib_device *device;
	void *subject;
	bool claimed;
};

/* Returns 0 to let the operation run, or the negative errno that replaces it. May sleep. */
int fault__before(struct wrapped_call *call);

/* The operation has succeeded. May sleep. */
void fault__after(struct wrapped_call *call);

/* The driver's own operations, or NULL once @device has them back. Needs rcu_read_lock(). */
const struct ib_device_ops *device__originals(const struct ib_device *device);

void wrappers__install(struct ib_device *device);
void wrappers__remove(struct ib_device *device, const struct ib_device_ops *originals);

/* After the last wrappers__remove(): returns when no task is inside a wrapper. */
void wrappers__drain(void);
