/* Reads and writes big-endian bit fields, without ever leaving the buffer that holds them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A field of up to 64 bits as one constant. Bit 0 is the top bit of the first byte. */
#define BITS(first, count) ((first) << 8 | (count))
#define BYTES(first, count) BITS(8 * (first), 8 * (count))

/* Past its end, a buffer reads as zeroes and ignores writes. */
struct bytes {
	uint8_t *data;
	size_t size;
};

#define BYTES_OF(array) ((struct bytes){ (array), sizeof(array) })

uint64_t bytes__get(struct bytes bytes, unsigned int field);
void bytes__set(struct bytes bytes, unsigned int field, uint64_t value);

/* What lies from @offset on. */
struct bytes bytes__from(struct bytes bytes, size_t offset);

/* Copies @size bytes, or as many as both have. */
void bytes__copy(struct bytes to, struct bytes from, size_t size);
