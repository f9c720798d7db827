/* Pages of a memory region that a process no longer has, and the JSON form of that. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum page_loss {
	LOSS_UNMAPPED, /* and the range was mapped again while the region lived */
	LOSS_DISCARDED, /* with madvise(), so the range stayed mapped */
	LOSS_IN_CHILD, /* a child of fork() touched one, and had no mapping there */
};

/* An event of the kind "lost_pages", whose object is the region. */
struct lost_pages {
	enum page_loss loss;
	uint64_t address, length; /* of the region */
	uint64_t start, end; /* of what was lost; for a child, @start is what it touched */
	const char *by; /* the system call that dropped them, borrowed, or NULL */
	uint32_t owner; /* the process that registered it */
	bool has_cache; /* it has a library that watches unmappings, and deregisters later */
	bool then_sent; /* it was seen to post a send while the region was stale */
	bool abandoned; /* it ended, or closed the device, with the region still registered */
};

json_t *lost_pages__write(const struct lost_pages *lost);

/* False if @json, which may be NULL or a stranger's, is another kind of event. */
bool lost_pages__read(struct lost_pages *lost, const json_t *json);
