/* Works out why a request was never acknowledged: IBV_WC_RETRY_EXC_ERR. */
#include <infiniband/verbs.h>

#include "diagnosis/peers/incident.h"
#include "drivers/driver.h"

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

uint64_t incident__first_try_ns(const struct incident *incident)
{
	uint64_t waited = event__notification(incident->event)->still_ns ?:
				  timeout_ns(incident->qp) * tries(incident->qp);

	if (event__notification(incident->event)->source == SEEN_IN_QP_STATE)
		waited += POLL_LAG_NS;
	return incident->event->time_ns - MIN(waited, incident->event->time_ns);
}

/* Where the moment @peer_ns lies, seen from the request's first try, or else from its failure. */
static enum order order_of(const struct incident *incident, bool first_try, uint64_t peer_ns)
{
	return qp_end__order(incident->qp,
			     first_try ? incident__first_try_ns(incident) :
					 incident->event->time_ns,
			     incident->peer, peer_ns);
}

static const char *peer_name(const struct incident *incident)
{
	return lifetime__describe(&incident->peer->lifetime);
}

static void add_tries(const struct incident *incident)
{
	const struct qp_end *qp = incident->qp;

	if (timeout_ns(qp) && !event__notification(incident->event)->still_ns)
		cause__append(incident->cause, " in %u %s of %.1f ms", tries(qp),
			      tries(qp) == 1 ? "try" : "tries", (double)timeout_ns(qp) / 1e6);
}

static void add_hints(struct incident *incident)
{
	cause_auto subnets = { 0 };

	incident__add_path_hints(incident);
	if (!incident__check_subnets(&(struct incident){ .qp = incident->qp, .cause = &subnets }))
		return;
	cause__append(incident->cause, ". %s", subnets.text);
	cause__advise(incident->cause, "%s", subnets.fix.text);
}

/* A QP that is connected to this one shows where this one should have sent. Returns true. */
static bool point_to_caller(struct incident *incident)
{
	const struct qp_end *qp = incident->qp;
	const struct qp_end *caller = ends__only(qp->lifetime.recording->ends, QPS_BY_DESTINATION,
						 qp->adapter, qp->lifetime.number);

	/* A driver may give this QP's number to another as soon as it is free. */
	if (caller && caller->lifetime.recording == qp->lifetime.recording &&
	    (caller->lifetime.created_ns > qp->lifetime.ended_ns ||
	     caller->lifetime.ended_ns < qp->lifetime.created_ns))
		return true;
	if (!caller || caller == qp || caller == incident->peer || !caller->path.source)
		return true;
	cause__append(incident->cause, ". The QP that is connected to this one is %s, at %s",
		      lifetime__describe(&caller->lifetime), address__plain(caller->path.source));
	return cause__advise(incident->cause, "connect with dest_qp_num=%u and ah_attr.grh.dgid=%s",
			     caller->lifetime.number, caller->path.source);
}

static bool check_no_such_qp(struct incident *incident)
{
	const struct qp_end *qp = incident->qp;
	const struct adapter *adapter = qp_end__destination(qp);
	const struct listed_qp *listed = &event__notification(incident->event)->destination;
	bool asked = listed->asked && qp_end__stays_local(qp);
	int32_t number = qp->settings[QP_DEST];

	if (!adapter || (asked ? listed->found : adapter->has_gaps) ||
	    ends__all(qp->lifetime.recording->ends, QPS_BY_NUMBER, adapter, number)->len)
		return false;
	cause__set(incident->cause, "no_such_qp",
		   "No QP %#x exists at the destination (dest_qp_num=%d), %s on %s%s", number,
		   number, address__plain(qp->path.destination), adapter->host,
		   asked ? ": the kernel listed none just after the error" :
			   ", unless a program that was not recorded made it");
	cause__advise(incident->cause, "set dest_qp_num to the qp_num of a QP that the peer has");
	return point_to_caller(incident);
}

static bool explain_unknown_peer(struct incident *incident)
{
	const struct listed_qp *listed = &event__notification(incident->event)->destination;
	const struct qp_end *qp = incident->qp;
	struct cause *cause = incident->cause;

	cause->certainty = CERTAINTY_UNKNOWN;
	cause__set(cause, "no_answer", "No acknowledgement came from QP %d (%#x) at %s",
		   qp->settings[QP_DEST], qp->settings[QP_DEST],
		   address__plain(qp->path.destination));
	add_tries(incident);
	cause__append(cause, ". The cause is unknown: %s",
		      qp_end__destination(qp) && !listed->found ?
			      "the recordings do not show which QP had that number" :
			      "the other end is not in these recordings");
	if (listed->found && qp_end__stays_local(qp))
		cause__append(cause, ". That QP belongs to %s (pid %d) and was in state %s",
			      listed->comm ?: "the kernel", listed->pid,
			      constant_set__name(&qp_states, listed->state) ?: "unknown");
	cause__advise(cause, "record the other end too, and explain both files together");
	add_hints(incident);
	return point_to_caller(incident);
}

static bool check_peer_failed(struct incident *incident)
{
	const struct qp_end *peer = incident->peer;
	const struct event *failure = peer->error ?: peer->stop;
	enum order order = failure ? order_of(incident, true, failure->time_ns) : ORDER_AFTER;

	/* When packets are lost both ends run out of retries, and neither is the other's cause. */
	if (order == ORDER_AFTER ||
	    (order == ORDER_UNSURE &&
	     (!peer->error || event__notification(failure)->status == IBV_WC_RETRY_EXC_ERR)))
		return false;
	incident->consequence = true;
	if (event__is_injected(failure))
		return incident__blame_fault(incident, failure) &&
		       cause__append(incident->cause, ", which stopped the peer, %s",
				     peer_name(incident));
	return cause__set(incident->cause, "peer_failed",
			  "The peer, %s, %s in the error state and answered nothing: %s",
			  peer_name(incident), order == ORDER_BEFORE ? "was" : "was probably",
			  event__notification(failure)->text ?: "it had failed");
}

static bool blame_end(struct incident *incident, const char *when)
{
	const struct lifetime *peer = &incident->peer->lifetime;

	cause__set(incident->cause, "peer_gone", "The peer was gone: %s %s %s", peer_name(incident),
		   peer->ending, when);
	incident__add_earlier_failure(incident, peer, peer->ended_ns);
	return cause__advise(incident->cause,
			     "keep the peer's QP until this end's requests have completed");
}

static bool check_peer_gone(struct incident *incident)
{
	return order_of(incident, true, incident->peer->lifetime.ended_ns) == ORDER_BEFORE &&
	       blame_end(incident, "before this request could be acknowledged");
}

/* Without proof of the order, the ends' moves to RTR count as one moment, with a wide margin. */
static bool check_peer_leaving(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	uint64_t lived = peer->lifetime.ended_ns - peer->ready_ns,
		 sent = incident__first_try_ns(incident);
	g_autofree char *when = NULL;

	if (order_of(incident, true, peer->lifetime.ended_ns) != ORDER_UNSURE ||
	    peer->ready_ns == NEVER || sent < qp->ready_ns || lived > (sent - qp->ready_ns) / 2)
		return false;
	when = g_strdup_printf("%.1f ms after it was connected, and this request was sent about "
			       "%.1f ms after this end was (inferred from these two durations)",
			       (double)lived / 1e6, (double)(sent - qp->ready_ns) / 1e6);
	return blame_end(incident, when);
}

static bool check_peer_ready(struct incident *incident)
{
	const struct qp_end *peer = incident->peer;

	if (!peer->lifetime.seen_created || peer->lifetime.recording->has_gaps ||
	    order_of(incident, false, peer->ready_ns) != ORDER_AFTER)
		return false;
	cause__set(incident->cause, "peer_not_ready",
		   "The peer was not yet ready: %s %s, and a QP drops what arrives before that",
		   peer_name(incident),
		   peer->ready_ns == NEVER ? "never reached RTR" :
					     "reached RTR only after the last try");
	incident__add_earlier_failure(incident, &peer->lifetime, peer->ready_ns);
	return cause__advise(incident->cause,
			     "send only after the peer has said that it is in RTR");
}

static bool check_peer_target(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;

	if (!peer->path.destination || peer->settings[QP_DEST] == UNSET ||
	    (peer->settings[QP_DEST] == (int32_t)qp->lifetime.number &&
	     (!qp->path.source || peer->path.destination == qp->path.source)))
		return false;
	cause__set(incident->cause, "peer_connected_elsewhere",
		   "The peer, %s, is connected to QP %d at %s, and not to this QP %u at %s",
		   peer_name(incident), peer->settings[QP_DEST],
		   address__plain(peer->path.destination), qp->lifetime.number,
		   qp->path.source ? address__plain(qp->path.source) : qp->adapter->host);
	cause__advise(incident->cause, "give each end the other's qp_num and GID");
	return point_to_caller(incident);
}

static bool blame_network(struct incident *incident)
{
	const struct qp_end *peer = incident->peer;
	struct cause *cause = incident->cause;

	cause__set(cause, "packet_loss",
		   "Packets were lost or dropped on the way to or from %s (inferred): the two ends "
		   "agree on their settings, yet no acknowledgement came from %s",
		   address__plain(incident->qp->path.destination), peer_name(incident));
	add_tries(incident);
	if (order_of(incident, false, peer->lifetime.ended_ns) == ORDER_BEFORE)
		cause__append(cause, ". It %s during those tries", peer->lifetime.ending);
	if (order_of(incident, false, peer->ready_ns) == ORDER_UNSURE)
		cause__append(cause,
			      ". The recordings share no clock, so they cannot rule out that "
			      "it reached RTR late");
	if (peer->lifetime.recording->has_gaps)
		cause__append(cause, ". Its recording lost records, so it may have ended unseen");
	cause__advise(cause, "look for drops on the links and switches between the two, and for a "
			     "firewall; a larger timeout or retry_cnt rides out short losses");
	if (peer->adapter == incident->qp->adapter && peer->lifetime.device &&
	    peer->settings[QP_PORT] == incident->qp->settings[QP_PORT] &&
	    !driver__of(host__device(incident->event->host, peer->lifetime.device))->software) {
		cause__append(cause,
			      ". Both QPs are on %s, so it is the card that did not deliver them",
			      peer->lifetime.device);
		cause__advise(
			cause,
			"look at the card's counters, its loopback settings and the kernel's log");
	}
	add_hints(incident);
	return true;
}

bool incident__explain_no_answer(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;

	if ((qp && incident__blame_fault(incident, qp->lifetime.falsified)) ||
	    (peer && incident__blame_fault(incident, peer->lifetime.falsified)))
		return true;
	if (!qp || !qp->path.destination || qp->settings[QP_DEST] == UNSET) {
		incident->cause->certainty = CERTAINTY_UNKNOWN;
		return cause__set(
			incident->cause, "no_answer",
			"No acknowledgement came from the peer. The cause is unknown: the "
			"recording does not show which QP this was, or how it was connected");
	}
	if (incident__check_outage(incident, qp))
		return true;
	if (!peer)
		return check_no_such_qp(incident) || explain_unknown_peer(incident);
	if (check_peer_failed(incident) || check_peer_gone(incident) ||
	    check_peer_ready(incident) || incident__check_qp_types(incident) ||
	    incident__check_gid_types(incident) || check_peer_target(incident) ||
	    incident__check_psns(incident) || incident__check_message_mtu(incident) ||
	    incident__check_port_mtu(incident, qp) || incident__check_port_mtu(incident, peer) ||
	    incident__check_outage(incident, peer) || check_peer_leaving(incident))
		return true;
	if (peer->ready_ns == NEVER)
		return explain_unknown_peer(incident);
	return incident__check_neighbour(incident, qp, peer) ||
	       incident__check_neighbour(incident, peer, qp) || incident__check_sizes(incident) ||
	       blame_network(incident);
}
