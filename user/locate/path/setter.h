/* Finds the instruction by which a software driver gave a work request its error status. */
#pragma once

#include "locate/path/probe.h"

/* A member that holds a status, or a function that is passed one. */
struct status_holder {
	int64_t offset; /* from a pointer to a struct that has the member */
	const char *function; /* or NULL for a member */
	int argument;
};

struct setter {
	const struct image *image;
	GArray *holders; /* of struct status_holder */
	uint32_t statuses; /* a bit for each of the driver's numbers that is sought */

	/* What is known so far. */
	const struct symbol *function; /* NULL until it has been seen to set one */
	uint32_t status; /* that it set */
	struct frame place; /* of the instruction, once the path to it has been seen */
	bool shared; /* other tests lead there too, so it may stand for several lines */
};

/*
 * Asks @plan for the probes that show it, and gives its first hit among the @hits of a whole run.
 * Fails with a message if there is none, or if several instructions set such a status.
 */
int setter__find(const struct setter *setter, struct plan *plan, const struct hit *hits,
		 size_t count, const struct hit **found);

/* Where @hit, which must be of that instruction, has the status from. */
struct insn_operand setter__source(const struct setter *setter, const struct hit *hit);

/* The status that such a @hit sets, or 0 if it is not one that is sought. */
uint32_t setter__status(const struct setter *setter, const struct hit *hit);
