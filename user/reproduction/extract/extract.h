/* Turns a recording into a scenario. It needs no RDMA device and no privileges. */
#pragma once

#include "reproduction/scenario/scenario.h"

struct extract_options {
	uint64_t seq; /* of a call, completion or event; 0 for the first real failure */
	bool whole; /* every call of the recording, instead of one and what that depends on */
	bool real_peer; /* keep other hosts' addresses instead of using a local stand-in */
};

/*
 * Unless @options->whole, the chosen call is the last step. Fails with -ENOENT if there is no such
 * failure, and with -EOPNOTSUPP, naming it, if it cannot be replayed. The caller frees *@scenario.
 */
int scenario__extract(struct scenario **scenario, const char *recording,
		      const struct extract_options *options);

/* The same for the last event of @slice, which slicer__cut() gave. It reads no file. */
int scenario__from_slice(struct scenario **scenario, const GPtrArray *slice, bool real_peer);

/* Extracts from @input if it is a recording, and otherwise loads it as scenario__load() does. */
int scenario__open(struct scenario **scenario, const char *input,
		   const struct extract_options *options);
