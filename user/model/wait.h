/* What a thread or a QP was seen waiting for, and the JSON form of that. */
#pragma once

#include "model/work_request.h"

/* Why it was stored. A later event on the same thread or QP replaces an earlier one. */
enum wait_moment {
	WAIT_AT_ATTACH,
	WAIT_STALLED, /* it has looked stuck for a while, and its process lives on */
	WAIT_RESUMED,
	WAIT_AT_END, /* of its process or of the recording, or at a signal to stop */
};

enum thread_activity {
	THREAD_ACTIVE, /* it has run of late, and nothing more is known */
	THREAD_ASLEEP,
	THREAD_ON_CONDITION, /* asleep in pthread_cond_wait() */
	THREAD_IN_VERB, /* the kernel has not returned from a call on an RDMA device */
	THREAD_STOPPED, /* by a signal or a debugger */
};

struct thread_wait {
	enum thread_activity state;
	const char *function; /* the innermost ibv_ or rdma_ function on its stack, or NULL */
	const char *called; /* the outermost, which the program called, or NULL */
	const char *kernel_function; /* in which a verb waits, or NULL */
};

enum peer_presence {
	PEER_UNKNOWN, /* on another host, for example */
	PEER_HERE,
	PEER_GONE, /* its address is this host's, and the kernel lists no such QP */
};

/* A number that is not known is UNSET. */
struct qp_wait {
	uint32_t qp_num;
	int state; /* enum ibv_qp_state */
	bool connects; /* its type has one peer, unlike UD */
	int dest_qp_num, gid_index, port, timeout, retry_cnt, rnr_retry, max_rd_atomic;
	const char *dgid; /* or NULL */
	bool older; /* than the recording */

	int outstanding; /* sends that have not completed */
	bool unsent; /* the oldest of them was never seen to leave */
	bool not_ready; /* the peer keeps answering "receiver not ready" */
	int64_t retries; /* by all users of the device, since this QP stood still */
	int unpolled; /* completions in a CQ of it that has a channel, and will raise no event for
			 them */
	bool armed; /* that CQ */
	bool shared; /* other processes have connected QPs on the device */

	struct {
		enum peer_presence presence;
		int pid, state; /* as last seen */
		const char *comm; /* or NULL */
		uint64_t gone_ns; /* for at least so long */
	} peer;
};

/* An event of the kind "thread_state" or "qp_state". Its strings are interned. */
struct wait {
	bool is_qp;
	enum wait_moment moment;
	uint64_t still_ns; /* for how long it had made no progress, at least */
	union {
		struct thread_wait thread;
		struct qp_wait qp;
	};
};

/* Adds the keys of @wait to the object @json. */
void wait__write(const struct wait *wait, json_t *json);

/* False if @json, which may be NULL or a stranger's, is another kind of event. */
bool wait__read(struct wait *wait, const json_t *json);

/* "@subject had been waiting for 3.0 s in ibv_destroy_cq". The caller frees it. */
char *wait__describe(const struct wait *wait, const char *subject);

/* "RTS". */
const char *qp_state__name(int state);

/* Whether it has a peer, and is in a state in which it receives. */
bool qp_wait__is_connected(const struct qp_wait *qp);

/* Whether it waits inside a verb, other than one whose job is to wait for an event. */
bool thread_wait__is_suspect(const struct thread_wait *thread);
