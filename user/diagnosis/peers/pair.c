/* Pairs the ends of connections by their addresses and numbers, and orders what they did. */
#include <string.h>

#include "diagnosis/peers/pair_fabric.h"
#include "util/json.h"

/* A number that was reused more often than this pairs only within the last of its uses. */
#define MAX_CANDIDATES 64

const GPtrArray *fabric__qps(const struct fabric *fabric)
{
	return fabric->qps;
}

struct node *fabric__destination(const struct fabric *fabric, const struct qp_end *qp)
{
	struct node *own;

	if (!qp->destination || qp->iwarp || qp->settings[QP_DEST] == UNSET)
		return NULL;
	/* Many hosts share some addresses, such as a container bridge's, and each means its own. */
	own = g_hash_table_lookup(qp->lifetime.recording->nodes, qp->destination);
	return own ? own : g_hash_table_lookup(fabric->addresses, qp->destination);
}

struct cm_end *fabric__other_id(const struct fabric *fabric, const struct cm_end *id)
{
	g_autofree char *key = NULL;

	if (!id || !id->source || !id->destination)
		return NULL;
	key = g_strconcat(id->destination, " ", id->source, NULL);
	return g_hash_table_lookup(fabric->connections, key);
}

const GPtrArray *fabric__listeners(const struct fabric *fabric, const char *ip)
{
	const char *host = ip ? g_hash_table_lookup(fabric->hosts, ip) : NULL;

	return host ? g_hash_table_lookup(fabric->listeners, host) : NULL;
}

/* Whether @qp is connected to @target. */
static bool points_at(const struct fabric *fabric, const struct qp_end *qp,
		      const struct qp_end *target)
{
	if (qp->iwarp)
		return fabric__peer(fabric, qp) == target;
	return qp->settings[QP_DEST] == (int32_t)target->lifetime.number &&
	       fabric__destination(fabric, qp) == target->node;
}

/* How well @candidate, which has the number that @qp sends to, fits as its peer. */
static int fit(const struct fabric *fabric, const struct qp_end *qp, const struct qp_end *candidate)
{
	bool outlived_setup = candidate->lifetime.recording != qp->lifetime.recording ||
			      (candidate->lifetime.created_ns <= qp->ready_ns &&
			       candidate->lifetime.ended_ns >= qp->lifetime.created_ns);

	if (!points_at(fabric, candidate, qp))
		return outlived_setup;
	return 2 + 4 * outlived_setup +
	       (candidate->settings[QP_RQ_PSN] == qp->settings[QP_SQ_PSN]) +
	       (candidate->settings[QP_SQ_PSN] == qp->settings[QP_RQ_PSN]);
}

struct qp_end *fabric__peer(const struct fabric *fabric, const struct qp_end *qp)
{
	const struct node *node = fabric__destination(fabric, qp);
	const struct cm_end *other = fabric__other_id(fabric, qp->id);
	const GPtrArray *candidates =
		node ? g_hash_table_lookup(node->qps, GINT_TO_POINTER(qp->settings[QP_DEST])) :
		       NULL;
	struct qp_end *best = NULL;
	int best_fit = -1;

	if (other && other->qp)
		return other->qp;
	if (!candidates)
		return NULL;
	for (guint i = candidates->len - MIN(candidates->len, MAX_CANDIDATES); i < candidates->len;
	     i++) {
		int score = fit(fabric, qp, candidates->pdata[i]);

		if (score >= best_fit)
			best = score > best_fit ? candidates->pdata[i] : NULL;
		best_fit = MAX(score, best_fit);
	}
	return best;
}

/* A time of @peer's recording, plus some offset in [least, most], is that time in @qp's. */
struct offsets {
	__int128 least, most;
};

static struct offsets bound_offset(const struct qp_end *qp, const struct qp_end *peer)
{
	const json_t *own = qp->lifetime.recording->host->facts;
	const json_t *other = peer->lifetime.recording->host->facts;
	int64_t own_start = json__number(own, "start_realtime_ns", 0);
	int64_t other_start = json__number(other, "start_realtime_ns", 0);
	struct offsets offsets = { -(__int128)NEVER, NEVER };

	if (qp->lifetime.recording == peer->lifetime.recording)
		return (struct offsets){ 0, 0 };
	/* One device is one boot of one machine, and so one clock. */
	if (qp->node == peer->node && own_start && other_start) {
		offsets.least = offsets.most = (__int128)other_start - own_start;
		return offsets;
	}
	/* Each end has to learn the other's number before it can reach RTR. */
	if (qp->ready_ns != NEVER && peer->lifetime.seen_created && !qp->iwarp)
		offsets.most = (__int128)qp->ready_ns - peer->lifetime.created_ns;
	if (peer->ready_ns != NEVER && qp->lifetime.seen_created &&
	    peer->settings[QP_DEST] == (int32_t)qp->lifetime.number)
		offsets.least = (__int128)qp->lifetime.created_ns - peer->ready_ns;
	return offsets;
}

enum order qp_end__order(const struct qp_end *qp, uint64_t own_ns, const struct qp_end *peer,
			 uint64_t peer_ns)
{
	struct offsets offsets = bound_offset(qp, peer);

	if (peer_ns == NEVER || peer_ns + offsets.least > own_ns)
		return ORDER_AFTER;
	return peer_ns + offsets.most <= own_ns ? ORDER_BEFORE : ORDER_UNSURE;
}

char *lifetime__describe(const struct lifetime *lifetime)
{
	g_autofree char *number = lifetime->kind == OBJECT_QP && lifetime->number ?
					  g_strdup_printf(" (QP %u)", lifetime->number) :
					  g_strdup("");

	return g_strdup_printf("%s%s of pid %u on %s", lifetime->name, number, lifetime->pid,
			       lifetime->recording->host->name);
}

const struct event *lifetime__earlier_failure(const struct lifetime *lifetime, uint64_t ns)
{
	const struct event *failure =
		g_hash_table_lookup(lifetime->recording->failures, GUINT_TO_POINTER(lifetime->pid));

	return failure && failure->time_ns <= ns ? failure : NULL;
}
