/*
 * The entries of a chunk. Programs repeat their calls with a handle or two changed, so an entry
 * holds only the bytes in which its image differs from the last one in the same slot.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "recording/trace/record.h"

#define ENTRY_MAX_SLOTS 1024

/* Besides those of enum record_type: notes to be added to the call or event with that seq. */
#define ENTRY_NOTES 64

struct entry {
	uint32_t type;
	uint64_t seq;
	uint64_t time_ns;
	uint64_t duration_ns;
	const uint8_t *image; /* 8-byte aligned */
	size_t size; /* a multiple of 8 */
};

static inline struct entry entry__of(const struct record *record, enum record_type type,
				     const uint8_t *image, size_t size)
{
	return (struct entry){
		.type = type,
		.seq = record->seq,
		/* What began just before the recording did has a time that wrapped around. */
		.time_ns = record->time_ns > INT64_MAX ? 0 : record->time_ns,
		.duration_ns = type == RECORD_CALL ? record->call.duration_ns : 0,
		.image = image,
		.size = size,
	};
}

static inline uint64_t raw_call__likeness(const struct raw_call *call)
{
	return (uint64_t)call->tid << 32 | call->command;
}

/* The entries of the chunk that is being filled. */
struct packed {
	const uint8_t *bytes;
	uint32_t size;
	uint32_t expanded_size; /* with that of every image */
	uint32_t count;
};

struct packer;

struct packer *packer__new(void);
void packer__free(struct packer *packer);

/* Appends @entry. Those with equal @likeness, type and size share a slot. */
void packer__add(struct packer *packer, const struct entry *entry, uint64_t likeness);

/* Whether the chunk must end now: it has reached @target_size, or one more entry may not fit. */
bool packer__is_full(const struct packer *packer, uint32_t target_size);

/* The two in one, and quicker, for a call that has its image and no notes. */
bool packer__add_repeat(struct packer *packer, const struct record *record, uint32_t target_size);

/* Starts a new chunk, and returns the last one's entries, which last until the next is added. */
struct packed packer__take(struct packer *packer);

struct unpacker;

struct unpacker *unpacker__new(void);
void unpacker__free(struct unpacker *unpacker);

/* Starts on a chunk's @entries, which must outlive the reading. */
void unpacker__start(struct unpacker *unpacker, const GByteArray *entries, uint32_t expanded_size);

/*
 * Returns 1 with an entry that is valid until the next call, 0 at the end, or -EBADMSG, after which
 * the chunk is at its end.
 */
int unpacker__next(struct unpacker *unpacker, struct entry *entry);
