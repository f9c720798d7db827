/* Finds a program's call site from a copy of its stack, with libdw and the files' own CFI. */
#pragma once

#include <jansson.h>

#include "recording/stacks/mappings.h"
#include "records.h"

struct unwinder;

struct unwinder *unwinder__new(struct mappings *mappings);
void unwinder__free(struct unwinder *unwinder);

/*
 * [{function, file, offset}], innermost first and without the C and RDMA libraries' frames at the
 * top, which are added to the array @library unless that is NULL. A new reference, or NULL.
 */
json_t *unwinder__call_site(struct unwinder *unwinder, uint32_t pid, const struct ring_stack *stack,
			    json_t *library);

/* Where on the stack the last unwinding found the frame @index of its result, or 0. */
uint64_t unwinder__return_slot(const struct unwinder *unwinder, size_t index);

/* Closes the files of a process that has exited or executed another program. */
void unwinder__forget(struct unwinder *unwinder, uint32_t pid);
