/* Streams the events of one recording. Memory grows only with live objects. */
#pragma once

#include "recording/decode/event.h"
#include "recording/trace/source.h"

struct decoder;

/* Takes @source. */
struct decoder *decoder__new(struct record_source *source);
int decoder__open(struct decoder **decoder, const char *path);

/*
 * Returns 1 with an event that the caller unrefs, 0 at the end, or a negative errno. After -EAGAIN
 * from a stream it may be called again.
 */
int decoder__next(struct decoder *decoder, struct event **event);

/*
 * For a stream. What a failed call or a QP's error means depends on what follows it, so one that
 * ended after @time_ns is not returned yet, nor is anything later, unless the look-ahead is full.
 */
void decoder__hold_failures(struct decoder *decoder, uint64_t time_ns);

/* Whether @event of a stream is a call that has not returned. It has the verb and the arguments. */
static inline bool event__is_unfinished(const struct event *event)
{
	return event->kind != EVENT_CALL && event->call.route;
}

/* Walks the events that have been read ahead, from a *@place of 0. They are tied to nothing yet. */
const struct event *decoder__next_ahead(const struct decoder *decoder, size_t *place);

struct host *decoder__host(const struct decoder *decoder);

/* The objects that live at the last event returned, borrowed. The caller frees the array. */
GPtrArray *decoder__live_objects(const struct decoder *decoder);

void decoder__close(struct decoder *decoder);

/* For a variable that is closed when it goes out of scope. */
#define decoder_autoptr __attribute__((cleanup(decoder__clear))) struct decoder
void decoder__clear(struct decoder **decoder);
