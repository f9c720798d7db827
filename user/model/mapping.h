/* The mapping that stands out in the range of a failed registration: the call's "memory" note. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum mapping_kind {
	MAPPING_UNKNOWN, /* the call has no such note */
	MAPPING_HOLE,
	MAPPING_ANONYMOUS,
	MAPPING_FILE,
	MAPPING_HUGETLB,
	MAPPING_DEVICE,
};

struct mapping {
	enum mapping_kind kind;
	uint64_t start;
	uint64_t end; /* this and the next five mean nothing for a hole */
	bool readable, writable, executable; /* the first two are true where that is not known */
	bool shared;
	const char *path; /* or NULL; it belongs to the JSON that was read */
	uint64_t pinned_bytes; /* by the whole process */
};

/* From the @notes of a call, which may be NULL. */
struct mapping mapping__read(const json_t *notes);

/* The new value of a "memory" note. */
json_t *mapping__write(const struct mapping *mapping);

/* "anonymous", as JSON and scenarios name the backing. */
const char *mapping__backing(const struct mapping *mapping);

/* "rw-". It is never freed. */
const char *mapping__protection(const struct mapping *mapping);
