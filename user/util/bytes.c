/* Reads and writes big-endian bit fields, without ever leaving the buffer that holds them. */
#include "util/bytes.h"

#include <glib.h>
#include <string.h>

uint64_t bytes__get(struct bytes bytes, unsigned int field)
{
	size_t bit = field >> 8, end = bit + (field & 0xff);
	uint64_t value = 0;

	for (; bit < end; bit++)
		value = value << 1 |
			(bit / 8 < bytes.size && bytes.data[bit / 8] & 0x80 >> bit % 8);
	return value;
}

void bytes__set(struct bytes bytes, unsigned int field, uint64_t value)
{
	size_t first = field >> 8;

	for (size_t bit = first + (field & 0xff); bit-- > first; value >>= 1) {
		uint8_t mask = 0x80 >> bit % 8;

		if (bit / 8 < bytes.size)
			bytes.data[bit / 8] =
				(bytes.data[bit / 8] & ~mask) | (value & 1 ? mask : 0);
	}
}

struct bytes bytes__from(struct bytes bytes, size_t offset)
{
	offset = MIN(offset, bytes.size);
	return (struct bytes){ bytes.data + offset, bytes.size - offset };
}

void bytes__copy(struct bytes to, struct bytes from, size_t size)
{
	size = MIN(size, to.size);
	memcpy(to.data, from.data, MIN(size, from.size));
}
