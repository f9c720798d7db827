/* Derives the events that a program got from rdma_get_cm_event(). */
#pragma once

#include "recording/decode/event.h"

/* What one recording's threads were last told, since librdmacm may still turn it into an error. */
struct cm_events;

struct cm_events *cm_events__new(void);
void cm_events__free(struct cm_events *events);

/*
 * Takes every call of a recording, in order, with its objects tied. Returns the EVENT_CM that
 * follows @call, which the caller unrefs, or NULL.
 */
struct event *cm_event__from_call(struct cm_events *events, const struct event *call);
