/* Reads the bytes of a raw call through the table of verbs. */
#pragma once

#include "verbs/value.h"

/* The verb of @call and its form, or NULL for an unknown or vendor-private command. */
const struct verb *wire__identify(const struct raw_call *call, enum form *form);

const struct raw_part *wire__part(const struct raw_call *call, uint16_t id,
				  enum direction direction);

/* Reads an argument or a reply field. False if the call does not carry it. */
bool wire__read(const struct raw_call *call, enum form form, enum direction direction,
		const struct field *field, struct value *value);

/* Whether attribute @id of this ioctl method is only written by the kernel, never read. */
bool wire__is_output(uint32_t method, uint16_t id);

/* A numeric argument, or 0 if the call does not carry it. */
uint64_t wire__number(const struct raw_call *call, enum form form, const struct field *field);

/* The write command that @call is or wraps in INVOKE_WRITE. False for any other call. */
bool wire__write_command(const struct raw_call *call, uint32_t *command);
