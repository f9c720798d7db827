/* How a probe in the RDMA modules reads their structs: by offsets from BTF, or else found by
 * search. */
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include "completion.h"
#include "rdma_search.h"

struct kernel_layout layout;

#define READ(type, base, offset)                                                           \
	({                                                                                 \
		type value_;                                                               \
		bpf_probe_read_kernel(&value_, sizeof(value_), (void *)(base) + (offset)); \
		value_;                                                                    \
	})
#define READ_ABI(pointer, member) READ(typeof((void)0, (pointer)->member), &(pointer)->member, 0)

/* False while it is unknown where a struct ib_qp has its members. A program's @qp shows that. */
static __always_inline bool know_qps(const void *qp)
{
	__u32 uobject;

	if (layout.qp_uobject)
		return true;
	uobject = find_uobject((__u64)qp);
	if (!uobject)
		return false;
	layout.qp_num = find_qp_num((__u64)qp, uobject);
	layout.qp_real_qp = uobject - WORD;
	layout.qp_uobject = uobject;
	return true;
}

/*
 * The same for a struct ib_qp_attr, whose members moved once, when port numbers grew to 32 bits.
 * The port of a connected QP's address vector is in one place or the other.
 */
static __always_inline bool know_attributes(const void *attr)
{
	const __u32 narrow_port = 98, wide_port = 100;
	bool narrow = READ(__u8, attr, narrow_port);

	if (layout.attr_port)
		return true;
	if (!narrow && !READ(__u8, attr, wide_port))
		return false;
	layout.attr_ah_flags = narrow ? 99 : 104;
	layout.attr_max_rd_atomic = narrow ? 166 : 182;
	layout.attr_timeout = narrow ? 170 : 192;
	layout.attr_retry_cnt = layout.attr_timeout + 1;
	layout.attr_rnr_retry = layout.attr_timeout + 2;
	layout.attr_port = narrow ? 169 : 188;
	return true;
}
