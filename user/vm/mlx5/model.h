/* A model of an mlx5 card for QEMU, under which the guest's stock mlx5 drivers run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The answer that the firmware gives to one command whenever it concerns a program's object. */
struct mlx5_refusal {
	uint16_t opcode;
	uint8_t status;
	uint32_t syndrome;
};

struct mlx5_config {
	bool infiniband; /* the port's link layer; otherwise Ethernet, with RoCE */
	const struct mlx5_refusal *refusals;
	size_t refusal_count;
};

/* Reads COMMAND:STATUS:SYNDROME, as in RTR2RTS_QP:0x3:0x4bb88f. */
int mlx5_refusal__parse(const char *text, struct mlx5_refusal *refusal);

/*
 * The words that attach the card to QEMU, given the numbers under which QEMU inherits its ends of
 * two stream socket pairs. The caller frees them with g_strfreev(). QEMU cannot save a guest that
 * has the card, but can restore one that was saved without it.
 */
char **mlx5__qemu_arguments(int proxy_fd, int qtest_fd);

/*
 * Plays the card on our ends of those sockets, and returns 0 when QEMU closes them. QEMU waits for
 * it while starting. Commands that the model does not know are reported with notice().
 */
int mlx5__serve(const struct mlx5_config *config, int proxy_fd, int qtest_fd);
