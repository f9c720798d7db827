/* Ties an error completion to its cause, where the recordings hold the evidence. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "diagnosis/peers/peer_cause.h"
#include "model/network.h"
#include "util/json.h"
#include "util/text.h"

#define ATOMIC_BYTES 8
#define GRH_BYTES 40

int64_t incident__opcode(const struct incident *incident)
{
	const char *name = json__text(incident->request, "opcode", NULL);
	int64_t opcode;

	return name && !constant_set__parse(&wr_opcodes, name, &opcode) ? opcode : UNSET;
}

json_t *qp__failed_request(const struct qp_end *qp)
{
	json_t *request = qp->error ? json__at(qp->error->notes, "work_request") : NULL;

	return request || !qp->sign ? request : json__at(qp->sign->notes, "work_request");
}

static int64_t request_length(const struct incident *incident)
{
	return json__number(incident->request, "length", UNSET);
}

static char *describe_peer(const struct incident *incident)
{
	const struct qp_end *qp = incident->qp;

	if (incident->peer)
		return lifetime__describe(&incident->peer->lifetime);
	if (qp && qp->destination && qp->settings[QP_DEST] != UNSET)
		return g_strdup_printf("QP %d at %s", qp->settings[QP_DEST],
				       address__plain(qp->destination));
	return g_strdup("the receiving QP");
}

/* The status itself says this: a responder sends an RNR NAK for no other reason. */
static void explain_no_receive(const struct incident *incident, struct peer_cause *verdict)
{
	g_autofree char *peer = describe_peer(incident);
	int32_t retries = incident->qp ? incident->qp->settings[QP_RNR_RETRY] : UNSET;

	peer_cause__blame(verdict, "no_receive",
			  "The peer had posted no receive%s: %s answered \"receiver not ready\"",
			  incident->peer && incident->peer->has_srq ? " to its SRQ" : "", peer);
	if (retries != UNSET)
		peer_cause__add(verdict, " until the retries ran out (rnr_retry=%d)", retries);
	peer_cause__advise(verdict, "post receives at the peer before it is sent to, or set "
				    "rnr_retry=7 to wait for them without end");
}

/* Only the peer's last qp_access_flags are kept, and it may have set them after the failure. */
static bool knows_access(const struct incident *incident)
{
	const struct qp_end *peer = incident->peer;

	return peer->settings[QP_ACCESS] != UNSET &&
	       (!peer->access_ns || qp_end__order(incident->qp, incident->event->time_ns, peer,
						  peer->access_ns) == ORDER_BEFORE);
}

static bool check_qp_rights(const struct incident *incident, struct peer_cause *verdict)
{
	uint32_t right = incident__remote_right(incident);
	const char *name = constant_set__name(&access_flags, right);
	const struct qp_end *peer = incident->peer;
	g_autofree char *who = NULL;

	if (!peer || !right || peer->iwarp)
		return false;
	who = lifetime__describe(&peer->lifetime);
	if (knows_access(incident) && !(peer->settings[QP_ACCESS] & right)) {
		peer_cause__blame(verdict, "qp_rights",
				  "Missing rights: the peer, %s, has no %s in its qp_access_flags",
				  who, name);
		return peer_cause__advise(verdict, "add %s to the peer's qp_access_flags", name);
	}
	if (right == IBV_ACCESS_REMOTE_WRITE || peer->settings[QP_DEST_RD_ATOMIC])
		return false;
	peer_cause__blame(verdict, "no_responder_resources",
			  "The peer, %s, accepts no reads or atomics: its max_dest_rd_atomic is 0",
			  who);
	return peer_cause__advise(verdict, "set the peer's max_dest_rd_atomic to 1 or more");
}

static bool check_alignment(const struct incident *incident, struct peer_cause *verdict)
{
	uint64_t address;

	if (incident__remote_right(incident) != IBV_ACCESS_REMOTE_ATOMIC ||
	    !text__parse_number(json__text(incident->request, "remote_addr", ""), &address) ||
	    !(address % ATOMIC_BYTES))
		return false;
	peer_cause__blame(verdict, "misaligned_atomic",
			  "The atomic operation's address %#" PRIx64 " is not aligned to 8 bytes",
			  address);
	return peer_cause__advise(verdict, "use a remote_addr that is a multiple of 8");
}

static bool check_opcode(const struct incident *incident, struct peer_cause *verdict)
{
	uint32_t right = incident__remote_right(incident);
	uint32_t type = incident->qp ? incident->qp->type : 0;

	if (!right ||
	    !(type == IBV_QPT_UD || (type == IBV_QPT_UC && right != IBV_ACCESS_REMOTE_WRITE)))
		return false;
	peer_cause__blame(verdict, "wrong_opcode", "A %s QP cannot carry out %s",
			  type == IBV_QPT_UD ? "UD" : "UC",
			  json__text(incident->request, "opcode", ""));
	return peer_cause__advise(verdict, "use an RC QP for it");
}

/* A message that fits into one packet at both ends does not show the difference. */
bool completion__check_mtu(const struct incident *incident, struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	int64_t length = request_length(incident);

	if (!qp || !peer || (length != UNSET && length <= MIN(qp__mtu(qp), qp__mtu(peer))) ||
	    !qps__differ_in_mtu(qp, peer, verdict))
		return false;
	if (length != UNSET)
		peer_cause__add(verdict,
				". So they cut this message of %" PRId64
				" bytes into different packets",
				length);
	return true;
}

static bool is_receive(const struct event *event)
{
	return event && json__is_text(event->notes, "queue", "receive");
}

/* Drivers differ in the statuses that they give this, so the two lengths decide where known. */
static bool check_receive_size(const struct incident *incident, struct peer_cause *verdict)
{
	const struct event *error = incident->peer ? incident->peer->error : NULL;
	int64_t sent = request_length(incident), room;
	g_autofree char *peer = NULL;

	if (incident__remote_right(incident) || !error)
		return false;
	room = is_receive(error) ?
		       json__number(qp__failed_request(incident->peer), "length", UNSET) :
		       UNSET;
	if (sent != UNSET && room != UNSET ?
		    sent <= room :
		    !json__is_text(error->notes, "status", "IBV_WC_LOC_LEN_ERR") &&
			    !(is_receive(error) &&
			      json__is_text(error->notes, "status", "IBV_WC_REM_INV_REQ_ERR")))
		return false;
	peer = describe_peer(incident);
	peer_cause__blame(verdict, "receive_too_small", "The message");
	if (sent != UNSET)
		peer_cause__add(verdict, " of %" PRId64 " bytes", sent);
	peer_cause__add(verdict, " was longer than the");
	if (room != UNSET)
		peer_cause__add(verdict, " %" PRId64 "-byte", room);
	peer_cause__add(verdict, " receive buffer that %s had posted (wr_id %s)", peer,
			json__text(error->notes, "wr_id", "unknown"));
	return peer_cause__advise(verdict, "post receives that hold the longest message");
}

static bool check_peer_receive(const struct incident *incident, struct peer_cause *verdict)
{
	const struct event *error = incident->peer ? incident->peer->error : NULL;
	g_autofree char *peer = describe_peer(incident);

	if (!is_receive(error))
		return false;
	verdict->consequence = true;
	return peer_cause__blame(
		verdict, "peer_failed",
		"The peer, %s, could not use the receive buffer that it had posted: that "
		"receive (wr_id %s) failed with %s",
		peer, json__text(error->notes, "wr_id", "unknown"),
		json__text(error->notes, "status", ""));
}

static bool is_datagram(const struct incident *incident)
{
	return incident->qp && incident->qp->type == IBV_QPT_UD;
}

static void admit_ignorance(const struct incident *incident, const char *meaning,
			    struct peer_cause *verdict)
{
	bool lacks_peer =
		!incident->peer && !is_datagram(incident) &&
		(incident->status >= IBV_WC_REM_INV_REQ_ERR || is_receive(incident->event));
	const char *lack = "the recordings show no fault in it";

	if (!incident->qp || !incident->qp->lifetime.seen_created)
		lack = "its QP's set-up was not recorded";
	else if (!incident->request)
		lack = is_receive(incident->event) ? "the posted receive was not recorded" :
						     "the work request was not recorded";
	else if (lacks_peer)
		lack = "the other end is not in these recordings";
	peer_cause__blame(verdict, "unknown", "%s. The cause is unknown: %s", meaning, lack);
	if (!incident->request && !json__is_text(incident->event->notes, "source", "driver"))
		peer_cause__advise(verdict, "record again with --data-path, at both ends");
	else if (lacks_peer)
		peer_cause__advise(verdict,
				   "record the other end too, and explain both files together");
}

/* A receive that failed because of what was sent is explained from the sender's side. */
static bool check_sender(const struct incident *incident, struct peer_cause *verdict)
{
	const struct event *error = incident->peer ? incident->peer->error : NULL;
	struct incident sent = { .qp = incident->peer, .peer = incident->qp };

	if (!error || is_receive(error))
		return false;
	sent.request = qp__failed_request(incident->peer);
	verdict->consequence =
		completion__check_mtu(&sent, verdict) || check_receive_size(&sent, verdict);
	return verdict->consequence;
}

static void explain_receive(const struct incident *incident, struct peer_cause *verdict)
{
	if (check_sender(incident, verdict))
		return;
	if (incident->status == IBV_WC_LOC_LEN_ERR) {
		peer_cause__blame(verdict, "receive_too_small",
				  "A message was longer than this receive's");
		if (request_length(incident) != UNSET)
			peer_cause__add(verdict, " %" PRId64 "-byte", request_length(incident));
		peer_cause__add(verdict, " buffer");
		peer_cause__advise(verdict, "post receives that hold the longest message");
	} else if (incident->status == IBV_WC_REM_INV_REQ_ERR) {
		/* rxe completes the receive with the status that the sender gets. */
		admit_ignorance(
			incident,
			"The message was refused as invalid, as one that is too long for the receive would be",
			verdict);
	} else if (completion__check_local_memory(incident, verdict)) {
		return;
	} else {
		admit_ignorance(incident, "The device could not put a message into this receive",
				verdict);
	}
	if (is_datagram(incident))
		peer_cause__advise(
			verdict,
			"post receives that hold the longest message and, as this is a UD QP, %d bytes before it",
			GRH_BYTES);
}

static const struct event *falsified_end(const struct incident *incident)
{
	if (incident->qp && incident->qp->lifetime.falsified)
		return incident->qp->lifetime.falsified;
	return incident->peer ? incident->peer->lifetime.falsified : NULL;
}

void completion__explain(const struct incident *incident, struct peer_cause *verdict)
{
	if (is_receive(incident->event)) {
		explain_receive(incident, verdict);
		return;
	}
	switch (incident->status) {
	case IBV_WC_RETRY_EXC_ERR:
		if (!peer_cause__blame_fault(verdict, falsified_end(incident)))
			completion__explain_silence(incident, verdict);
		break;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		explain_no_receive(incident, verdict);
		break;
	case IBV_WC_REM_ACCESS_ERR:
		if (!completion__check_remote_memory(incident, verdict) &&
		    !check_qp_rights(incident, verdict))
			admit_ignorance(incident,
					"The peer refused the request's key, rights or bounds",
					verdict);
		break;
	case IBV_WC_REM_INV_REQ_ERR:
		if (!check_qp_rights(incident, verdict) && !check_alignment(incident, verdict) &&
		    !completion__check_mtu(incident, verdict) &&
		    !check_receive_size(incident, verdict))
			admit_ignorance(incident, "The peer refused the request as invalid",
					verdict);
		break;
	case IBV_WC_REM_OP_ERR:
		if (!check_receive_size(incident, verdict) &&
		    !check_peer_receive(incident, verdict))
			admit_ignorance(incident, "The peer could not carry out the request",
					verdict);
		break;

	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_LOC_QP_OP_ERR:
		if (!check_opcode(incident, verdict) &&
		    !completion__check_local_memory(incident, verdict))
			admit_ignorance(incident, "The device refused the request or its buffers",
					verdict);
		break;
	default:
		break;
	}
}
