/* Streams the events of one recording. Memory grows only with live objects. */
#pragma once

#include "recording/decode/event.h"
#include "recording/trace/source.h"

struct decoder;

/*
 * Takes @source. Whether a failure is harmless depends on the calls after it, so a stream should
 * hold a record back until those that follow soon after are there too.
 */
struct decoder *decoder__new(struct record_source *source);
int decoder__open(struct decoder **decoder, const char *path);

/*
 * Returns 1 with an event that the caller unrefs, 0 at the end, or a negative errno. After -EAGAIN
 * from a stream it may be called again.
 */
int decoder__next(struct decoder *decoder, struct event **event);

struct host *decoder__host(const struct decoder *decoder);

/* The objects that live at the last event returned, borrowed. The caller frees the array. */
GPtrArray *decoder__live_objects(const struct decoder *decoder);

void decoder__close(struct decoder *decoder);

/* For a variable that is closed when it goes out of scope. */
#define decoder_autoptr __attribute__((cleanup(decoder__clear))) struct decoder
void decoder__clear(struct decoder **decoder);
