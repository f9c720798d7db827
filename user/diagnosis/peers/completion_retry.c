/* Works out why a request was never acknowledged: IBV_WC_RETRY_EXC_ERR. */
#include <infiniband/verbs.h>

#include "diagnosis/peers/peer_cause.h"
#include "model/network.h"
#include "util/json.h"

/* The timeout attribute is the exponent in 4.096 us * 2^timeout. */
#define TIMEOUT_UNIT_NS 4096ULL
#define MAX_TIMEOUT 31
#define MAX_RETRY_CNT 7

static uint64_t timeout_ns(const struct qp_end *qp)
{
	int32_t timeout = qp->settings[QP_TIMEOUT];

	return timeout > 0 && timeout <= MAX_TIMEOUT ? TIMEOUT_UNIT_NS << timeout : 0;
}

static unsigned tries(const struct qp_end *qp)
{
	return CLAMP(qp->settings[QP_RETRY_CNT], 0, MAX_RETRY_CNT) + 1;
}

/* The latest moment at which the request can first have been sent. */
static uint64_t first_try_ns(const struct incident *incident)
{
	uint64_t waited = timeout_ns(incident->qp) * tries(incident->qp);

	return incident->event->time_ns - MIN(waited, incident->event->time_ns);
}

static void add_tries(const struct qp_end *qp, struct peer_cause *verdict)
{
	if (timeout_ns(qp))
		peer_cause__add(verdict, " in %u %s of %.1f ms", tries(qp),
				tries(qp) == 1 ? "try" : "tries", (double)timeout_ns(qp) / 1e6);
}

static void add_subnets(const struct qp_end *qp, struct peer_cause *verdict)
{
	struct peer_cause subnets = { 0 };

	if (!qp__leaves_subnet(qp, &subnets))
		return;
	peer_cause__add(verdict, ". %s", subnets.cause);
	peer_cause__advise(verdict, "%s", subnets.fix);
	g_free(subnets.cause);
	g_free(subnets.fix);
}

/* A QP that is connected to this one shows where this one should have sent. */
static bool point_to_caller(const struct incident *incident, struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp;
	const struct qp_end *caller =
		g_hash_table_lookup(qp->node->callers, GUINT_TO_POINTER(qp->lifetime.number));
	g_autofree char *who = NULL;

	if (!caller || caller == qp || caller == incident->peer || !caller->address)
		return false;
	who = lifetime__describe(&caller->lifetime);
	peer_cause__add(verdict, ". The QP that is connected to this one is %s, at %s", who,
			address__plain(caller->address));
	return peer_cause__advise(verdict, "connect with dest_qp_num=%u and ah_attr.grh.dgid=%s",
				  caller->lifetime.number, caller->address);
}

static bool check_no_such_qp(const struct incident *incident, struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp;
	const struct node *node = fabric__destination(incident->fabric, qp);
	bool is_here = g_hash_table_lookup(qp->lifetime.recording->nodes, qp->destination);
	json_t *listed = is_here ? json__at(incident->event->notes, "same_number_here") : NULL;

	if (!node || g_hash_table_contains(node->qps, GINT_TO_POINTER(qp->settings[QP_DEST])) ||
	    json_array_size(listed) || (!listed && node->has_gaps))
		return false;
	peer_cause__blame(verdict, "no_such_qp",
			  "No QP %#x exists at the destination (dest_qp_num=%d), %s on %s%s",
			  qp->settings[QP_DEST], qp->settings[QP_DEST],
			  address__plain(qp->destination), node->host,
			  listed ? ": the kernel listed none just after the error" :
				   ", unless a program that was not recorded made it");
	peer_cause__advise(verdict, "set dest_qp_num to the qp_num of a QP that the peer has");
	point_to_caller(incident, verdict);
	return true;
}

static void explain_unknown_peer(const struct incident *incident, struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp;
	const json_t *holder =
		json_array_get(json__at(incident->event->notes, "same_number_here"), 0);

	if (check_no_such_qp(incident, verdict))
		return;
	peer_cause__blame(verdict, "no_answer", "No acknowledgement came from QP %d (%#x) at %s",
			  qp->settings[QP_DEST], qp->settings[QP_DEST],
			  address__plain(qp->destination));
	add_tries(qp, verdict);
	peer_cause__add(verdict, ". The cause is unknown: %s",
			fabric__destination(incident->fabric, qp) && !holder ?
				"the recordings do not show which QP had that number" :
				"the other end is not in these recordings");
	if (holder && g_hash_table_lookup(qp->lifetime.recording->nodes, qp->destination)) {
		const char *state =
			constant_set__name(&qp_states, json__number(holder, "state", -1));

		peer_cause__add(verdict, ". That QP belongs to %s (pid %d) and was in state %s",
				json__text(holder, "comm", "the kernel"),
				(int)json__number(holder, "pid", 0), state ? state : "unknown");
	}
	peer_cause__advise(verdict, "record the other end too, and explain both files together");
	add_subnets(qp, verdict);
	point_to_caller(incident, verdict);
}

static bool check_peer_failed(const struct incident *incident, const char *who,
			      struct peer_cause *verdict)
{
	const struct qp_end *peer = incident->peer;
	const struct event *failure = peer->error ? peer->error : peer->sign;
	enum order order = failure ? qp_end__order(incident->qp, first_try_ns(incident), peer,
						   failure->time_ns) :
				     ORDER_AFTER;

	/* When packets are lost both ends run out of retries, and neither is the other's cause. */
	if (order == ORDER_AFTER ||
	    (order == ORDER_UNSURE &&
	     (failure != peer->error ||
	      json__is_text(failure->notes, "status", "IBV_WC_RETRY_EXC_ERR"))))
		return false;
	verdict->consequence = true;
	if (event__is_injected(failure))
		return peer_cause__blame_fault(verdict, failure) &&
		       peer_cause__add(verdict, ", which stopped the peer, %s", who);
	return peer_cause__blame(verdict, "peer_failed",
				 "The peer, %s, %s in the error state and answered nothing: %s",
				 who, order == ORDER_BEFORE ? "was" : "was probably",
				 json__text(failure->notes, "text", "it had failed"));
}

static bool blame_end(const struct incident *incident, const char *who, const char *when,
		      struct peer_cause *verdict)
{
	const struct lifetime *peer = &incident->peer->lifetime;

	peer_cause__blame(verdict, "peer_gone", "The peer was gone: %s %s %s", who, peer->ending,
			  when);
	peer_cause__add_earlier_failure(verdict, peer, peer->ended_ns);
	return peer_cause__advise(verdict,
				  "keep the peer's QP until this end's requests have completed");
}

static bool check_peer_gone(const struct incident *incident, const char *who,
			    struct peer_cause *verdict)
{
	return qp_end__order(incident->qp, first_try_ns(incident), incident->peer,
			     incident->peer->lifetime.ended_ns) == ORDER_BEFORE &&
	       blame_end(incident, who, "before this request could be acknowledged", verdict);
}

/*
 * Without proof of the order, the ends' moves to RTR are taken as one moment, with a wide margin.
 */
static bool check_peer_leaving(const struct incident *incident, const char *who,
			       struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	uint64_t lived = peer->lifetime.ended_ns - peer->ready_ns, sent = first_try_ns(incident);
	g_autofree char *when = NULL;

	if (qp_end__order(qp, sent, peer, peer->lifetime.ended_ns) != ORDER_UNSURE ||
	    peer->ready_ns == NEVER || sent < qp->ready_ns || lived > (sent - qp->ready_ns) / 2)
		return false;
	when = g_strdup_printf("%.1f ms after it was connected, and this request was sent about "
			       "%.1f ms after this end was (inferred from these two durations)",
			       (double)lived / 1e6, (double)(sent - qp->ready_ns) / 1e6);
	return blame_end(incident, who, when, verdict);
}

static bool check_peer_ready(const struct incident *incident, const char *who,
			     struct peer_cause *verdict)
{
	const struct qp_end *peer = incident->peer;

	if (!peer->lifetime.seen_created || peer->lifetime.recording->has_gaps ||
	    qp_end__order(incident->qp, incident->event->time_ns, peer, peer->ready_ns) !=
		    ORDER_AFTER)
		return false;
	peer_cause__blame(
		verdict, "peer_not_ready",
		"The peer was not yet ready: %s %s, and a QP drops what arrives before that", who,
		peer->ready_ns == NEVER ? "never reached RTR" :
					  "reached RTR only after the last try");
	peer_cause__add_earlier_failure(verdict, &peer->lifetime, peer->ready_ns);
	return peer_cause__advise(verdict, "send only after the peer has said that it is in RTR");
}

static bool check_peer_target(const struct incident *incident, const char *who,
			      struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;

	if (!peer->destination || peer->settings[QP_DEST] == UNSET ||
	    (peer->settings[QP_DEST] == (int32_t)qp->lifetime.number &&
	     (!qp->address || peer->destination == qp->address)))
		return false;
	peer_cause__blame(verdict, "peer_connected_elsewhere",
			  "The peer, %s, is connected to QP %d at %s, and not to this QP %u at %s",
			  who, peer->settings[QP_DEST], address__plain(peer->destination),
			  qp->lifetime.number,
			  qp->address ? address__plain(qp->address) : qp->node->host);
	peer_cause__advise(verdict, "give each end the other's qp_num and GID");
	point_to_caller(incident, verdict);
	return true;
}

static bool check_port_mtu(const struct incident *incident, const struct qp_end *end,
			   struct peer_cause *verdict)
{
	uint32_t packet = MIN(qp__mtu(incident->qp), json__number(incident->request, "length", 0));

	if (!end->port_mtu || packet <= end->port_mtu)
		return false;
	peer_cause__blame(
		verdict, "port_mtu",
		"Packets of %u bytes do not fit: the path MTU is %u, and the active MTU of %s on "
		"%s is %u",
		packet, qp__mtu(incident->qp),
		end->lifetime.device ? end->lifetime.device : "the port", end->node->host,
		end->port_mtu);
	return peer_cause__advise(verdict, "set path_mtu=%u at both ends, or raise the link's MTU",
				  end->port_mtu);
}

static void blame_network(const struct incident *incident, const char *who,
			  struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	uint64_t now = incident->event->time_ns;

	peer_cause__blame(
		verdict, "packet_loss",
		"Packets were lost or dropped on the way to or from %s (inferred): the two ends "
		"agree on their settings, yet no acknowledgement came from %s",
		address__plain(qp->destination), who);
	add_tries(qp, verdict);
	if (qp_end__order(qp, now, peer, peer->lifetime.ended_ns) == ORDER_BEFORE)
		peer_cause__add(verdict, ". It %s during those tries", peer->lifetime.ending);
	if (qp_end__order(qp, now, peer, peer->ready_ns) == ORDER_UNSURE)
		peer_cause__add(verdict,
				". The recordings share no clock, so they cannot rule out that "
				"it reached RTR late");
	if (peer->lifetime.recording->has_gaps)
		peer_cause__add(verdict,
				". Its recording lost records, so it may have ended unseen");
	peer_cause__advise(verdict,
			   "look for drops on the links and switches between the two, and for a "
			   "firewall; a larger timeout or retry_cnt rides out short losses");
	add_subnets(qp, verdict);
}

void completion__explain_silence(const struct incident *incident, struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	g_autofree char *who = peer ? lifetime__describe(&peer->lifetime) : NULL;

	if (!qp || !qp->destination || qp->settings[QP_DEST] == UNSET) {
		peer_cause__blame(
			verdict, "no_answer",
			"No acknowledgement came from the peer. The cause is unknown: the "
			"recording does not show which QP this was, or how it was connected");
		return;
	}
	if (!peer) {
		explain_unknown_peer(incident, verdict);
		return;
	}
	if (check_peer_failed(incident, who, verdict) || check_peer_gone(incident, who, verdict) ||
	    check_peer_ready(incident, who, verdict) || qps__differ_in_type(qp, peer, verdict) ||
	    qps__differ_in_gid_type(qp, peer, verdict) ||
	    check_peer_target(incident, who, verdict) || qps__differ_in_psn(qp, peer, verdict) ||
	    completion__check_mtu(incident, verdict) || check_port_mtu(incident, qp, verdict) ||
	    check_port_mtu(incident, peer, verdict) || check_peer_leaving(incident, who, verdict))
		return;
	if (peer->ready_ns == NEVER)
		explain_unknown_peer(incident, verdict);
	else
		blame_network(incident, who, verdict);
}
