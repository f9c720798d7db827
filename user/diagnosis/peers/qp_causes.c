/* Puts the events of a QP under the one that leads, and says why the QP entered the error state. */
#include <infiniband/verbs.h>

#include "diagnosis/peers/incident.h"
#include "drivers/driver.h"
#include "util/json.h"

/* Counters are read every 10 s. */
#define COUNTERS_AFTER_NS (12 * NS_PER_S)

/* The one event under which all that went wrong on @qp is reported, or NULL. */
static const struct event *lead_event(const struct qp_end *qp)
{
	if (qp->error)
		return qp->error;
	if (qp->stop && qp->stop->kind == EVENT_ASYNC)
		return qp->stop;
	/* An iWARP QP is flushed when its peer disconnects, which is how a connection ends. */
	if (qp->iwarp || !qp->lifetime.seen_created || qp->lifetime.recording->has_gaps)
		return qp->stop && event__notification(qp->stop)->source == SEEN_IN_QP_STATE ?
			       NULL :
			       qp->stop;
	return qp->flush ?: qp->stop;
}

const struct notification *qp_end__failed_request(const struct qp_end *qp)
{
	const struct notification *error = event__notification(qp->error);

	return (error && error->request.known) || !qp->stop ? error : event__notification(qp->stop);
}

bool qp_end__refused_silently(const struct qp_end *qp, const struct qp_end *peer)
{
	const struct notification *stop = event__notification(qp->stop);

	return stop && stop->kind == NOTIFICATION_QP_ERROR && stop->source != SEEN_IN_QP_STATE &&
	       !event__is_injected(qp->stop) && !qp->error && peer->error &&
	       event__notification(peer->error)->status == IBV_WC_RETRY_EXC_ERR &&
	       stop->status == UNSET &&
	       qp_end__order(peer, peer->error->time_ns, qp, qp->stop->time_ns) == ORDER_BEFORE;
}

/* Whether @peer's first error is the other side of a request that this end refused. */
static bool was_refused(const struct qp_end *qp, const struct qp_end *peer)
{
	const struct notification *error = peer ? event__notification(peer->error) : NULL;

	return error && !error->receive &&
	       (error->status == IBV_WC_REM_INV_REQ_ERR || error->status == IBV_WC_REM_ACCESS_ERR ||
		error->status == IBV_WC_REM_OP_ERR || qp_end__refused_silently(qp, peer));
}

static const char *status_name(int status)
{
	return constant_set__name(&wc_statuses, status) ?: "an error";
}

/* Says what the peer had asked of this QP, from the responder's own view. */
static void explain_refusal(struct incident *incident, const struct notification *stop)
{
	struct cause *cause = incident->cause;
	struct incident sent = { incident->qp->stop, stop->status, &stop->refused, NULL,
				 incident->qp,	     cause };
	bool known = incident__check_remote_memory(&sent);

	incident->fault = sent.fault;
	cause__set(cause, known ? cause->id : "refused_request",
		   "This QP entered the error state by refusing a request of its peer with %s%s%s",
		   status_name(stop->status), known ? ". As its sender would see it: " : "",
		   known ? cause->text : "");
}

/* On hardware no completion is seen, but the driver may count those of some statuses. */
static bool check_counters(struct incident *incident)
{
	const struct recording *recording = incident->qp->lifetime.recording;
	const char *device = incident->qp->lifetime.device, *counter = NULL;
	const GPtrArray *events =
		ends__all(recording->ends, COUNTER_EVENTS, recording, (uintptr_t)device);
	const struct driver *driver = driver__of(host__device(recording->host, device));
	uint64_t found = incident->qp->stop->time_ns;

	for_each_pointer(const struct event, event, events) {
		if (event->time_ns + POLL_LAG_NS < found ||
		    event->time_ns > found + COUNTERS_AFTER_NS)
			continue;
		for_each_item(rise, event__notification(event)->rises) {
			int status = driver__counted_status(driver, rise->name);

			if (status && counter && status != incident->status)
				return false;
			incident->status = status ?: incident->status;
			counter = status ? rise->name : counter;
		}
	}
	if (!counter)
		return false;
	incident->event = incident->qp->stop;
	incident__explain_completion(incident);
	if (incident->cause->certainty != CERTAINTY_UNKNOWN)
		incident->cause->certainty = CERTAINTY_INFERRED;
	return cause__set(incident->cause, incident->cause->id,
			  "A request probably failed with %s: the counter %s of %s, which all its "
			  "users share, rose at about that time. %s",
			  status_name(incident->status), counter, device, incident->cause->text);
}

/* Why a QP with no error completion of its own entered the error state. */
static void explain_state(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	const struct notification *stop = event__notification(qp->stop);
	struct cause *cause = incident->cause;

	if (was_refused(qp, peer)) {
		incident->consequence = cause__set(
			cause, "refused_request",
			"This QP entered the error state by refusing a request of %s: %s",
			lifetime__describe(&peer->lifetime),
			event__notification(peer->error)->text ?: "");
	} else if (stop && stop->refused.known) {
		explain_refusal(incident, stop);
	} else if (stop && stop->status != UNSET) {
		incident->event = qp->stop;
		incident->status = stop->status;
		incident__explain_completion(incident);
		cause__set(cause, cause->id ?: "local_error",
			   "%s%sThe driver failed the request with %s, then flushed it",
			   cause->text ?: "", cause->text ? ". " : "", status_name(stop->status));
	} else if (stop && stop->source == SEEN_IN_QP_STATE && check_counters(incident)) {
		return;
	} else if (qp->overflow && qp->overflow->time_ns <= incident->event->time_ns) {
		incident->consequence =
			cause__set(cause, "cq_overflow",
				   "The QP entered the error state after its CQ %s had overflowed",
				   qp->overflow->object->name);
	} else if (incident->event->kind != EVENT_ASYNC) {
		cause->certainty = CERTAINTY_UNKNOWN;
		cause__set(
			cause, "unknown",
			"The QP entered the error state, and the program had not asked for that. "
			"The cause is unknown: no error completion of it was recorded");
	}
}

/* An iWARP responder refuses a request by ending the connection: its sender sees only a flush. */
static bool check_termination(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;

	return qp && qp->iwarp && qp->flush == incident->event && !lead_event(qp) && peer &&
	       peer->stop && peer->stop->kind == EVENT_ASYNC &&
	       cause__set(incident->cause, "peer_failed",
			  "The peer ended the connection after an error of its own, such as a "
			  "request whose key, rights or bounds it refused: %s",
			  event__notification(peer->stop)->text ?: "an async event");
}

bool incident__explain_qp_event(struct incident *incident, json_t *notes)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	const struct event *event = incident->event, *lead = qp ? lead_event(qp) : NULL;
	const struct notification *holder = lead == event ? qp_end__failed_request(qp) : NULL;
	bool is_flush = notification__completes(event__notification(event), IBV_WC_WR_FLUSH_ERR);
	bool failed = check_termination(incident) || event->failed;

	if (qp && (lead == event || failed))
		qp_end__write(qp, notes);
	if (holder) {
		incident->request = &holder->request;
		json__put(notes, "work_request",
			  json_incref(json__at(holder->json, "work_request")));
	}
	if (lead == event) {
		/* In one recording, a responder's side of an error folds under the requester's. */
		failed = event->failed || !was_refused(qp, peer) ||
			 (is_flush && peer->lifetime.recording != qp->lifetime.recording);
		if (qp->flushed && !is_flush)
			json__put(notes, "flushed", json_integer(qp->flushed));
	} else if (lead) {
		json__put(notes, "follows", json_integer(lead->seq));
		incident->consequence = event->failed && event->kind != EVENT_COMPLETION;
	}
	if (qp && qp->stop && event__is_injected(qp->stop) && !qp->error)
		incident__blame_fault(incident, qp->stop);
	else if (event__is_injected(event))
		incident__blame_fault(incident, event);
	else if (event->kind == EVENT_COMPLETION && !is_flush)
		incident__explain_completion(incident);
	else if (lead == event)
		explain_state(incident);
	return failed;
}
