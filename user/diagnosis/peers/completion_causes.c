/* Ties an error completion to its cause, where the recordings hold the evidence. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "diagnosis/peers/incident.h"

#define ATOMIC_BYTES 8
#define GRH_BYTES 40

static const struct notification *peer_error(const struct incident *incident)
{
	return incident->peer ? event__notification(incident->peer->error) : NULL;
}

/* The status itself says this: a responder sends an RNR NAK for no other reason. */
static bool explain_no_receive(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	struct cause *cause = incident->cause;

	cause__set(cause, "no_receive", "The peer had posted no receive%s: ",
		   peer && peer->has_srq ? " to its SRQ" : "");
	if (!peer && qp && qp->path.destination && qp->settings[QP_DEST] != UNSET)
		cause__append(cause, "QP %d at %s", qp->settings[QP_DEST],
			      address__plain(qp->path.destination));
	else
		cause__append(cause, "%s",
			      peer ? lifetime__describe(&peer->lifetime) : "the receiving QP");
	cause__append(cause, " answered \"receiver not ready\"");
	if (qp && qp->settings[QP_RNR_RETRY] != UNSET)
		cause__append(cause, " until the retries ran out (rnr_retry=%d)",
			      qp->settings[QP_RNR_RETRY]);
	cause->certainty = CERTAINTY_OBSERVED;
	return cause__advise(
		cause,
		"post receives at the peer before it is sent to, or set %s=7%s to wait for them without end",
		qp && qp->id ? "rnr_retry_count" : "rnr_retry",
		qp && qp->id ? " in the peer's rdma_connect or rdma_accept" : "");
}

/* Only the peer's last qp_access_flags are kept, and it may have set them after the failure. */
static bool knows_access(const struct incident *incident)
{
	const struct qp_end *peer = incident->peer;

	return peer->settings[QP_ACCESS] != UNSET &&
	       (!peer->access_ns || qp_end__order(incident->qp, incident->event->time_ns, peer,
						  peer->access_ns) == ORDER_BEFORE);
}

static bool check_qp_rights(struct incident *incident)
{
	uint32_t right = work_request__remote_right(incident->request);
	const char *name = constant_set__name(&access_flags, right);
	const struct qp_end *peer = incident->peer;
	struct cause *cause = incident->cause;

	if (!peer || !right || peer->iwarp)
		return false;
	if (knows_access(incident) && !(peer->settings[QP_ACCESS] & right)) {
		cause__set(cause, "qp_rights",
			   "Missing rights: the peer, %s, has no %s in its qp_access_flags",
			   lifetime__describe(&peer->lifetime), name);
		return cause__advise(cause, "add %s to the peer's qp_access_flags", name);
	}
	if (right == IBV_ACCESS_REMOTE_WRITE || peer->settings[QP_DEST_RD_ATOMIC])
		return false;
	cause__set(cause, "no_responder_resources",
		   "The peer, %s, accepts no reads or atomics: its max_dest_rd_atomic is 0",
		   lifetime__describe(&peer->lifetime));
	return cause__advise(cause, "set the peer's max_dest_rd_atomic to 1 or more");
}

static bool check_alignment(struct incident *incident)
{
	uint64_t address = incident->request->remote.addr;

	if ((work_request__remote_right(incident->request) != IBV_ACCESS_REMOTE_ATOMIC &&
	     incident->request->opcode != IBV_WR_ATOMIC_WRITE) ||
	    !(address % ATOMIC_BYTES))
		return false;
	cause__set(incident->cause, "misaligned_atomic",
		   "The atomic operation's address %#" PRIx64 " is not aligned to 8 bytes",
		   address);
	return cause__advise(incident->cause, "use a remote_addr that is a multiple of 8");
}

static bool check_opcode(struct incident *incident)
{
	uint32_t right = work_request__remote_right(incident->request);
	uint32_t type = incident->qp ? incident->qp->type : 0;

	if (!right ||
	    !(type == IBV_QPT_UD || (type == IBV_QPT_UC && right != IBV_ACCESS_REMOTE_WRITE)))
		return false;
	cause__set(incident->cause, "wrong_opcode", "A %s QP cannot carry out %s",
		   type == IBV_QPT_UD ? "UD" : "UC",
		   constant_set__name(&wr_opcodes, incident->request->opcode));
	return cause__advise(incident->cause, "use an RC QP for it");
}

/* Drivers differ in the statuses that they give this, so the two lengths decide where known. */
static bool check_receive_size(struct incident *incident)
{
	const struct notification *error = peer_error(incident);
	int64_t sent = incident->request->length, room;
	struct cause *cause = incident->cause;

	if (work_request__remote_right(incident->request) || !error)
		return false;
	room = error->receive ? qp_end__failed_request(incident->peer)->request.length : UNSET;
	if (sent != UNSET && room != UNSET ?
		    sent <= room :
		    error->status != IBV_WC_LOC_LEN_ERR &&
			    !(error->receive && error->status == IBV_WC_REM_INV_REQ_ERR))
		return false;
	cause__set(cause, "receive_too_small", "The message");
	if (sent != UNSET)
		cause__append(cause, " of %" PRId64 " bytes", sent);
	cause__append(cause, " was longer than the");
	if (room != UNSET)
		cause__append(cause, " %" PRId64 "-byte", room);
	cause__append(cause, " receive buffer that %s had posted (wr_id %s)",
		      lifetime__describe(&incident->peer->lifetime), error->wr_id ?: "unknown");
	return cause__advise(cause, "post receives that hold the longest message");
}

static bool check_peer_receive(struct incident *incident)
{
	const struct notification *error = peer_error(incident);

	if (!error || !error->receive)
		return false;
	incident->consequence = true;
	return cause__set(incident->cause, "peer_failed",
			  "The peer, %s, could not use the receive buffer that it had posted: that "
			  "receive (wr_id %s) failed with %s",
			  lifetime__describe(&incident->peer->lifetime), error->wr_id ?: "unknown",
			  constant_set__name(&wc_statuses, error->status) ?: "an error");
}

static bool is_datagram(const struct incident *incident)
{
	return incident->qp && incident->qp->type == IBV_QPT_UD;
}

/* Says what the status means, and which evidence is missing. */
static void explain_unknown(struct incident *incident, const char *meaning)
{
	const struct notification *seen = event__notification(incident->event);
	bool lacks_peer = !incident->peer && !is_datagram(incident) &&
			  (incident->status >= IBV_WC_REM_INV_REQ_ERR || seen->receive);
	const char *lack = "the recordings show no fault in it";
	struct cause *cause = incident->cause;

	if (!incident->qp || !incident->qp->lifetime.seen_created)
		lack = "its QP's set-up was not recorded";
	else if (!incident->request->known)
		lack = seen->receive ? "the posted receive was not recorded" :
				       "the work request was not recorded";
	else if (lacks_peer)
		lack = "the other end is not in these recordings";
	cause->certainty = CERTAINTY_UNKNOWN;
	cause__set(cause, "unknown", "%s. The cause is unknown: %s", meaning, lack);
	if (!incident->request->known && seen->source != SEEN_IN_DRIVER)
		cause__advise(cause, "record again with --data-path, at both ends");
	else if (lacks_peer)
		cause__advise(cause, "record the other end too, and explain both files together");
}

/* A receive that failed because of what was sent is explained from the sender's side. */
static bool check_sender(struct incident *incident)
{
	const struct notification *error = peer_error(incident);
	struct incident sent = { .qp = incident->peer,
				 .peer = incident->qp,
				 .cause = incident->cause };

	if (!error || error->receive)
		return false;
	sent.request = &qp_end__failed_request(incident->peer)->request;
	incident->consequence = incident__check_message_mtu(&sent) || check_receive_size(&sent);
	return incident->consequence;
}

static void explain_receive(struct incident *incident)
{
	struct cause *cause = incident->cause;

	if (check_sender(incident))
		return;
	if (incident->status == IBV_WC_LOC_LEN_ERR) {
		cause__set(cause, "receive_too_small", "A message was longer than this receive's");
		if (incident->request->length != UNSET)
			cause__append(cause, " %" PRId64 "-byte", incident->request->length);
		cause__append(cause, " buffer");
		cause__advise(cause, "post receives that hold the longest message");
	} else if (incident->status == IBV_WC_REM_INV_REQ_ERR) {
		/* A driver may complete the receive with the status that the sender gets. */
		explain_unknown(incident, "The message was refused as invalid, as one that is too "
					  "long for the receive would be");
	} else if (incident__check_local_memory(incident)) {
		if (is_datagram(incident) && cause__is(cause, "out_of_bounds"))
			cause__append(cause,
				      ". On a UD QP, %d bytes of header go before each message",
				      GRH_BYTES);
		return;
	} else {
		explain_unknown(incident, "The device could not put a message into this receive");
	}
	if (is_datagram(incident))
		cause__advise(
			cause,
			"post receives that hold the longest message and, as this is a UD QP, "
			"%d bytes before it",
			GRH_BYTES);
}

/* A driver that finds no source GID for a packet fails the request at once. */
static bool check_own_path(struct incident *incident)
{
	return incident->qp && incident__check_outage(incident, incident->qp);
}

/* Without the peer's answer, any of its reasons for refusing may apply. */
static bool check_silent_refusal(struct incident *incident)
{
	if (!incident->qp || !incident->peer ||
	    !qp_end__refused_silently(incident->peer, incident->qp))
		return false;
	if (check_qp_rights(incident) || incident__check_remote_memory(incident) ||
	    check_alignment(incident))
		return cause__append(incident->cause,
				     ". The peer entered the error state, and sent no answer");
	return cause__set(incident->cause, "peer_failed",
			  "The peer, %s, entered the error state, and sent no answer",
			  lifetime__describe(&incident->peer->lifetime));
}

#define LOCAL_REFUSAL "The device refused the request or its buffers"

/* For the status of a send: what to try, in order, and what to say if nothing holds. */
static const struct {
	incident_check *checks[5];
	const char *meaning;
} by_status[] = {
	[IBV_WC_LOC_QP_OP_ERR] = { { check_opcode, incident__check_local_memory, check_own_path },
				   LOCAL_REFUSAL },
	[IBV_WC_LOC_PROT_ERR] = { { check_opcode, incident__check_local_memory }, LOCAL_REFUSAL },
	[IBV_WC_MW_BIND_ERR] = { { incident__check_bind },
				 "The device refused to bind the window" },
	[IBV_WC_LOC_ACCESS_ERR] = { { check_opcode, incident__check_local_memory }, LOCAL_REFUSAL },
	[IBV_WC_REM_INV_REQ_ERR] = { { check_qp_rights, check_alignment,
				       incident__check_message_mtu, check_receive_size },
				     "The peer refused the request as invalid" },
	[IBV_WC_REM_ACCESS_ERR] = { { incident__check_remote_memory, check_qp_rights },
				    "The peer refused the request's key, rights or bounds" },
	[IBV_WC_REM_OP_ERR] = { { check_receive_size, check_peer_receive },
				"The peer could not carry out the request" },
	[IBV_WC_RETRY_EXC_ERR] = { { check_silent_refusal, incident__explain_no_answer } },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { { explain_no_receive } },
};

void incident__explain_completion(struct incident *incident)
{
	size_t status = incident->status;

	if (event__notification(incident->event)->receive) {
		explain_receive(incident);
		return;
	}
	if (status >= G_N_ELEMENTS(by_status))
		return;
	for (incident_check *const *check = by_status[status].checks; *check; check++)
		if ((*check)(incident))
			return;
	if (by_status[status].meaning)
		explain_unknown(incident, by_status[status].meaning);
}
