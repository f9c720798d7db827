/* A model of an mlx5 card for QEMU, under which the guest's stock mlx5 drivers run. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* That a field of a request, as BITS() gives it, lies from @low to @high. */
struct mlx5_condition {
	unsigned int field;
	uint32_t low, high;
};

/* The answer that the firmware gives to one command when it concerns a program's object. */
struct mlx5_refusal {
	uint16_t opcode;
	uint8_t status;
	uint32_t syndrome;
	struct mlx5_condition conditions[8]; /* all must hold; they end with a field of 0 */
	char recorded[256]; /* in words, if it is played back from a recording */
};

struct mlx5_config {
	bool infiniband; /* the port's link layer; otherwise Ethernet, with RoCE */
	const struct mlx5_refusal *refusals;
	size_t refusal_count;
	struct ibv_device_attr limits; /* to come near; 0 for one of the model's own */
	unsigned int ib_mtu; /* in bytes, or 0 */
};

/* Reads COMMAND:STATUS:SYNDROME, as in RTR2RTS_QP:0x3:0x4bb88f. */
int mlx5_refusal__parse(const char *text, struct mlx5_refusal *refusal);

/* How QEMU passes on the guest's accesses to the card. */
enum mlx5_protocol {
	MLX5_PCI_PROXY,
	MLX5_VFIO_USER,
};

/* The descriptors that join the card to QEMU. */
enum {
	MLX5_FD_DEVICE,
	MLX5_FD_MEMORY,
	MLX5_FDS
};

/* Tries the program @qemu with that -accel. If it cannot have the card, the message says why. */
int mlx5__choose_protocol(const char *qemu, const char *accelerator, enum mlx5_protocol *protocol);

/* Makes both sides' descriptors, with a socket in the private @directory if need be. */
int mlx5__open_link(enum mlx5_protocol protocol, const char *directory, int ours[MLX5_FDS],
		    int theirs[MLX5_FDS]);

/*
 * The words that attach the card to a QEMU that inherits its descriptors as @first_fd and the next.
 * The caller frees them with g_strfreev(). QEMU cannot save a guest that has the card, but can
 * restore one that was saved without it.
 */
char **mlx5__qemu_arguments(enum mlx5_protocol protocol, int first_fd);

/*
 * Plays the card, and returns 0 when QEMU has gone. QEMU waits for it while starting. Commands that
 * the model does not know are reported with notice().
 */
int mlx5__serve(const struct mlx5_config *config, enum mlx5_protocol protocol,
		const int ours[MLX5_FDS]);
