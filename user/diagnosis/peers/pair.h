/*
 * The ends of connections, as small summaries of the calls that set them up, and how they pair.
 * Everything here belongs to its struct fabric.
 */
#pragma once

#include "recording/decode/event.h"

#define NEVER UINT64_MAX
#define UNSET (-1)

struct recording {
	struct event *first; /* it keeps the host alive */
	struct host *host;
	bool has_gaps; /* records were lost, so an object may have existed unseen */
	bool forgot[OBJECT_KIND_COUNT]; /* some destroyed objects of this kind were dropped */
	GHashTable *nodes; /* the address of one of its own devices -> struct node */
	GHashTable *devices; /* interned name -> struct node */
	GHashTable *regions; /* key -> a GPtrArray of struct region, oldest first */
	GHashTable *failures; /* pid -> the struct event of its first failed call */
	GHashTable *connections; /* destination_ip -> a GPtrArray of the struct cm_ends that got
				    there */
	GHashTable *sole_qps; /* pid -> its only QP, or NULL if it had several */
};

/* One device of one machine. The recordings of a machine's ranks share it. */
struct node {
	const char *host;
	bool iwarp;
	bool has_gaps;
	GHashTable *qps; /* number -> a GPtrArray of struct qp_end */
	GHashTable *callers; /* number -> a struct qp_end that names it as its destination */
};

/* What QPs, regions and CM ids have in common. Times are those of @recording. */
struct lifetime {
	enum object_kind kind;
	struct recording *recording;
	struct object *object;
	const char *name; /* the object's */
	const char *device;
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

/* The numbers that modify_qp sets. UNSET until it does. */
enum qp_setting {
	QP_PORT,
	QP_ACCESS,
	QP_MTU,
	QP_DEST,
	QP_RQ_PSN,
	QP_SQ_PSN,
	QP_TIMEOUT,
	QP_RETRY_CNT,
	QP_RNR_RETRY,
	QP_MIN_RNR_TIMER,
	QP_DEST_RD_ATOMIC,
	QP_GID_INDEX,
	QP_SETTING_COUNT,
};

extern const char *const qp_setting_fields[QP_SETTING_COUNT];

/* A QP from its creation or reset to its next reset or its end. */
struct qp_end {
	struct lifetime lifetime;
	struct node *node;
	struct object *pd;
	uint32_t type;
	bool has_srq;
	bool iwarp; /* the kernel connects and disconnects it */
	int32_t settings[QP_SETTING_COUNT];
	const char *address; /* its source GID, or NULL */
	const char *gid_type;
	const char *netdev;
	uint32_t port_mtu; /* in bytes, or 0 */
	const char *destination; /* a GID, "LID 5", or NULL */
	uint64_t ready_ns; /* when it reached RTR */
	uint64_t ready_seq;
	uint64_t access_ns; /* when QP_ACCESS last changed after that, or 0 */
	struct cm_end *id;

	struct event *error; /* its first error completion other than a flush */
	struct event *sign; /* the first other event that says it entered the error state */
	struct event *flush; /* its first flush that the program did not ask for */
	uint64_t flushed;
};

struct region {
	struct lifetime lifetime;
	struct object *pd;
	uint32_t rkey;
	int64_t access; /* or UNSET, with the bounds unknown too */
	uint64_t start; /* as keys address it */
	uint64_t length;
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

struct fabric;

struct fabric *fabric__new(void);
void fabric__free(struct fabric *fabric);

/* Takes every event, one recording after another. Returns the event's recording. */
struct recording *fabric__feed(struct fabric *fabric, struct event *event);

/* What the event being fed is about, or NULL. It is kept until the fabric is freed. */
struct qp_end *fabric__pin_qp(struct fabric *fabric, const struct event *event);
struct cm_end *fabric__pin_id(struct fabric *fabric, const struct event *event);

/* Keeps the QPs and regions with this number or key, however many others are destroyed later. */
void fabric__want(struct fabric *fabric, uint32_t number);

/* Ends the feeding. Only then do the functions below work. */
void fabric__finish(struct fabric *fabric);

/* Every struct qp_end. Borrowed. */
const GPtrArray *fabric__qps(const struct fabric *fabric);

/* The device at @qp's destination, or NULL if no recording, or more than one machine, has it. */
struct node *fabric__destination(const struct fabric *fabric, const struct qp_end *qp);

/* The id at the other end of @id's connection, or NULL. */
struct cm_end *fabric__other_id(const struct fabric *fabric, const struct cm_end *id);

/* The struct cm_ends that listen on the host that has the IP address @ip. Borrowed, or NULL. */
const GPtrArray *fabric__listeners(const struct fabric *fabric, const char *ip);

/* The QP that @qp sends to, or NULL if none is known or several fit. */
struct qp_end *fabric__peer(const struct fabric *fabric, const struct qp_end *qp);

enum order {
	ORDER_UNSURE,
	ORDER_BEFORE,
	ORDER_AFTER,
};

/* Where the moment @peer_ns of @peer's recording lies for certain, seen from @own_ns of @qp's. */
enum order qp_end__order(const struct qp_end *qp, uint64_t own_ns, const struct qp_end *peer,
			 uint64_t peer_ns);

/* "qp2 (QP 0x12) of pid 812 on node3". The caller frees it. */
char *lifetime__describe(const struct lifetime *lifetime);

/* The failed call of @life's process that came before its moment @ns, borrowed, or NULL. */
const struct event *lifetime__earlier_failure(const struct lifetime *lifetime, uint64_t ns);
