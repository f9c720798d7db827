/* Follows the objects of one recording from their handles, and gives them stable names. */
#pragma once

#include "recording/decode/event.h"

struct objects;

struct objects *objects__new(void);
void objects__free(struct objects *objects);

/* Learns the device behind an open file. */
void objects__name_file(struct objects *objects, uint32_t file, const char *device);

/*
 * Calls on the objects of this @kind in the file with this @number are going unseen, so a handle
 * may now mean another object. Those that it has are forgotten, and only one whose creation is seen
 * gets a name.
 */
void objects__lose_sight(struct objects *objects, uint32_t number, enum object_kind kind);

/* Ties @event to its device and objects, and applies what it does to them. Take events in order. */
void objects__follow(struct objects *objects, struct event *event);

/* The live objects, borrowed, oldest first. The caller frees the array. */
GPtrArray *objects__live(const struct objects *objects);

/* Gives @event the history that its objects have now. */
void objects__keep_history(struct event *event);
