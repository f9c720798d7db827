/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the parts of the ConnectX-3 model share. Only the firmware's thread calls these. */
#ifndef MODELS_MLX4_H
#define MODELS_MLX4_H

#include <linux/types.h>

#define MLX4_DEVICE_ID 0x1003
#define MAILBOX_BYTES 4096

/* The sizes of the BARs, and the places in BAR 0 that the firmware may choose. */
#define REGISTER_BYTES (1 << 20)
#define LOG_DOORBELL_BYTES 22
#define ERROR_BUFFER_AT 0x1f000
#define VF_CHANNEL_AT 0x40000
#define CLEAR_INTERRUPT_AT 0xf00d8

enum status {
	STATUS_OK = 0x0,
	STATUS_INTERNAL_ERROR = 0x1,
	STATUS_BAD_OPERATION = 0x2,
	STATUS_BAD_PARAMETER = 0x3,
	STATUS_BAD_RESOURCE = 0x5,
};

struct command {
	u16 opcode;
	u8 variant;
	u32 modifier; /* mostly the number of an object */
	u64 input; /* each a value, or the address of a mailbox */
	u64 output;
};

/* Reads or writes the big-endian number of @size bytes at byte @at of a mailbox. */
static inline u64 mailbox__get(const u8 *mailbox, int at, int size)
{
	u64 value = 0;

	while (size--)
		value = value << 8 | mailbox[at++];
	return value;
}

static inline void mailbox__put(u8 *mailbox, int at, int size, u64 value)
{
	for (; size--; value >>= 8)
		mailbox[at + size] = value;
}

/* mlx4_commands.c */
enum status firmware__execute(struct command *command);
void firmware__reset(void);

/* mlx4_identity.c */
void identity__firmware(u8 *reply);
void identity__device(u8 *reply);
void identity__port(u8 *reply);
void identity__answer_mad(const void *request, void *reply);

/* mlx4_queues.c */

/* The memory at a DMA address, as far as the end of its page; NULL if that is not RAM. */
u8 *memory__at(u64 address);
enum status memory__map(const u8 *list, u32 count);
void memory__unmap(u64 address, u32 pages);
void memory__set_layout(const u8 *parameters);

/* To register a region anew, the driver reads its entry straight from the memory that it lent. */
enum status memory__store_region(u32 number, const u8 *context);

enum queue_kind {
	QUEUE_EVENTS,
	QUEUE_COMPLETIONS
};

enum status queue__create(enum queue_kind kind, u32 number, const u8 *context);
void queue__destroy(enum queue_kind kind, u32 number);
enum status queue__resize(u32 number, const u8 *context);
void queue__take_command_events(u32 number);

/* Posts a command's result as an event. Returns the MSI-X vector to raise, or a negative errno. */
int queue__complete_command(u16 token, enum status status, u64 output);
void queues__reset(void);

#endif
