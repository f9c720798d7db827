/* Reads the pages that a CPU's trace_pipe_raw gives. Its text forms lack the times or the flags. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ftrace_page {
	uint64_t time; /* of its start, and then of the latest event */
	bool follows_loss; /* the kernel overwrote events that came before it */
	const uint8_t *at, *end;
};

/* Borrows @bytes. False if they are too few. */
bool ftrace_page__open(struct ftrace_page *page, const void *bytes, size_t size);

/* The next event's record and its *@size, or NULL. */
const uint8_t *ftrace_page__next(struct ftrace_page *page, size_t *size);
