/*
 * Finds members of the RDMA core's structs without BTF, which modules lack on older kernels and in
 * NVIDIA's OFED. Each is known by what it holds. Only the first few members of a struct, which have
 * never moved, are taken to be at a fixed place.
 */
#pragma once

#include "shared.h"

#define WORD sizeof(__u64)
#define IB_DEVICE_NAME_BYTES 64
/* How far into a struct ib_device its name may lie, behind all the operations. */
#define MAX_NAME_OFFSET 2560
#define STRETCH 128
/* From the name to the list of event handlers. */
#define NAME_TO_LIST (IB_DEVICE_NAME_BYTES + 2 * WORD)
/* How far into any other struct a search goes. */
#define MAX_OFFSET 512

struct uobject_start {
	__u64 user_handle, file, context, object;
};

#define for_each_word(offset, from) \
	_Pragma("nounroll") for (__u32 offset = from; offset < MAX_OFFSET; offset += WORD)

static __always_inline __u64 word_at(__u64 base, __u32 offset)
{
	return PROBE_READ(*(const __u64 *)(base + offset));
}

static __always_inline bool is_kernel_pointer(__u64 word)
{
	return word >> 60 == 0xf;
}

/* Before the name there are only pointers and small numbers. A short name looks like the latter. */
__noinline int is_device_name(__u64 device, __u32 offset)
{
	__u64 word = word_at(device, offset), list = device + offset + NAME_TO_LIST;

	if ((__u8)word <= ' ' || is_kernel_pointer(word))
		return false;
	return (word & 0xff00 && word & 0xff0000) || word_at(word_at(list, 0), WORD) == list;
}

/* The search goes by stretches, since the verifier follows each turn of one function's loop. */
__noinline __u32 find_name_in_stretch(__u64 device, __u32 start)
{
#pragma nounroll
	for (__u32 step = WORD; step <= STRETCH; step += WORD)
		if (is_device_name(device, start + step))
			return start + step;
	return 0;
}

static __u32 known_name_offset;

/* The address of the name of the struct ib_device at @device, or 0. */
__noinline __u64 find_device_name(__u64 device)
{
	__u32 offset = known_name_offset;

	if (offset && is_device_name(device, offset))
		return device + offset;
#pragma nounroll
	for (__u32 start = 0; device && start < MAX_NAME_OFFSET; start += STRETCH) {
		offset = find_name_in_stretch(device, start);
		if (offset) {
			known_name_offset = offset;
			return device + offset;
		}
	}
	return 0;
}

static __always_inline void read_ib_device_name(void *name, const void *device)
{
	bpf_probe_read_kernel_str(name, IB_DEVICE_NAME_BYTES,
				  (void *)find_device_name((__u64)device));
}

__noinline int is_uobject_of(__u64 object, __u64 uobject)
{
	return word_at(uobject, offsetof(struct uobject_start, object)) == object &&
	       is_kernel_pointer(word_at(uobject, offsetof(struct uobject_start, file))) &&
	       uobject - object >= MAX_OFFSET;
}

/* Where @object, such as a struct ib_qp, points to the user object that points back to it; or 0. */
__noinline __u32 find_uobject(__u64 object)
{
	for_each_word(offset, WORD)
		if (is_uobject_of(object, word_at(object, offset)))
			return offset;
	return 0;
}

/* Where a program's struct ib_qp has its number: after @uobject_offset, and past some pointers. */
__noinline __u32 find_qp_num(__u64 qp, __u32 uobject_offset)
{
#pragma nounroll
	for (__u32 offset = WORD; offset <= STRETCH; offset += WORD) {
		__u64 word = word_at(qp + uobject_offset, offset);

		if (word && !is_kernel_pointer(word))
			return uobject_offset + offset;
	}
	return 0;
}
