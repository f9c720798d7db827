/* Finds calls that succeed but grant less than was asked. */
#pragma once

#include "recording/decode/event.h"

struct grants;

struct grants *grants__new(void);
void grants__free(struct grants *grants);

/*
 * Returns the EVENT_FINDING that follows @call, which the caller unrefs, or NULL. A query is
 * compared with the history of its object, which must already hold @call or end just before it.
 */
struct event *grant__from_call(struct grants *grants, const struct event *call);
