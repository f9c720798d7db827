/* What the firmware answered and the kernel logged when something failed. */
#pragma once

#include "drivers/firmware.h"
#include "recording/decode/event.h"

/* A firmware's refusal, with what its driver and its device say of it. */
struct firmware_answer {
	struct firmware_refusal refusal;
	const char *command; /* "RTR2RTS_QP", or the opcode as text */
	struct firmware_status status;
	const char *version; /* or NULL; borrowed until the decoder moves on */
};

/* Gives the first refusal during @call, which the driver may have overcome. False if none. */
bool event__firmware(const struct event *call, struct firmware_answer *answer);

/* Whether there was one, and @call failed with the errno that the driver makes of it. */
bool event__refused_by_firmware(const struct event *call);

/* The line at @index of those that the kernel logged for a failure, borrowed, or NULL. */
const char *event__log_line(const struct event *event, size_t index);

/* "RTR2RTS_QP: bad parameter (0x3), syndrome 0x4bb88f". The caller frees it. */
char *firmware_answer__text(const struct firmware_answer *answer);

/* Replaces "firmware" and "firmware_version" in @json. */
void firmware_answer__write(const struct firmware_answer *answer, json_t *json);
