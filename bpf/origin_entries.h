/*
 * Before Linux 5.16, a return probe sees no stack, and before 5.15 it cannot tell which function is
 * returning. So a second probe notes both at each function's entry.
 */
#pragma once

#include "arch.h"
#include "origin.h"
#include "shared.h"

#include <bpf/bpf_tracing.h>

/* Probed functions, one inside another. */
#define MAX_NESTING 16

/* The address that return probes put on the stack, where unwinding stops at it; or 0. */
const volatile __u64 trampoline;

struct entry {
	__u64 stack_pointer;
	__u64 function;
	__u64 frames[ERROR_RETURN_FRAMES];
};

struct entries {
	__u64 count;
	__u64 stack[1 + 2 * ERROR_RETURN_FRAMES]; /* room to put the next entry's frames together */
	struct entry open[MAX_NESTING];
};

_Static_assert(sizeof(struct entries) <= sizeof(blank_value), "blank_value is too small");

/* By kernel stack, since an interrupt has its own. User space sizes it where it is needed. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct entries);
} entries SEC(".maps");

static __always_inline struct entries *entries_of(struct pt_regs *registers, bool make)
{
	__u64 stack = PT_REGS_SP(registers) / USUAL_STACK_BYTES;
	struct entries *own = bpf_map_lookup_elem(&entries, &stack);

	if (own || !make)
		return own;
	bpf_map_update_elem(&entries, &stack, blank_value, BPF_NOEXIST);
	return bpf_map_lookup_elem(&entries, &stack);
}

static __always_inline struct entry *innermost(struct entries *own)
{
	return &own->open[(own->count - 1) % MAX_NESTING];
}

/* Forgets the functions that are off the stack from @stack_pointer down: a return was missed. */
static __always_inline void forget_below(struct entries *own, __u64 stack_pointer)
{
	for (int i = 0; i < MAX_NESTING; i++)
		if (own->count && innermost(own)->stack_pointer < stack_pointer)
			own->count--;
		else
			break;
}

/* The unwinder gets only as far as the nearest probed caller, whose entry has the rest. */
static __always_inline void find_callers(struct entries *own, struct pt_regs *registers,
					 struct entry *entry)
{
	__u64 *frames = own->stack + 1;

	bpf_get_stack(registers, own->stack, sizeof(entry->frames) + sizeof(__u64), 0);
	/* By frame pointers, it passes over the caller of a function that has no frame yet. */
	own->stack[0] = RETURN_ADDRESS(registers);
	if (own->stack[0] != own->stack[1])
		frames = own->stack;
#pragma nounroll
	for (int i = 0; own->count && trampoline && i < ERROR_RETURN_FRAMES; i++) {
		if (frames[i] == trampoline) {
			bpf_probe_read_kernel(frames + i, sizeof(entry->frames),
					      innermost(own)->frames);
			break;
		}
	}
	bpf_probe_read_kernel(entry->frames, sizeof(entry->frames), frames);
}

/* The later of two probes runs first, so this is armed after the one that changes the stack. */
SEC("kprobe")
int on_entry(struct pt_regs *registers)
{
	struct entries *own = is_wanted() ? entries_of(registers, true) : NULL;
	struct entry *entry;

	if (!own)
		return 0;
	forget_below(own, PT_REGS_SP(registers));
	if (own->count >= MAX_NESTING)
		return 0;
	entry = &own->open[own->count % MAX_NESTING];
	entry->stack_pointer = PT_REGS_SP(registers);
	entry->function = PT_REGS_IP(registers);
	find_callers(own, registers, entry);
	own->count++;
	return 0;
}

/* On x86 the return has taken one word off the stack. */
SEC("kretprobe")
int on_return_after_entry(struct pt_regs *registers)
{
	struct entries *own = entries_of(registers, false);
	__u64 result = PT_REGS_RC(registers);
	const struct entry *entry = NULL;
	struct ring_error_return *record;

	if (own)
		forget_below(own, PT_REGS_SP(registers) - sizeof(__u64));
	if (own && own->count && innermost(own)->stack_pointer <= PT_REGS_SP(registers)) {
		entry = innermost(own);
		own->count--;
	}
	if (!is_error(result) || !is_wanted())
		return 0;
	if (!entry) {
		count_lost();
		return 0;
	}
	record = ring_reserve(RING_ERROR_RETURN, sizeof(*record));
	if (!record)
		return 0;
	record->function = entry->function;
	record->result = result;
	bpf_probe_read_kernel(record->frames, sizeof(record->frames), entry->frames);
	ring_submit(record, false);
	return 0;
}
