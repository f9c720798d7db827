/* Reads the bytes of a raw call through the table of verbs. */
#pragma once

#include <string.h>

#include "verbs/value.h"

/* The verb of @call and its form, or NULL for an unknown or vendor-private command. */
const struct verb *wire__identify(const struct raw_call *call, enum form *form);

const struct raw_part *wire__part(const struct raw_call *call, uint16_t id,
				  enum direction direction);

/* Reads an argument or a reply field. False if the call does not carry it. */
bool wire__read(const struct raw_call *call, enum form form, enum direction direction,
		const struct field *field, struct value *value);

/* How many bytes of the part @id the fields of @list reach. */
uint32_t fields__reach(const struct field *list, enum form form, uint16_t id);

/* A raw call that has been identified. The recorder has no more than this of it. */
struct wire_call {
	const struct raw_call *raw;
	const struct verb *verb;
	enum form form;
};

/* Reads the argument or the reply field @name. False if the verb or the call lacks it. */
bool wire_call__get(const struct wire_call *call, enum direction direction, const char *name,
		    struct value *value);

/* The same for a number, with 0 for none. */
uint64_t wire_call__number(const struct wire_call *call, enum direction direction,
			   const char *name);

struct wire_span {
	const uint8_t *bytes;
	size_t size;
};

/* Where that field lies, whether or not a mask says that it counts. Empty if there is none. */
struct wire_span wire_call__locate(const struct wire_call *call, enum direction direction,
				   const char *name);

/* Numbers are little-endian, as on every host that has RDMA verbs and CO-RE. */
static inline uint64_t wire_span__number(struct wire_span span)
{
	uint64_t number = 0;

	/* Constant sizes make single loads of the usual cases. */
	if (span.size == sizeof(uint32_t))
		memcpy(&number, span.bytes, sizeof(uint32_t));
	else if (span.size >= sizeof(number))
		memcpy(&number, span.bytes, sizeof(number));
	else
		for (size_t i = 0; i < span.size; i++)
			number |= (uint64_t)span.bytes[i] << 8 * i;
	return number;
}

/* What a method's fields make of one of its attributes. */
struct wire_attribute {
	uint16_t argument_bytes; /* how far into it they reach */
	uint16_t reply_bytes;
	bool is_output; /* the kernel writes it, and never reads it */
};

#define WIRE_ATTRIBUTES 32

/*
 * The attributes of a native method by id, or NULL if the method is unknown. The entry at
 * WIRE_ATTRIBUTES stands for every id from there on.
 */
const struct wire_attribute *wire__attributes(uint32_t method);

/* A numeric argument, or 0 if the call does not carry it. */
uint64_t wire__number(const struct raw_call *call, enum form form, const struct field *field);

/* The write command that @call is or wraps in INVOKE_WRITE. False for any other call. */
bool wire__write_command(const struct raw_call *call, uint32_t *command);
