/* A field's value: as text, as JSON, and read from text. */
#pragma once

#include <sys/socket.h>

#include "verbs/verb.h"

/* Enough for a GID, a sockaddr_in6 and a sockaddr_ib. */
#define VALUE_BYTES 48

struct value {
	uint64_t number; /* sign-extended for FIELD_INT; the handle for FIELD_OBJECT */
	uint8_t bytes[VALUE_BYTES] __attribute__((aligned(8))); /* a GID or a struct sockaddr */
};

bool value__is_zero(const struct value *value);

/* As reports and scenarios write it: 513, RC, STATE|PORT, ::ffff:192.0.2.1, 192.0.2.1:4420. */
void value__format(GString *out, const struct field *field, const struct value *value);

/* Reads what value__format() writes, full names of constants and numbers. Not for objects. */
int value__parse(const struct field *field, const char *text, struct value *value);

/* A new reference. */
json_t *value__json(const struct field *field, const struct value *value);

/* The reverse. False if @json, which may be NULL or a stranger's, is no such value. */
bool value__from_json(const struct field *field, const json_t *json, struct value *value);

/*
 * Sets a GID or a socket address from at most @size bytes. What its family does not use is zeroed.
 */
void value__set_bytes(const struct field *field, struct value *value, const void *bytes,
		      size_t size);

/* value__format() as a new string. The caller frees it. */
char *value__text(const struct field *field, const struct value *value);

/* Set and get the member for @field in @attr, one of the library's structures. */
void value__store(const struct field *field, struct value value, void *attr);
struct value value__load(const struct field *field, const void *attr);
