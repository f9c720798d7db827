/* Finds where in the kernel two runs of one call part, from the trees of `explain --path`. */
#pragma once

#include "diagnosis/diff/diff.h"

/* A function that both runs entered at the same point, or that only one did. */
struct tree_step {
	const struct call_node *nodes[SIDES]; /* NULL for the run that did not */
	unsigned depth;
	bool differs;
};

struct parting {
	struct event *calls[SIDES];
	struct call_tree *trees[SIDES]; /* as they were compared; they hold the nodes below */
	const struct call_node *function; /* the one in which they part */
	bool in_outcome; /* the calls end differently, and that starts in @function */
	bool decisive; /* more differs than how often something is called */
	char *text; /* for people */
	GArray *steps; /* of struct tree_step: those that differ, and the way to them */
};

struct tree_diff {
	GPtrArray *calls[SIDES]; /* those that have a tree */
	unsigned compared; /* how many calls have one in both recordings */
	bool parted; /* one of the partings is decisive */
	GArray *partings; /* of struct parting: those in outcome first, then by time */
};

/* Adds @event to the array of events @calls if it holds a tree, up to a limit. */
void tree_diff__collect(GPtrArray *calls, struct event *event);

/* Compares the trees of equal requests among those. */
struct tree_diff *tree_diff__new(GPtrArray *good_calls, GPtrArray *bad_calls);

/* Frees *@variable, which may be NULL. */
void tree_diff__clear(struct tree_diff **variable);
#define tree_diff_auto __attribute__((cleanup(tree_diff__clear))) struct tree_diff
