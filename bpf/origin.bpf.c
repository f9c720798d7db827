/* Reports each probed function that returns an errno during a recorded call, with its stack. */
#include "shared.h"

#include <asm/ptrace.h>
#include <bpf/bpf_tracing.h>

#include "origin.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Cleared while the probes wait to be removed. */
bool enabled = true;

static __always_inline int report_error(struct pt_regs *registers)
{
	__u64 result = PT_REGS_RC(registers);
	struct ring_error_return *record;
	__u32 upper = result >> 32;

	/* A valid pointer can end like an errno, but it does not start like one. */
	if (!result__errno(result) || (upper && upper != ~0u) || !enabled || !in_recorded_call())
		return 0;
	record = ring_reserve(RING_ERROR_RETURN, sizeof(*record));
	if (!record)
		return 0;
	record->function = bpf_get_func_ip(registers);
	record->result = result;
	bpf_get_stack(registers, record->frames, sizeof(record->frames), 0);
	ring_submit(record, false);
	return 0;
}

SEC("kretprobe.multi")
int on_multi_return(struct pt_regs *registers)
{
	return report_error(registers);
}

SEC("kretprobe")
int on_return(struct pt_regs *registers)
{
	return report_error(registers);
}
