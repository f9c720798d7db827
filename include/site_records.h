/*
 * What the BPF programs and user space exchange to give each creation its call site, without a copy
 * of the stack for each. docs/suites.md has the method.
 */
#pragma once

#include "records.h"

#define RING_SITE 91
#define SITE_FRAMES 3
#define SITE_STACK_BYTES 3072

/*
 * A place is a command with a stack pointer, in one process. This says how far above that pointer
 * the program's innermost return addresses lie. The rest are 0.
 */
struct place_state {
	__u64 place;
	__u16 offsets[SITE_FRAMES];
	__u64 last_site; /* saves the BPF programs a second look-up */
};

/*
 * The recorder fills these in through memory. If it were preempted in a system call on a map, the
 * kernel would skip every kprobe on that CPU until it ran again.
 */
#define PLACE_SETS 8192

struct place_set {
	struct place_state ways[2];
};

static inline __attribute__((always_inline)) struct place_state *
place_set__find(struct place_set *set, __u64 place)
{
	if (set->ways[0].place == place)
		return &set->ways[0];
	return set->ways[1].place == place ? &set->ways[1] : 0;
}

/* Comes before a creation whose site is new, or whose place has no slots yet. */
struct ring_site {
	struct ring_header header;
	__u64 place;
	__u64 site; /* 0 in the second case */
	__u64 sp;
	__u64 registers[RING_STACK_REGISTERS]; /* these three are as in struct ring_stack */
	__u64 address;
	__u8 bytes[SITE_STACK_BYTES];
};

static inline __attribute__((always_inline)) __u64 site__mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}
