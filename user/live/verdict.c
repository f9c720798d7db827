/* Tells which of the recorder's observations are trouble, without what comes after them. */
#include "live/verdict.h"

#include "model/ending.h"
#include "model/obstacle.h"
#include "model/wait.h"
#include "util/clock.h"
#include "util/json.h"

/* A QP that is merely found in the error state may have been put there by a call not seen. */
static bool stopped_unasked(const struct verdicts *verdicts, const struct event *event)
{
	return event__notification(event)->source != SEEN_IN_QP_STATE ||
	       (!verdicts->has_gaps && event->object && event->object->created_seq &&
		!host__is_iwarp(event->host, event->device));
}

/* Whether @other is an error completion of the QP that @stop is about, or of its peer. */
static bool tells_of(const struct event *other, const struct event *stop)
{
	int64_t qp_num = json__number(stop->notes, "qp_num", 0);

	return other->kind == EVENT_COMPLETION && other->failed &&
	       (json__number(other->notes, "peer.qp_num", -1) == qp_num ||
		(json__number(other->notes, "qp_num", -1) == qp_num &&
		 other->device == stop->device));
}

/* One error stops the QPs at both ends, and is shown once if a completion tells of it. */
static bool has_completion(const struct verdicts *verdicts, const struct event *stop)
{
	const struct event *other = verdicts->last_error;
	size_t place = 0;

	if (stop->object && stop->object->failed_request)
		return true;
	if (other && other->time_ns + NS_PER_S > stop->time_ns && tells_of(other, stop))
		return true;
	while ((other = decoder__next_ahead(verdicts->decoder, &place)))
		if (tells_of(other, stop))
			return true;
	return false;
}

/* A healthy server may keep the QP of a client that has left, so that alone proves nothing. */
static bool is_stuck(const struct wait *wait)
{
	return wait->moment == WAIT_STALLED &&
	       (wait->is_qp ? wait->qp.outstanding > 0 : wait->thread.state == THREAD_IN_VERB);
}

static bool shows_trouble(const struct verdicts *verdicts, const struct event *event)
{
	const struct notification *seen = event__notification(event);
	struct obstacle obstacle;
	struct ending ending;
	struct wait wait;

	if (seen && seen->kind == NOTIFICATION_QP_ERROR)
		return stopped_unasked(verdicts, event) && !has_completion(verdicts, event);
	if (wait__read(&wait, event->notes))
		return is_stuck(&wait);
	if (obstacle__read(&obstacle, event->notes))
		return !obstacle.usable;
	if (ending__read(&ending, event->notes))
		return signal__is_crash(ending.signal);
	return json__is_text(event->notes, "kind", "kernel_log") &&
	       json__flag(event->notes, "warning");
}

void verdicts__judge(struct verdicts *verdicts, struct event *event)
{
	verdicts->has_gaps |= event->kind == EVENT_LOST;
	if (event->kind == EVENT_OTHER)
		event->failed |= shows_trouble(verdicts, event);
	if (event->kind != EVENT_COMPLETION || !event->failed)
		return;
	event__unref(verdicts->last_error);
	verdicts->last_error = event__ref(event);
}
