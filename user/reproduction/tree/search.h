/* Makes recorded calls happen again, to see which kernel functions they enter. */
#pragma once

#include "reproduction/experiment/investigate.h"

struct scenario;
struct tree_search;

/*
 * Calls are made again by replaying them or, failing that, by running the program of
 * @investigation. If they were recorded from @scenario, which may be NULL, that is run instead.
 */
struct tree_search *tree_search__new(struct investigation *investigation,
				     const struct scenario *scenario);

/* Frees *@variable, which may be NULL. */
void tree_search__clear(struct tree_search **variable);
#define tree_search_auto __attribute__((cleanup(tree_search__clear))) struct tree_search

/* Asks for the tree of the first of @group, which must outlive @search, unless it has one. */
int tree_search__add(struct tree_search *search, const struct failure_group *group);

/*
 * Asks for the trees of the scenario's other calls in the recording @path, up to a limit, and adds
 * a group for each to @groups. These last as long as @search. Without a scenario it does nothing.
 */
int tree_search__add_rest(struct tree_search *search, const char *path, GPtrArray *groups);

/* Puts each tree in its call's diagnosis. Fails if one from tree_search__add() was not found. */
int tree_search__run(struct tree_search *search);
