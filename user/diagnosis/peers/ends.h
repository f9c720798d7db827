/*
 * The ends of connections, as small summaries of the calls that set them up, and how they pair.
 * Everything here belongs to its struct ends.
 */
#pragma once

#include "model/notification.h"
#include "recording/decode/event.h"

#define NEVER UINT64_MAX

struct ends;

struct recording {
	struct ends *ends;
	struct event *first; /* it keeps the host alive */
	struct host *host;
	bool has_gaps; /* records were lost, so an object may have existed unseen */
	bool forgot[OBJECT_KIND_COUNT]; /* some destroyed objects of this kind were dropped */
};

/* One device of one machine. The recordings of a machine's ranks share it. */
struct adapter {
	const char *host;
	bool iwarp;
	bool has_gaps;
};

/* What QPs, regions and CM ids have in common. Times are those of @recording. */
struct lifetime {
	struct recording *recording;
	struct object *object;
	struct object *pd;
	const char *device;
	const char *consumer; /* interned; then @pid is only that of the thread that made it */
	uint32_t pid;
	uint32_t file;
	uint32_t number;
	bool seen_created;
	bool pinned; /* a failure refers to it */
	uint64_t created_ns;
	uint64_t ended_ns;
	const char *ending; /* "was destroyed" */
	struct event *falsified; /* its creation, if a fault changed the number or key it gave */
	GList link; /* in the queue of its file while it lives, and then in that of the retired */
};

/* Whose an event or a lifetime is: a kernel consumer's, whichever thread works for it, or a pid's.
 */
#define OWNER(it) ((it)->consumer ? (uintptr_t)(it)->consumer : (it)->pid)

/* The numbers that modify_qp sets. UNSET until it does. */
enum qp_setting {
	QP_TIMEOUT,
	QP_RETRY_CNT,
	QP_RNR_RETRY,
	QP_MIN_RNR_TIMER,
	QP_SQ_PSN,
	QP_RQ_PSN,
	QP_PORT,
	QP_ACCESS,
	QP_MTU,
	QP_DEST,
	QP_DEST_RD_ATOMIC,
	QP_GID_INDEX,
	QP_SETTING_COUNT,
};

/* Where a QP sends from and to, as it was when the QP got its address vector. */
struct qp_path {
	const char *source; /* a GID, or NULL */
	enum gid_type gid_type;
	const char *netdev;
	uint32_t port_mtu; /* in bytes, or 0 */
	const char *destination; /* a GID, "LID 5", or NULL */
};

/* A QP from its creation or reset to its next reset or its end. */
struct qp_end {
	struct lifetime lifetime;
	struct adapter *adapter;
	uint32_t type;
	bool has_srq;
	bool iwarp; /* the kernel connects and disconnects it */
	int32_t settings[QP_SETTING_COUNT];
	struct qp_path path;
	uint64_t ready_ns; /* when it reached RTR */
	uint64_t ready_seq;
	uint64_t access_ns; /* when QP_ACCESS last changed after that, or 0 */
	struct cm_end *id;

	struct event *error; /* its first error completion other than a flush */
	struct event *stop; /* the first other event that says it entered the error state */
	struct event *flush; /* its first flush that the program did not ask for */
	uint64_t flushed;
	const struct event *overflow; /* the first of one of its CQs */
};

/* A memory region or window. */
struct region {
	struct lifetime lifetime;
	struct keyed_range range; /* the key is the rkey */
	int64_t access; /* or UNSET, with the bounds unknown too */
};

struct cm_end {
	struct lifetime lifetime;
	const char *source; /* "192.0.2.1:4420", or NULL */
	const char *destination;
	const char *destination_ip;
	uint16_t port; /* of the destination, or of a listener */
	bool listens;
	bool accepted;
	bool requested; /* a connection request made it */
	uint64_t rejected_ns;
	uint64_t connected_ns;
	struct qp_end *qp;
};

/* ends.c: collecting them. */

struct ends *ends__new(void);
void ends__free(struct ends *ends);

/* Takes every event, one recording after another. Returns the event's recording. */
struct recording *ends__feed(struct ends *ends, struct event *event);

/* The end of this @kind that the event being fed is about, or NULL. It is never forgotten. */
void *ends__pin(struct ends *ends, const struct event *event, enum object_kind kind);

/* Keeps the QPs and regions with this number or key, however many others are destroyed later. */
void ends__want(struct ends *ends, uint32_t number);

/* Ends the feeding, after which the index is whole. Returns every struct qp_end, borrowed. */
const GPtrArray *ends__finish(struct ends *ends);

/* A copy of @text that lasts as long as @ends, or NULL for NULL. Equal texts get one copy. */
const char *ends__string(struct ends *ends, const char *text);

/* What can be looked up, and by which scope and key. A text must come from ends__string(). */
enum index {
	ADAPTERS_BY_IDENTITY, /* NULL; the machine's and the device's names */
	ADAPTERS_BY_DEVICE, /* a recording; an interned name */
	ADAPTERS_BY_ADDRESS, /* a recording, or NULL for all; a GID or LID */
	HOSTS_BY_IP, /* NULL; an IP address. It gives a host's name */
	QPS_BY_NUMBER, /* an adapter; a number */
	QPS_BY_DESTINATION, /* the adapter that they send to; their dest_qp_num */
	QPS_BY_PROCESS, /* a recording; an OWNER() */
	REGIONS_BY_KEY, /* a recording; a key. The oldest comes first */
	IDS_BY_ADDRESSES, /* their source; their destination */
	IDS_LISTENING, /* a host's name; 0 */
	IDS_CONNECTED, /* a recording; their destination_ip */
	FAILED_CALLS, /* a recording; an OWNER(). It gives that one's first */
	COUNTER_EVENTS, /* a recording; an interned device name */
};

/* Everything under that key, borrowed. Never NULL. */
const GPtrArray *ends__all(const struct ends *ends, enum index index, const void *scope,
			   uintptr_t key);

/* The one item under that key, or NULL if there are none or several. */
void *ends__only(const struct ends *ends, enum index index, const void *scope, uintptr_t key);

/* pairing.c: questions to them, once the feeding has ended. */

/* The device at @qp's destination, or NULL if no recording, or more than one machine, has it. */
struct adapter *qp_end__destination(const struct qp_end *qp);

/* Whether a device of @qp's own recording has its destination address. */
bool qp_end__stays_local(const struct qp_end *qp);

/* The QP that @qp sends to, or NULL if none is known or several fit. @qp may be NULL. */
struct qp_end *qp_end__peer(const struct qp_end *qp);

/* The id at the other end of @id's connection, or NULL. */
struct cm_end *cm_end__peer(const struct cm_end *id);

/* The path MTU in bytes, or 0. */
uint32_t qp_end__mtu(const struct qp_end *qp);

enum order {
	ORDER_UNSURE,
	ORDER_BEFORE,
	ORDER_AFTER,
};

/* Where the moment @peer_ns of @peer's recording lies for certain, seen from @own_ns of @qp's. */
enum order qp_end__order(const struct qp_end *qp, uint64_t own_ns, const struct qp_end *peer,
			 uint64_t peer_ns);

/*
 * About how long before @own_ns that moment was, or 0. Where the clocks differ, the two ends are
 * taken to have reached RTR together.
 */
uint64_t qp_end__time_since(const struct qp_end *qp, uint64_t own_ns, const struct qp_end *peer,
			    uint64_t peer_ns);

/* "pid 812" or "nvmet_rdma". Borrowed. */
const char *lifetime__owner(const struct lifetime *lifetime);

/* "qp2 (QP 18) of pid 812 on node3". Borrowed. */
const char *lifetime__describe(const struct lifetime *lifetime);

/* Each sets "local" and, if there is a destination, "peer" in @notes. */
void qp_end__write(const struct qp_end *qp, json_t *notes);
void cm_end__write(const struct cm_end *id, json_t *notes);
