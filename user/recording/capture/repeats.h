/*
 * Programs make the same few calls again and again, with a handle or a number changed. For such a
 * repeat, only the words that changed need to be copied into the image of the last one.
 */
#pragma once

#include "records.h"
#include "verbs/wire.h"

/* A successful call whose ring record had one arrangement of attributes and parts. */
struct repeat {
	struct record record; /* its parts lie in its image */
	struct wire_call call;
	uint32_t listeners; /* the owner's */
};

struct repeats;

struct repeats *repeats__new(void);
void repeats__free(struct repeats *repeats);

/*
 * The repeat that @ring is, made by @pid and @tid, or NULL if it is of a kind that is not kept or
 * is new. Its record lacks a time and a seq, and is valid until the next call of these functions.
 */
struct repeat *repeats__match(struct repeats *repeats, const struct ring_call *ring, size_t size,
			      uint32_t pid, uint32_t tid);

/* Keeps what parts__unpack() made of @ring. NULL if it is of a kind that is not kept. */
struct repeat *repeats__learn(struct repeats *repeats, const struct ring_call *ring, size_t size,
			      const struct wire_call *call);
