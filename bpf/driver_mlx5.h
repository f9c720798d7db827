/* The probes for the refusals of mlx5's firmware. */
#pragma once

#include <linux/errno.h>

#include "driver.h"

#include <bpf/bpf_endian.h>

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

struct mlx5_answer {
	__u8 status, reserved[3];
	__be32 syndrome;
};

/* For a kernel without that tracepoint. Since Linux 5.18, an errno comes before the mailboxes. */
SEC("kprobe")
int BPF_KPROBE(mlx5_mailboxes, void *device, __u64 second, __u64 third, __u64 fourth)
{
	bool has_errno = !is_kernel_pointer(second) || second >= (__u64)-MAX_ERRNO;
	struct ring_firmware record = {};
	struct mlx5_answer answer;

	if (!enabled || !in_recorded_call() ||
	    (has_errno && (int)second && (int)second != -EREMOTEIO))
		return 0;
	answer = READ(struct mlx5_answer, has_errno ? fourth : third, 0);
	record.opcode = bpf_ntohs(READ(__be16, has_errno ? third : second, 0));
	record.status = answer.status;
	record.syndrome = bpf_ntohl(answer.syndrome);
	if (record.status)
		ring_send(&record, RING_FIRMWARE, sizeof(record), false);
	return 0;
}
