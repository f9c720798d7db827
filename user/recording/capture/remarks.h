/* Ties the kernel's log lines and the firmware's refusals to the calls and events they belong to.
 */
#pragma once

#include "recording/trace/record.h"
#include "records.h"

/* Lines of one failure that are kept. */
#define REMARKS_PER_FAILURE 8

struct remarks;

struct remarks *remarks__new(void);
void remarks__free(struct remarks *remarks);

/* Takes in a RING_LOG_LINE or a RING_FIRMWARE. */
void remarks__add(struct remarks *remarks, const struct ring_header *record);

/* Notes "firmware" on @call, and "kernel_log" if it failed or raised a warning. @header is that of
 * its ring record. */
void remarks__note_call(struct remarks *remarks, struct record *call,
			const struct ring_header *header);

/* Notes "kernel_log" on @event, a failure that was seen at the CLOCK_MONOTONIC time @when. */
void remarks__note_event(const struct remarks *remarks, json_t *event, uint64_t when);

/* What was said before @when is about another test, and belongs to no later event. */
void remarks__start_section(struct remarks *remarks, uint64_t when);
