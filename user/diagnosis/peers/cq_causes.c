/* Explains IBV_EVENT_CQ_ERR from the size of the CQ and of the queues that feed it. */
#include <inttypes.h>

#include "diagnosis/peers/ends_private.h"
#include "diagnosis/peers/incident.h"

/* What the kernel granted, or what was asked where only the provider knows that. */
static uint64_t depth(const struct event *creation, const char *field)
{
	return event__reply_number(creation, field, 0) ?: event__arg_number(creation, field, 0);
}

void ends__explain_overflow(struct ends *ends, const struct event *event, struct cause *cause)
{
	const struct object *cq = event->object;
	const GQueue *live = quick_table__get(&ends->files, cq->file);
	uint64_t entries = 0, outstanding = 0;
	unsigned qps = 0;

	for_each_pointer(const struct event, call, cq->history)
		entries = event__reply_number(call, "cqe", entries);
	for (const GList *item = live ? live->head : NULL; item; item = item->next) {
		struct qp_end *qp = item->data;
		const struct object *object = ((struct lifetime *)item->data)->object;
		const struct event *made = object->history->len ? object->history->pdata[0] : NULL;
		bool sends, receives;

		if (object->kind != OBJECT_QP || !made)
			continue;
		sends = event__arg_object(made, "send_cq") == cq;
		receives = event__arg_object(made, "recv_cq") == cq;
		if (!sends && !receives)
			continue;
		qps++;
		outstanding += sends ? depth(made, "cap.max_send_wr") : 0;
		outstanding += receives && !qp->has_srq ? depth(made, "cap.max_recv_wr") : 0;
		qp->overflow = qp->overflow ?: event;
	}
	cause__set(cause, "cq_overflow", "The CQ %s", cq->name);
	if (entries)
		cause__append(cause, " of %" PRIu64 " %s", entries,
			      entries == 1 ? "entry" : "entries");
	cause__append(
		cause,
		" overflowed, and completions were lost: more arrived than the program had polled");
	cause__advise(cause, "poll the CQ before posting more, or make it larger");
	if (!entries || outstanding <= entries)
		return;
	cause__append(cause, ". Its %u %s can have %" PRIu64 " requests outstanding", qps,
		      qps == 1 ? "QP" : "QPs", outstanding);
	cause__advise(cause, "create it with cqe=%" PRIu64 " or more, or poll it before it fills",
		      outstanding);
}
