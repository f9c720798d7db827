/* Finds calls that succeed but grant less than was asked. */
#pragma once

#include "recording/decode/event.h"
#include "util/quick_table.h"

/*
 * Returns the EVENT_FINDING that follows @call, which the caller unrefs, or NULL. A query is
 * compared with the history of its object, which must already hold @call or end just before it.
 * @known is the caller's from quick_table__make(g_free), and remembers what each verb has.
 */
struct event *grant__from_call(struct quick_table *known, const struct event *call);
