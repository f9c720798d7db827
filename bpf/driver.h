/* How a probe in the RDMA modules reads their structures: by offsets that user space takes from
 * BTF. */
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include "completion.h"

struct kernel_layout layout;

#define READ(type, base, offset)                                                           \
	({                                                                                 \
		type value_;                                                               \
		bpf_probe_read_kernel(&value_, sizeof(value_), (void *)(base) + (offset)); \
		value_;                                                                    \
	})
#define READ_ABI(pointer, member) READ(typeof((void)0, (pointer)->member), &(pointer)->member, 0)

static __always_inline void read_device_name(char *name, const void *device)
{
	bpf_probe_read_kernel_str(name, DEVICE_NAME_BYTES, device + layout.device_name);
}
