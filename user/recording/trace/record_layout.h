/* A record's contents as one run of 8-byte words, so that like records can be compared quickly. */
#pragma once

#include <stdbool.h>

#include "recording/trace/record.h"

#define RECORD_LAYOUT_MAX_SIZE (1u << 20)

/*
 * Lays out @call and @json, either of which may be NULL, in the RECORD_LAYOUT_MAX_SIZE bytes at
 * @image. Returns the size, a multiple of 8, or 0 if they do not fit.
 */
size_t record_layout__build(uint8_t *image, const struct raw_call *call, const json_t *json);

/* Lays out only what precedes the parts of @call, and returns the size of that. */
size_t record_layout__build_header(uint8_t *image, const struct raw_call *call);

/*
 * Reads the call at the start of @image into @call, whose parts are then @parts and point into
 * @image. Returns the bytes that it took, or 0 if it is malformed.
 */
size_t record_layout__read_call(const uint8_t *image, size_t size, struct raw_call *call,
				struct raw_part parts[RAW_MAX_PARTS]);

/* The JSON object that fills @size bytes at @image as a new reference, or NULL if it is none. */
json_t *record_layout__read_json(const uint8_t *image, size_t size);
