// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Asks the injectors about an operation and carries out their answers. */
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>

#include "verbtrace.h"

#define CREATE_TRACE_POINTS
#include "ask.h"

/* How soon a delay notices that its injector or its device has gone. */
#define DELAY_SLICE_NS (50 * NSEC_PER_MSEC)
#define MAX_EFFECT_ROUNDS 64

static struct ib_qp *subject_qp(const struct wrapped_call *call)
{
	return inject_operation__subject(call->operation) == SUBJECT_QP ? call->subject : NULL;
}

/* The kernel skips a BPF program while a preempted task is inside it. */
void fault__ask(struct inject_question *question)
{
	preempt_disable();
	trace_verbtrace_ask(question);
	preempt_enable();
}

static struct inject_question ask(const struct wrapped_call *call, enum inject_stage stage)
{
	struct inject_question question = { .stage = stage, .operation = call->operation };

	fault__ask(&question);
	return question;
}

static bool device_is_leaving(const struct ib_device *device)
{
	bool leaving;

	rcu_read_lock();
	leaving = !device__originals(device);
	rcu_read_unlock();
	return leaving;
}

static void delay(const struct wrapped_call *call, u64 ns)
{
	ktime_t end = ktime_add_ns(ktime_get(), ns);

	do {
		ktime_t wake = min(end, ktime_add_ns(ktime_get(), DELAY_SLICE_NS));

		set_current_state(TASK_KILLABLE);
		schedule_hrtimeout(&wake, HRTIMER_MODE_ABS);
	} while (ktime_before(ktime_get(), end) && !fatal_signal_pending(current) &&
		 !device_is_leaving(call->device) && ask(call, STAGE_WAITING).claimed);
}

int fault__before(struct wrapped_call *call)
{
	struct inject_question answer;

	/* An interrupt runs a kernel user's work under the name of whichever task it hit. */
	if (!trace_verbtrace_ask_enabled() || !in_task())
		return 0;
	answer = ask(call, STAGE_BEFORE);
	if (!answer.claimed)
		return 0;
	call->claimed = true;
	if (answer.delay_ns)
		delay(call, answer.delay_ns);
	if (answer.err > MAX_ERRNO || inject_operation__subject(call->operation) == SUBJECT_DYING)
		return 0;
	return -(int)answer.err;
}

/* An XRC target may be shared with other processes. */
static bool is_private_user_qp(const struct ib_qp *qp)
{
	return qp && qp->uobject && qp->qp_type != IB_QPT_XRC_TGT;
}

/* A kernel verb passes no udata, which a driver that serves only user space, as efa, reads. */
static bool break_qp(struct ib_qp *qp)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	return is_private_user_qp(qp) && qp->device->kverbs_provider &&
	       !ib_modify_qp(qp, &attr, IB_QP_STATE);
}

static bool raise_object_event(const struct wrapped_call *call, enum ib_event_type type)
{
	struct ib_event event = { .device = call->device, .event = type };
	struct ib_srq *srq = call->subject;
	struct ib_qp *qp = call->subject;
	struct ib_cq *cq = call->subject;

	switch (inject_operation__subject(call->operation)) {
	case SUBJECT_QP:
		if (!is_private_user_qp(qp) || !qp->event_handler)
			return false;
		event.element.qp = qp;
		qp->event_handler(&event, qp->qp_context);
		return true;
	case SUBJECT_CQ:
		if (!cq->uobject || !cq->event_handler)
			return false;
		event.element.cq = cq;
		cq->event_handler(&event, cq->cq_context);
		return true;
	case SUBJECT_SRQ:
		if (!srq->uobject || !srq->event_handler)
			return false;
		event.element.srq = srq;
		srq->event_handler(&event, srq->srq_context);
		return true;
	default:
		return false;
	}
}

/* ib_dispatch_event() would tell every process and kernel user of the device. */
static bool raise_device_event(struct ib_device *device, const struct inject_question *answer)
{
	struct ib_event event = {
		.device = device,
		.event = answer->event,
		.element.port_num = answer->port,
	};
	struct ib_event_handler *handler;
	bool raised = false;

	if (!rdma_is_port_valid(device, answer->port))
		return false;
	down_read(&device->event_handler_rwsem);
	list_for_each_entry(handler, &device->event_handler_list, list) {
		if ((unsigned long)handler == answer->handler) {
			handler->handler(handler, &event);
			raised = true;
		}
	}
	up_read(&device->event_handler_rwsem);
	return raised;
}

static u32 cause_effects(const struct wrapped_call *call, const struct inject_question *answer)
{
	u32 done = 0;

	if ((answer->effects & EFFECT_BREAK_QP) && break_qp(subject_qp(call)))
		done |= EFFECT_BREAK_QP;
	if ((answer->effects & EFFECT_OBJECT_EVENT) && raise_object_event(call, answer->event))
		done |= EFFECT_OBJECT_EVENT;
	if ((answer->effects & EFFECT_DEVICE_EVENT) && raise_device_event(call->device, answer))
		done |= EFFECT_DEVICE_EVENT;
	return done;
}

/* The user objects of CQs and SRQs are private to ib_uverbs, and start with the public one. */
static u32 subject_handle(const struct wrapped_call *call)
{
	const struct ib_uobject *uobject = NULL;

	if (inject_operation__subject(call->operation) == SUBJECT_CQ)
		uobject = (void *)((struct ib_cq *)call->subject)->uobject;
	else if (inject_operation__subject(call->operation) == SUBJECT_SRQ)
		uobject = (void *)((struct ib_srq *)call->subject)->uobject;
	return uobject ? uobject->id : 0;
}

void fault__after(struct wrapped_call *call)
{
	struct ib_qp *qp = subject_qp(call);
	unsigned int round;

	if (!call->claimed || inject_operation__subject(call->operation) == SUBJECT_DYING)
		return;
	for (round = 0; round < MAX_EFFECT_ROUNDS; round++) {
		struct inject_question answer = ask(call, STAGE_AFTER);

		if (!answer.claimed)
			return;
		answer.effects = cause_effects(call, &answer);
		answer.stage = STAGE_DONE;
		answer.qp_num = qp ? qp->qp_num : 0;
		answer.handle = subject_handle(call);
		fault__ask(&answer);
	}
}
