/* Reports each probed function that returns an errno during a recorded call, with its stack. */
#include "shared.h"

#include <asm/ptrace.h>
#include <bpf/bpf_tracing.h>

#include "origin.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Cleared while the probes wait to be removed. */
bool enabled = true;

/* By the low bits of an instruction pointer: where exits there have errors besides the result. */
__u8 other_holders[EXIT_HINTS];

/* By instruction pointer. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, struct exit_place);
} exits SEC(".maps");

/* A sample of each function's returns without an error, in any process. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, __u64);
} successes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} dice SEC(".maps");

/* The one test that most successes get. */
static __always_inline bool may_be_error(__u64 result)
{
	return (__u32)result >= (__u32)-LAST_ERRNO;
}

/* A valid pointer can end like an errno, but it does not start like one. */
static __always_inline bool is_error(__u64 result)
{
	__u32 upper = result >> 32;

	return result__errno(result) && (!upper || upper == ~0u);
}

static __always_inline bool is_wanted(void)
{
	return enabled && in_recorded_call();
}

static __always_inline int report(void *registers, __u64 function, __u64 result, int skipped_frames)
{
	struct ring_error_return *record;

	if (!is_wanted())
		return 0;
	record = ring_reserve(RING_ERROR_RETURN, sizeof(*record));
	if (!record)
		return 0;
	record->function = function;
	record->result = result;
	bpf_get_stack(registers, record->frames, sizeof(record->frames), skipped_frames);
	ring_submit(record, false);
	return 0;
}

static __noinline int count_success(struct pt_regs *registers)
{
	__u64 function = bpf_get_func_ip(registers);
	__u64 *count = bpf_map_lookup_elem(&successes, &function);
	struct ring_header record;

	if (!count)
		bpf_map_update_elem(&successes, &function, &(__u64){ 1 }, BPF_NOEXIST);
	else if (*count < HOT_SAMPLES && ++*count == HOT_SAMPLES)
		ring_send(&record, RING_HOT_FUNCTION, sizeof(record), true);
	return 0;
}

/* The kernel's random numbers cost as much as the rest of the program. */
static __always_inline bool is_sampled(void)
{
	__u32 *state = bpf_map_lookup_elem(&dice, &(__u32){ 0 });

	return state && (*state = *state * 1664525 + 1013904223) < ~0u / RETURNS_PER_SAMPLE;
}

/* Kept apart, so that a success does not pay for its stack frame. */
static __noinline int report_return(void *ctx, __u64 result)
{
	return is_error(result) ? report(ctx, bpf_get_func_ip(ctx), result, 0) : 0;
}

SEC("kretprobe.multi")
int on_multi_return(struct pt_regs *registers)
{
	if (may_be_error(PT_REGS_RC(registers)))
		return report_return(registers, PT_REGS_RC(registers));
	return is_sampled() ? count_success(registers) : 0;
}

SEC("kretprobe")
int on_return(struct pt_regs *registers)
{
	return report_return(registers, PT_REGS_RC(registers));
}

/* It is never attached there. User space loads a copy of it for each function. */
SEC("fexit/ib_uverbs_ioctl")
int on_hooked_return(void *ctx)
{
	__u64 result = 0;

	bpf_get_func_ret(ctx, &result);
	return may_be_error(result) ? report_return(ctx, result) : 0;
}

static __noinline int report_exit(struct pt_regs *registers)
{
	__u64 ip = PT_REGS_IP(registers), result = 0;
	const struct exit_place *place = bpf_map_lookup_elem(&exits, &ip);

	if (!place)
		return 0;
	if (place->err)
		result = -place->err;
	else
		bpf_probe_read_kernel(&result, sizeof(result),
				      (__u64 *)registers + place->saved_at);
	/* The function may yet widen it. The first frame is the probe's own place. */
	return is_error(result) ? report(registers, place->function, (__s32)result, 1) : 0;
}

SEC("kprobe")
int on_error_exit(struct pt_regs *registers)
{
	__u8 others = other_holders[PT_REGS_IP(registers) % EXIT_HINTS];

	if (may_be_error(PT_REGS_RC(registers)))
		return report_exit(registers);
	if (!others)
		return 0;
#pragma unroll
	for (int word = 0; word < HOLDER_ELSEWHERE; word++)
		if (others >> word & 1 && may_be_error(((volatile __u64 *)registers)[word]))
			return report_exit(registers);
	return others >> HOLDER_ELSEWHERE ? report_exit(registers) : 0;
}

#include "origin_entries.h"
