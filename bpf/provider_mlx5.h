/* Reads an error entry of an mlx5 CQ, at the instruction in libmlx5 that loads its syndrome. */
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include <bpf/bpf_endian.h>

/* struct mlx5_err_cqe of <infiniband/mlx5dv.h>, which BPF code cannot include. */
struct mlx5_error_entry {
	__u8 before[54];
	__u8 vendor_err, syndrome;
	__be32 opcode_and_qp;
	__be16 counter;
	__u8 signature, type_and_owner;
};

#define MLX5_SEND_ERROR 13
#define MLX5_RECEIVE_ERROR 14
#define MLX5_FLUSHED 5
#define MLX5_PAGE_FAULT 0x93 /* a vendor error, after which libmlx5 posts the receive again */

__noinline int send_mlx5_error(__u64 address)
{
	struct mlx5_error_entry entry = READ_USER(struct mlx5_error_entry, address);
	__u32 word = bpf_ntohl(entry.opcode_and_qp), type = entry.type_and_owner >> 4;
	struct ring_completion record = {
		.source = SOURCE_ERROR_ENTRY,
		.driver_id = RDMA_DRIVER_MLX5,
		.key = { .qp_num = word & 0xffffff, .process = current_process() },
		.status = entry.syndrome,
		.flush = entry.syndrome == MLX5_FLUSHED,
		.vendor_err = entry.vendor_err,
		.request = { .receive = type == MLX5_RECEIVE_ERROR },
	};

	if (type == MLX5_SEND_ERROR ||
	    (type == MLX5_RECEIVE_ERROR && entry.vendor_err != MLX5_PAGE_FAULT))
		send_completion(&record);
	return 0;
}

SEC("uprobe")
int mlx5_error_entry(struct pt_regs *ctx)
{
	const struct library_probe *probe = this_probe(ctx);
	__u64 registers, address = 0;

	if (!probe || !enabled || !is_followed())
		return 0;
	registers = (__u64)ctx;
	bpf_probe_read_kernel(&address, sizeof(address),
			      (__u64 *)registers + (probe->entry_register & 63));
	announce_thread(followed_thread());
	return send_mlx5_error(address);
}
