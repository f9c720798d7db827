/* The layout is that of events/header_page and events/header_event in tracefs. */
#include "recording/ftrace/ftrace_page.h"

#include <string.h>

struct page_header {
	uint64_t time;
	uint64_t commit; /* the bytes in use, under two flags */
};

#define MISSED_EVENTS (1u << 31)
#define USED_BYTES ((1u << 30) - 1)

/* An event starts with 5 bits of kind and 27 of time. A kind from 1 to 28 is a size in words. */
#define KIND_BITS 5
#define TIME_BITS 27

enum {
	KIND_LONG = 0,
	KIND_PADDING = 29,
	KIND_TIME_ADDED,
	KIND_TIME_SET,
};

bool ftrace_page__open(struct ftrace_page *page, const void *bytes, size_t size)
{
	const uint8_t *start = (const uint8_t *)bytes + sizeof(struct page_header);
	struct page_header header;

	if (size < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	*page = (struct ftrace_page){ header.time, header.commit & MISSED_EVENTS, start,
				      start + (header.commit & USED_BYTES) };
	return (header.commit & USED_BYTES) <= size - sizeof(header);
}

const uint8_t *ftrace_page__next(struct ftrace_page *page, size_t *size)
{
	uint32_t words[2];

	while (page->end - page->at >= (ptrdiff_t)sizeof(words)) {
		const uint8_t *event = page->at;
		size_t header = sizeof(words), whole;
		uint64_t time;
		unsigned kind;

		memcpy(words, event, sizeof(words));
		kind = words[0] & ((1 << KIND_BITS) - 1);
		time = words[0] >> KIND_BITS;
		if (kind > KIND_PADDING) {
			time += (uint64_t)words[1] << TIME_BITS;
			whole = header;
		} else if (kind == KIND_LONG || kind == KIND_PADDING) {
			whole = sizeof(*words) + words[1];
		} else {
			header = sizeof(*words);
			whole = header + kind * sizeof(*words);
		}
		/* Padding that has no time fills the rest of the page. */
		if ((kind == KIND_PADDING && !time) || whole < header ||
		    whole > (size_t)(page->end - event))
			break;
		page->at += whole;
		page->time = kind == KIND_TIME_SET ? time : page->time + time;
		if (kind < KIND_PADDING) {
			*size = whole - header;
			return event + header;
		}
	}
	return NULL;
}
