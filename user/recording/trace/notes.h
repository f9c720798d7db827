/* The notes that were added to a recording after its calls, held until their calls are read. */
#pragma once

#include <jansson.h>

#include "recording/trace/entry.h"

struct notes;

struct notes *notes__new(void);
void notes__free(struct notes *notes);

/* Keeps a copy of an ENTRY_NOTES entry. Fails past the limits on their number and size. */
int notes__add(struct notes *notes, const struct entry *entry);

/* Call it once, after the last notes__add(). */
void notes__sort(struct notes *notes);

/*
 * Moves the notes for @seq into *@json, which is made if it is NULL. Later notes win. Returns the
 * length of their text. Those for a lower seq are passed over for good.
 */
size_t notes__move_into(struct notes *notes, uint64_t seq, json_t **json);
