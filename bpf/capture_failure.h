/* Saves what will be gone if a program exits right after a failed call: its stack and a mapping. */
#pragma once

#include <linux/bpf_perf_event.h>
#include <linux/errno.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <bpf/bpf_tracing.h>

#include "arch.h"
#include "capture_requests.h"
#include "find_mapping.h"
#include "newer_abi.h"

#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516
#define QUERY_GID_ENTRY (UVERBS_OBJECT_DEVICE << 16 | UVERBS_METHOD_QUERY_GID_ENTRY)
#define NATIVE_REG_MR (UVERBS_OBJECT_MR << 16 | UVERBS_METHOD_REG_MR)
#define STACK_STEP 4096
#define MAX_MAPPINGS 16
#define MAX_RETURN_PROBES 3
#define WRITE_ACCESS                                                    \
	(IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_REMOTE_WRITE | \
	 IB_UVERBS_ACCESS_REMOTE_ATOMIC | IB_UVERBS_ACCESS_MW_BIND)

/* Healthy programs fail in these ways all the time, so they do not deserve a stack or a wake-up. */
static __always_inline bool is_routine_failure(const struct call_state *call)
{
	switch (call->record.err) {
	case EINTR:
		return true;
	case ENODATA:
		return call->record.command == QUERY_GID_ENTRY;
	case EAGAIN:
		return call->record.route == RING_ROUTE_CM;
	case ENOSPC:
		return call->write_command == IB_USER_VERBS_CMD_QUERY_DEVICE;
	default:
		return false;
	}
}

/* A uretprobe replaces a return address on the stack, which would end the unwinding. */
static __always_inline void undo_return_probes(const __u64 *registers, __u8 *bytes,
					       const __u64 size, __u64 address)
{
	const __u64 last = size - sizeof(__u64);
	struct task_struct___vt *task = current_task();
	struct return_instance___vt *probe;

	if (!bpf_core_field_exists(task->utask))
		return;
	probe = BPF_CORE_READ(task, utask, return_instances);
#pragma unroll
	for (int i = 0; i < MAX_RETURN_PROBES; i++) {
		__u64 at = return_address_at(BPF_CORE_READ(probe, stack), registers) - address;

		if (!probe || at > last)
			break;
		bpf_core_read(bytes + at_most(at, last), sizeof(__u64), &probe->orig_ret_vaddr);
		probe = BPF_CORE_READ(probe, next);
	}
}

/* In steps that divide a page, since a read that meets one absent page yields nothing at all. */
static __always_inline __u64 copy_stack(__u64 *registers, __u8 *bytes, const __u64 size,
					const __u64 step)
{
	__u64 address;

	bpf_probe_read_kernel(registers, sizeof(bpf_user_pt_regs_t), user_registers());
	address = PT_REGS_SP((struct pt_regs *)registers) & -step;
#pragma unroll
	for (unsigned at = 0; at < size; at += step)
		bpf_probe_read_user(bytes + at, step, (void *)address + at);
	undo_return_probes(registers, bytes, size, address);
	return address;
}

#define COPY_STACK(record, step) \
	((record)->address =     \
		 copy_stack((record)->registers, (record)->bytes, sizeof((record)->bytes), step))

__noinline int send_stack(void)
{
	struct ring_stack *record;

	if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > RING_BYTES / 2)
		return 0;
	record = ring_reserve(RING_STACK, sizeof(*record));
	if (!record)
		return 0;
	COPY_STACK(record, STACK_STEP);
	ring_submit(record, false);
	return 0;
}

/* The first mapping of the range that cannot be pinned with this access, else its first. */
static __always_inline bool find_odd_mapping(struct found_mapping *found, __u64 start, __u64 length,
					     __u32 access)
{
	__u64 wanted = access & WRITE_ACCESS ? RING_VM_WRITE : RING_VM_READ;
	__u64 address = start;

#pragma nounroll
	for (int i = 0; i < MAX_MAPPINGS; i++) {
		if (find_mapping(found, address))
			return false;
		if ((found->flags & (wanted | RING_VM_DEVICE)) != wanted)
			return true;
		address = found->end;
		if (address - start >= length)
			break;
	}
	return !find_mapping(found, start);
}

__noinline int send_mapping(__u64 start, __u64 length, __u32 access)
{
	struct found_mapping found = {};
	struct task_struct___vt *task = current_task();
	struct ring_mapping record = {};
	struct file___vt *file;

	if (!find_odd_mapping(&found, start, length, access))
		return 0;
	file = (void *)found.file;
	record.start = found.start;
	record.end = found.end;
	record.flags = found.flags;
	record.pinned_pages = BPF_CORE_READ(task, mm, pinned_vm.counter);
	record.mode = BPF_CORE_READ(file, f_inode, i_mode);
	record.links = BPF_CORE_READ(file, f_inode, i_nlink);
	bpf_probe_read_kernel_str(record.name, sizeof(record.name),
				  BPF_CORE_READ(file, f_path.dentry, d_name.name));
	return ring_send(&record, RING_MAPPING, sizeof(record), false);
}

/* The place of the attribute @id among the call's, or RING_CALL_ATTRIBUTES. */
__noinline int attribute_place(struct call_state *call, __u32 id)
{
#pragma nounroll
	for (__u32 i = 0; call && i < RING_CALL_ATTRIBUTES && i < call->record.attribute_count; i++)
		if (attributes_of(call)[i].attr_id == id)
			return i;
	return RING_CALL_ATTRIBUTES;
}

static __always_inline __u64 attribute_word(struct call_state *call, __u32 id)
{
	__u64 place = at_most(attribute_place(call, id), RING_CALL_ATTRIBUTES);

	return place < RING_CALL_ATTRIBUTES ? attributes_of(call)[place].data : 0;
}

static __always_inline void describe_registration(struct call_state *call)
{
	union {
		struct ib_uverbs_reg_mr reg;
		struct ib_uverbs_rereg_mr rereg;
	} request;
	const void *address = (void *)call->request;

	/* A dma-buf has no address. */
	if (call->record.route == RING_ROUTE_IOCTL && call->record.command == NATIVE_REG_MR &&
	    attribute_place(call, UVERBS_ATTR_REG_MR_ADDR) < RING_CALL_ATTRIBUTES)
		send_mapping(attribute_word(call, UVERBS_ATTR_REG_MR_ADDR),
			     attribute_word(call, UVERBS_ATTR_REG_MR_LENGTH),
			     attribute_word(call, UVERBS_ATTR_REG_MR_ACCESS_FLAGS));
	if (call->write_command == IB_USER_VERBS_CMD_REG_MR &&
	    !bpf_probe_read_user(&request, sizeof(request.reg), address))
		send_mapping(request.reg.start, request.reg.length, request.reg.access_flags);
	if (call->write_command == IB_USER_VERBS_CMD_REREG_MR &&
	    !bpf_probe_read_user(&request, sizeof(request.rereg), address) && request.rereg.length)
		send_mapping(request.rereg.start, request.rereg.length, request.rereg.access_flags);
}
