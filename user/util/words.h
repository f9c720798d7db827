/* Compares arrays of 64-bit words, of which most are the same. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The first word from @i on in which @a and @b differ, or @count. */
static inline size_t words__next_difference(const uint64_t *a, const uint64_t *b, size_t i,
					    size_t count)
{
	for (; i + 4 <= count; i += 4) {
		if (a[i] != b[i])
			return i;
		if (a[i + 1] != b[i + 1])
			return i + 1;
		if (a[i + 2] != b[i + 2])
			return i + 2;
		if (a[i + 3] != b[i + 3])
			return i + 3;
	}
	while (i < count && a[i] == b[i])
		i++;
	return i;
}
