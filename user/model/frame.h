/* A place in a kernel's or a library's code, and the JSON form of that. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* The strings are interned, so a frame is copied as a value. Each is NULL if it is unknown. */
struct frame {
	const char *function; /* as the source names it */
	const char *module;
	const char *build_id;
	const char *symbol; /* may be a clone or a .cold part */
	uint64_t symbol_size; /* or 0 */
	uint64_t offset;
	unsigned ordinal; /* how many symbols of that name come before it in the module */
};

/* Adds the frame's keys to the object @json. */
void frame__write(const struct frame *frame, json_t *json);

/* @json may be NULL, or a stranger's. */
struct frame frame__read(const json_t *json);
