/* Chooses the failures to explain, and saves their answers. */
#pragma once

#include "diagnosis/summary/summary.h"

/*
 * Gives an array of @summary's groups, which the caller unrefs: the event @seq; or for 0 the
 * leading failure and what the hosts disagree on; or with @all, every group. It may be empty.
 */
int selection__choose(GPtrArray **chosen, const struct summary *summary, uint64_t seq, bool all);

/* The same for the event @seq, even if it did not fail. */
int selection__choose_any(GPtrArray **chosen, const struct summary *summary, uint64_t seq);

/* Sets *@seq to the program's last call that destroys nothing, if the recording has one. */
int selection__find_last_call(const char *path, uint64_t *seq);

/* Copies the recording of the first of @chosen to @path, with their diagnoses. */
int selection__save(const GPtrArray *chosen, const struct summary *summary, const char *path);
