/* A card's firmware: what its numbers mean, and its refusal of a command. */
#pragma once

#include "verbs/constants.h"

/* The board id of a model that plays back the answers of a recording. */
#define FIRMWARE_PLAYBACK_BOARD "VERBTRACE_LIKE"

/* Recordings hold its bytes as PART_FIRMWARE. */
struct firmware_refusal {
	uint16_t opcode;
	uint8_t status;
	uint32_t syndrome; /* its meaning is not published; 0 if the firmware gives none */
};

struct firmware_status {
	uint8_t value;
	int err; /* what the driver makes of it */
	const char *name;
};

struct firmware {
	const struct constant_set *commands;
	const struct firmware_status *statuses; /* ends with a NULL name */
	int other_err; /* of a status that is not in the list */

	/* Reads a refusal from a line of the kernel's log. False if it tells of none. */
	bool (*read_log_line)(const char *line, struct firmware_refusal *refusal);
};

/* These take a NULL @firmware, and then know nothing. The name is never freed. */
const char *firmware__command_name(const struct firmware *firmware, uint16_t opcode);
struct firmware_status firmware__status(const struct firmware *firmware, uint8_t value);
