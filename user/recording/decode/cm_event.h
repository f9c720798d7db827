/* Derives the events that a program got from rdma_get_cm_event(). */
#pragma once

#include "recording/decode/event.h"

/* What each thread of a recording was last told, which librdmacm may still turn into an error. */
GHashTable *cm_events__new(void);

/*
 * Takes every call of a recording, in order, with its objects tied. Returns the EVENT_CM that
 * follows @call, which the caller unrefs, or NULL.
 */
struct event *cm_event__from_call(GHashTable *threads, const struct event *call);
