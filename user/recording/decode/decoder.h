/* Streams the events of one recording. Memory grows only with live objects. */
#pragma once

#include "recording/decode/event.h"

struct decoder;

int decoder__open(struct decoder **decoder, const char *path);

/* Returns 1 with an event that the caller unrefs, 0 at the end, or a negative errno. */
int decoder__next(struct decoder *decoder, struct event **event);

struct host *decoder__host(const struct decoder *decoder);

/* The objects that live at the last event returned, borrowed. The caller frees the array. */
GPtrArray *decoder__live_objects(const struct decoder *decoder);

void decoder__close(struct decoder *decoder);

/* For a variable that is closed when it goes out of scope. */
#define decoder_autoptr __attribute__((cleanup(decoder__clear))) struct decoder
void decoder__clear(struct decoder **decoder);
