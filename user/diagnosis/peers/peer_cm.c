/* Ties a CM event that is an error to its cause, or finds that the program got past it. */
#include <errno.h>

#include "diagnosis/peers/peer_cause.h"
#include "model/network.h"
#include "util/clock.h"
#include "util/json.h"

/* From a REJ message, and from the answer to a datagram id's request. */
#define REJECT_NO_LISTENER 8
#define REJECT_BY_PROGRAM 28
#define LOOKUP_NO_LISTENER 1
#define LOOKUP_REFUSED 2

#define SHOWN_LISTENERS 4

/* Two requests that crossed were under way at once, so they arrive within this time. */
#define CROSSING_NS (5 * NS_PER_S)
#define MAX_CANDIDATES 4096

static void explain_address(const struct event *event, const struct cm_end *id, int status,
			    struct peer_cause *verdict)
{
	const struct network *network = network__at(event);
	const struct ip_route *route = network__route(network, id->destination_ip, NULL);
	const char *netdev = route ? route->netdev : NULL;
	g_autofree char *silence = network__describe_silence(network, id->destination_ip, NULL);

	if (status == -ETIMEDOUT) {
		peer_cause__blame(verdict, "no_neighbour", "Address resolution timed out: ");
		if (silence)
			peer_cause__add(verdict, "%s", silence);
		else
			peer_cause__add(verdict, "nobody answered for %s%s%s", id->destination_ip,
					netdev ? " on " : "", netdev ? netdev : "");
		peer_cause__advise(verdict,
				   "check the address, and that its host is up on that link");
	} else if (status == -ENETUNREACH || status == -EHOSTUNREACH) {
		peer_cause__blame(verdict, "no_route", "There is no route to %s",
				  id->destination_ip);
		if (id->source)
			peer_cause__add(verdict, " from %s", id->source);
		peer_cause__advise(verdict,
				   "add a route to it through a netdev that has an RDMA device");
	} else if (status == -ENODEV && netdev) {
		peer_cause__blame(
			verdict, "no_rdma_device",
			"The route to %s leaves through %s, and no RDMA device has a GID for it",
			id->destination_ip, netdev);
		peer_cause__advise(verdict,
				   "use an address that is reached through an RDMA device");
	}
}

static void explain_no_listener(const struct fabric *fabric, const struct cm_end *id,
				struct peer_cause *verdict)
{
	const GPtrArray *listeners = fabric__listeners(fabric, id->destination_ip);
	unsigned shown = 0;

	peer_cause__blame(
		verdict, "no_listener",
		"Nobody was listening on port %u at %s, so the kernel there refused the request",
		id->port, id->destination_ip);
	peer_cause__advise(verdict, "check the port, and start the listener before connecting");
	for (guint i = 0; listeners && i < listeners->len && shown < SHOWN_LISTENERS; i++) {
		const struct cm_end *listener = listeners->pdata[i];
		bool at_another_time = listener->lifetime.recording == id->lifetime.recording &&
				       (listener->lifetime.created_ns > id->lifetime.ended_ns ||
					listener->lifetime.ended_ns < id->lifetime.created_ns);

		if (at_another_time && listener->port != id->port)
			continue;
		peer_cause__add(
			verdict, "%s pid %u on %s",
			shown++ ? "," : ". Recorded listeners there:", listener->lifetime.pid,
			listener->source ? listener->source : "any port");
		if (listener->port == id->port)
			peer_cause__add(verdict, " (not yet, no longer, or for another address)");
	}
}

static void explain_refusal(const struct cm_end *id, const struct cm_end *other,
			    struct peer_cause *verdict)
{
	g_autofree char *who = other ? lifetime__describe(&other->lifetime) : NULL;

	if (!other) {
		peer_cause__blame(
			verdict, "rejected",
			"The program at %s refused the connection: it called rdma_reject, or "
			"dropped the request without accepting it",
			id->destination);
		peer_cause__advise(verdict, "record that end too, and explain both files together");
		return;
	}
	if (other->rejected_ns != NEVER)
		peer_cause__blame(
			verdict, "rejected",
			"The program at %s refused the connection: rdma_reject was called on %s",
			id->destination, who);
	else
		peer_cause__blame(
			verdict, "rejected",
			"The program at %s dropped the connection before it was set up: %s %s",
			id->destination, who,
			other->lifetime.ending ? other->lifetime.ending : "never completed it");
	peer_cause__add_earlier_failure(verdict, &other->lifetime,
					MIN(other->rejected_ns, other->lifetime.ended_ns));
}

static void explain_silence(const struct cm_end *id, const struct cm_end *other,
			    struct peer_cause *verdict)
{
	g_autofree char *who = other ? lifetime__describe(&other->lifetime) : NULL;

	if (other && !other->accepted && other->rejected_ns == NEVER) {
		peer_cause__blame(
			verdict, "not_accepted",
			"The request reached %s, whose program neither accepted nor rejected it",
			who);
		peer_cause__add_earlier_failure(verdict, &other->lifetime, NEVER);
		return;
	}
	peer_cause__blame(
		verdict, "no_answer",
		"No answer came from the connection manager at %s. The recordings do not show "
		"whether messages were lost, or it has no RDMA device on that address",
		id->destination);
}

static void explain_connection(const struct fabric *fabric, const struct cm_end *id, bool rejected,
			       int status, struct peer_cause *verdict)
{
	const struct cm_end *other = fabric__other_id(fabric, id);

	if (status == -ETIMEDOUT)
		explain_silence(id, other, verdict);
	else if (status == (rejected ? REJECT_NO_LISTENER : LOOKUP_NO_LISTENER))
		explain_no_listener(fabric, id, verdict);
	else if (status == (rejected ? REJECT_BY_PROGRAM : LOOKUP_REFUSED) ||
		 (rejected && status < 0 && other))
		explain_refusal(id, other, verdict);
	else if (status == -ECONNREFUSED)
		peer_cause__blame(
			verdict, "refused",
			"%s refused the connection: nobody was listening there, or its program "
			"rejected the request. iWARP gives the same status for both",
			id->destination);
}

void cm_event__explain(const struct fabric *fabric, const struct event *event,
		       const struct cm_end *id, struct peer_cause *verdict)
{
	const char *name = json__text(event->notes, "event", "");
	const char *reason = json__text(event->notes, "reason", NULL);
	int status = (int)json__number(event->notes, "status", 0);
	bool rejected = g_str_has_suffix(name, "_REJECTED");

	if (json__at(event->notes, "failed_call")) {
		peer_cause__blame(
			verdict, "follow_up_failed",
			"The kernel reported %s, and librdmacm turned it into this event: %s",
			json__text(event->notes, "kernel_event", "success"), reason ? reason : "");
		verdict->consequence = true;
		return;
	}
	if (!id || !id->destination_ip)
		return;
	if (g_str_has_suffix(name, "_ADDR_ERROR"))
		explain_address(event, id, status, verdict);
	else if (rejected || g_str_has_suffix(name, "_UNREACHABLE") ||
		 g_str_has_suffix(name, "_CONNECT_ERROR"))
		explain_connection(fabric, id, rejected, status, verdict);
	if (!verdict->id && rejected && reason)
		peer_cause__blame(verdict, "rejected", "%s rejected the connection: %s",
				  id->destination, reason);
}

/*
 * When two processes connect to each other at once, as libfabric's do, one accepts and the other
 * rejects. A recording of one end shows only the host from which the accepted request came.
 */
static bool crossed(const struct fabric *fabric, const struct event *event, const struct cm_end *id,
		    const struct cm_end *accepted)
{
	const struct cm_end *rejecter = fabric__other_id(fabric, id);
	const struct cm_end *requester = fabric__other_id(fabric, accepted);
	uint64_t arrived = accepted->lifetime.created_ns;

	if (!json__is_text(event->notes, "event", "RDMA_CM_EVENT_REJECTED") ||
	    json__number(event->notes, "status", 0) != REJECT_BY_PROGRAM ||
	    MAX(arrived, event->time_ns) - MIN(arrived, event->time_ns) > CROSSING_NS)
		return false;
	if (!rejecter || !requester)
		return !rejecter && !requester;
	return rejecter->lifetime.recording == requester->lifetime.recording &&
	       rejecter->lifetime.pid == requester->lifetime.pid;
}

bool cm_event__is_recovered(const struct fabric *fabric, const struct event *event,
			    const struct cm_end *id)
{
	const GPtrArray *connections =
		id ? g_hash_table_lookup(id->lifetime.recording->connections, id->destination_ip) :
		     NULL;

	if (!connections || id->requested || id->connected_ns < event->time_ns ||
	    event__is_injected(event))
		return false;
	for (guint i = 0; i < MIN(connections->len, MAX_CANDIDATES); i++) {
		const struct cm_end *other = connections->pdata[i];

		if (other->lifetime.pid != id->lifetime.pid)
			continue;
		if (other->requested ?
			    crossed(fabric, event, id, other) :
			    other->port == id->port && other->lifetime.created_ns > event->time_ns)
			return true;
	}
	return false;
}
