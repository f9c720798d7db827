/*
 * Follows a recording as it is decoded, and tells which earlier calls an event depends on. It holds
 * the calls of the objects that live, and of those that these need.
 */
#pragma once

#include "recording/decode/event.h"

struct slicer;

struct slicer *slicer__new(void);

/* Frees *@owner, which may be NULL. */
void slicer__clear(struct slicer **owner);
#define slicer_autoptr __attribute__((cleanup(slicer__clear))) struct slicer

/* Give it every event of one recording, in order. */
void slicer__feed(struct slicer *slicer, struct event *event);

/*
 * The slice of @failure, which was fed last: the calls that it depends on, in order, and then
 * itself. A loss among them says that some may be missing. The caller unrefs the array.
 */
GPtrArray *slicer__cut(struct slicer *slicer, struct event *failure);

/* Whether events that are yet to be fed may add to a slice that has been cut. */
bool slicer__is_unfinished(const struct slicer *slicer);
