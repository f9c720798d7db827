/* A request that was posted to a work queue, and the reading of its JSON form. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A number that was not recorded, or a constant that has no name. */
#define UNSET (-1)

/* A recording keeps this many entries of a scatter/gather list. */
#define REQUEST_BUFFERS 4

/* The value of a constant of libibverbs or librdmacm, given its full @name. Or UNSET. */
typedef int constant_lookup(const char *name);

/* Memory as a key addresses it. */
struct keyed_range {
	uint64_t addr;
	uint64_t length;
	uint32_t key;
};

/* A memory window as a request binds it. */
struct window_binding {
	bool known;
	struct keyed_range range; /* the key is the lkey of the region under the window */
	uint32_t rkey;
	uint32_t access; /* enum ibv_access_flags */
};

struct work_request {
	bool known;
	bool receive;
	int opcode; /* enum ibv_wr_opcode, or UNSET */
	uint32_t send_flags;
	int64_t length; /* or UNSET */
	unsigned buffer_count;
	struct keyed_range buffers[REQUEST_BUFFERS];
	bool has_remote;
	struct keyed_range remote;
	struct window_binding window; /* that it binds, or that a refused request went through */

	/* The latest requests that had succeeded on its queue, of those that it still held. */
	uint32_t earlier_count;
	uint32_t earlier_longest;
};

/* @json may be NULL, or a stranger's. */
void work_request__read(struct work_request *request, const json_t *json, constant_lookup *lookup);

/* The enum ibv_access_flags that @request needs at the peer, or 0. */
uint32_t work_request__remote_right(const struct work_request *request);
