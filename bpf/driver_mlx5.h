/* The probe for the refusals of mlx5's firmware. */
#pragma once

#include "driver.h"

/* The tracepoint mlx5_cmd, which fires only for a refusal, in the thread that waited for it. */
SEC("raw_tp")
int BPF_PROG(mlx5_refusal, const char *command, __u16 opcode, __u16 modifier, const char *meaning,
	     __u8 status, __u32 syndrome)
{
	struct ring_firmware record = { .opcode = opcode, .status = status, .syndrome = syndrome };

	if (enabled && in_recorded_call())
		ring_send(&record, RING_FIRMWARE, sizeof(record), false);
	return 0;
}
