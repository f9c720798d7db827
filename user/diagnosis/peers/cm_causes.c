/* Ties a CM event that is an error to its cause, or finds that the program got past it. */
#include <errno.h>
#include <rdma/rdma_cma.h>

#include "diagnosis/peers/incident.h"

/* From a REJ message, and from the answer to a datagram id's request. */
#define REJECT_NO_LISTENER 8
#define REJECT_BY_PROGRAM 28
#define LOOKUP_NO_LISTENER 1
#define LOOKUP_REFUSED 2

#define SHOWN_LISTENERS 4

/* Two requests that crossed were under way at once, so they arrive within this time. */
#define CROSSING_NS (5 * NS_PER_S)
#define MAX_CANDIDATES 4096

static void explain_address(const struct incident *incident, const struct cm_end *id)
{
	const struct network *network = network__at(incident->event);
	const struct ip_route *route = network__route(network, id->destination_ip, NULL);
	const char *netdev = route ? route->netdev : NULL;
	g_autofree char *silence = network__describe_silence(network, id->destination_ip, NULL);
	struct cause *cause = incident->cause;

	if (incident->status == -ETIMEDOUT) {
		cause__set(cause, "no_neighbour", "Address resolution timed out: %s",
			   silence ?: "");
		if (!silence)
			cause__append(cause, "nobody answered for %s%s%s", id->destination_ip,
				      netdev ? " on " : "", netdev ?: "");
		cause__advise(cause, "check the address, and that its host is up on that link");
	} else if (incident->status == -ENETUNREACH || incident->status == -EHOSTUNREACH) {
		cause__set(cause, "no_route", "There is no route to %s%s%s", id->destination_ip,
			   id->source ? " from " : "", id->source ?: "");
		cause__advise(cause, "add a route to it through a netdev that has an RDMA device");
	} else if (incident->status == -ENODEV && netdev) {
		cause__set(cause, "no_rdma_device",
			   "The route to %s leaves through %s, and no RDMA device has a GID for it",
			   id->destination_ip, netdev);
		cause__advise(cause, "use an address that is reached through an RDMA device");
	}
}

static void explain_no_listener(struct cause *cause, const struct cm_end *id)
{
	const struct ends *ends = id->lifetime.recording->ends;
	const char *host = ends__only(ends, HOSTS_BY_IP, NULL, (uintptr_t)id->destination_ip);
	const GPtrArray *listeners = ends__all(ends, IDS_LISTENING, host, 0);
	unsigned shown = 0;

	cause__set(cause, "no_listener",
		   "Nobody was listening on port %u at %s, so the kernel there refused the request",
		   id->port, id->destination_ip);
	cause__advise(cause, "check the port, and start the listener before connecting");
	for_each_pointer(const struct cm_end, listener, listeners) {
		bool at_another_time = listener->lifetime.recording == id->lifetime.recording &&
				       (listener->lifetime.created_ns > id->lifetime.ended_ns ||
					listener->lifetime.ended_ns < id->lifetime.created_ns);

		if (shown == SHOWN_LISTENERS)
			return;
		if (at_another_time && listener->port != id->port)
			continue;
		cause__append(cause, "%s %s on %s", shown++ ? "," : ". Recorded listeners there:",
			      lifetime__owner(&listener->lifetime), listener->source ?: "any port");
		if (listener->port == id->port)
			cause__append(cause, " (not yet, no longer, or for another address)");
	}
}

static void explain_refusal(struct incident *incident, const struct cm_end *id,
			    const struct cm_end *peer)
{
	struct cause *cause = incident->cause;

	cause__set(cause, "rejected", "The %s at %s ",
		   peer && peer->lifetime.consumer ? "kernel" :
		   id->lifetime.consumer	   ? "listener" :
						     "program",
		   id->destination);
	if (!peer) {
		cause__append(cause,
			      "refused the connection: it called rdma_reject, or dropped the "
			      "request without accepting it");
		cause__advise(cause, "record that end too, and explain both files together");
		return;
	}
	if (peer->rejected_ns != NEVER)
		cause__append(cause, "refused the connection: rdma_reject was called on %s",
			      lifetime__describe(&peer->lifetime));
	else
		cause__append(cause, "dropped the connection before it was set up: %s %s",
			      lifetime__describe(&peer->lifetime),
			      peer->lifetime.ending ?: "never completed it");
	incident__add_earlier_failure(incident, &peer->lifetime,
				      MIN(peer->rejected_ns, peer->lifetime.ended_ns));
}

static void explain_connection(struct incident *incident, const struct cm_end *id, bool rejected)
{
	const struct cm_end *peer = cm_end__peer(id);
	struct cause *cause = incident->cause;
	int status = incident->status;

	if (status == -ETIMEDOUT && peer && !peer->accepted && peer->rejected_ns == NEVER) {
		cause__set(cause, "not_accepted",
			   "The request reached %s, whose program neither accepted nor rejected it",
			   lifetime__describe(&peer->lifetime));
		incident__add_earlier_failure(incident, &peer->lifetime, NEVER);
	} else if (status == -ETIMEDOUT) {
		cause->certainty = CERTAINTY_UNKNOWN;
		cause__set(
			cause, "no_answer",
			"No answer came from the connection manager at %s. The recordings do not "
			"show whether messages were lost, or it has no RDMA device on that address",
			id->destination);
	} else if (status == (rejected ? REJECT_NO_LISTENER : LOOKUP_NO_LISTENER)) {
		explain_no_listener(cause, id);
	} else if (status == (rejected ? REJECT_BY_PROGRAM : LOOKUP_REFUSED) ||
		   (rejected && status < 0 && peer)) {
		explain_refusal(incident, id, peer);
	} else if (status == -ECONNREFUSED) {
		cause__set(cause, "refused",
			   "%s refused the connection: nobody was listening there, or its program "
			   "rejected the request. iWARP gives the same status for both",
			   id->destination);
	}
}

void incident__explain_cm_event(struct incident *incident, const struct cm_end *id)
{
	const struct notification *seen = event__notification(incident->event);
	bool rejected = seen->type == RDMA_CM_EVENT_REJECTED;

	if (seen->failed_call) {
		incident->consequence = cause__set(
			incident->cause, "follow_up_failed",
			"The kernel reported %s, and librdmacm turned it into this event: %s",
			seen->kernel_event ?: "success", seen->reason ?: "");
		return;
	}
	if (event__is_injected(incident->event))
		incident__blame_fault(incident, incident->event);
	else if (!id || !id->destination_ip)
		return;
	else if (seen->type == RDMA_CM_EVENT_ADDR_ERROR)
		explain_address(incident, id);
	else if (rejected || seen->type == RDMA_CM_EVENT_UNREACHABLE ||
		 seen->type == RDMA_CM_EVENT_CONNECT_ERROR)
		explain_connection(incident, id, rejected);
	if (!incident->cause->text && rejected && seen->reason)
		cause__set(incident->cause, "rejected", "%s rejected the connection: %s",
			   id->destination, seen->reason);
}

/*
 * When two processes connect to each other at once, as libfabric's do, one accepts and the other
 * rejects. A recording of one end shows only the host from which the accepted request came.
 */
static bool crossed(const struct event *event, const struct cm_end *id,
		    const struct cm_end *accepted)
{
	const struct cm_end *rejecter = cm_end__peer(id), *requester = cm_end__peer(accepted);
	uint64_t arrived = accepted->lifetime.created_ns;

	if (event__notification(event)->type != RDMA_CM_EVENT_REJECTED ||
	    event__notification(event)->status != REJECT_BY_PROGRAM ||
	    MAX(arrived, event->time_ns) - MIN(arrived, event->time_ns) > CROSSING_NS)
		return false;
	if (!rejecter || !requester)
		return !rejecter && !requester;
	return rejecter->lifetime.recording == requester->lifetime.recording &&
	       OWNER(&rejecter->lifetime) == OWNER(&requester->lifetime);
}

bool cm_end__recovered_from(const struct cm_end *id, const struct event *event)
{
	const struct recording *recording = id->lifetime.recording;
	const GPtrArray *connected =
		ends__all(recording->ends, IDS_CONNECTED, recording, (uintptr_t)id->destination_ip);

	if (id->requested || id->connected_ns < event->time_ns || event__is_injected(event))
		return false;
	for (guint i = 0; i < MIN(connected->len, MAX_CANDIDATES); i++) {
		const struct cm_end *other = connected->pdata[i];

		if (OWNER(&other->lifetime) != OWNER(&id->lifetime))
			continue;
		if (other->requested ?
			    crossed(event, id, other) :
			    other->port == id->port && other->lifetime.created_ns > event->time_ns)
			return true;
	}
	return false;
}
