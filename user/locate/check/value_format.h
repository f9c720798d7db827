/* One operand of a check: its name and its value, in words and as data. */
#pragma once

#include "locate/check/check_format.h"

enum notation {
	NOTATION_BY_TYPE,
	NOTATION_SIGNED,
	NOTATION_UNSIGNED,
	NOTATION_HEX,
};

struct shown {
	struct name name;
	bool constant;
	bool known; /* false for a kernel address too */
	uint64_t value;
	unsigned width;
	enum notation notation;
	const char *symbol; /* the value's own name, or NULL */
};

struct shown shown__of(const struct formatter *formatter, struct expr *expr, unsigned width,
		       enum notation notation);

/* A literal that is compared with @other, and is written as that is. */
struct shown shown__literal(const struct shown *other, uint64_t value);

/* Names the value by @type if that is an enum. */
void shown__use_enum(struct shown *shown, struct type type);

/* The value as it is to be read: sign-extended if it is signed. */
int64_t shown__number(const struct shown *shown);

/* "513", "-22" or "0x40". */
void shown__append_value(const struct shown *shown, GString *text);

/* Appends "name (value)" to @text, which may be NULL, and a struct check_value to @values. */
void shown__append(const struct shown *shown, GString *text, GArray *values);
