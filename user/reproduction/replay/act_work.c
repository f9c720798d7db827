/* Posts work requests, and waits for completions and asynchronous events. */
#include <setjmp.h>
#include <signal.h>

#include "reproduction/replay/action.h"
#include "reproduction/replay/call.h"
#include "reproduction/replay/memory.h"

#define MAX_SGES 1024
#define POLL_INTERVAL_US 200

/* Fills @list with num_sge copies of the step's one entry. Returns their number. */
static int fill_sg_list(struct call *call, struct ibv_sge list[MAX_SGES])
{
	uint64_t count = step__sge_count(call->step);

	if (count > MAX_SGES)
		return fail(-E2BIG, "num_sge is past the limit of %d", MAX_SGES);
	for (size_t i = 0; i < count; i++)
		list[i] = (struct ibv_sge){ .addr = call__number(call, "sg_list.addr"),
					    .length = call__number(call, "sg_list.length"),
					    .lkey = call__number(call, "sg_list.lkey") };
	return count;
}

/* The members of a work request share unions, so a number must not be taken for a pointer. */
static int check_pointers(struct call *call, const struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	if (wr->opcode == IBV_WR_TSO || wr->opcode == IBV_WR_DRIVER1)
		return fail(-EPERM, "a scenario may not post this opcode");
	if (wr->opcode == IBV_WR_BIND_MW && (!wr->bind_mw.mw || !wr->bind_mw.bind_info.mr))
		return fail(-EINVAL, "BIND_MW needs bind_mw.mw and bind_mw.bind_info.mr");
	if (qp->qp_type == IBV_QPT_UD) {
		wr->wr.ud.ah = call__object(call, "wr.ud.ah");
		if (!wr->wr.ud.ah)
			return fail(-EINVAL, "a send on a UD QP needs wr.ud.ah");
	}
	/* The library itself copies inline data, with no key to bound it. */
	if ((wr->send_flags & IBV_SEND_INLINE) && wr->num_sge && wr->sg_list->length &&
	    !memory__holds(call->runner->regions, wr->sg_list->addr, wr->sg_list->length, true))
		return fail(-EPERM, "inline data must lie in readable memory of the scenario");
	return 0;
}

static int check_destination(struct call *call, struct binding *binding)
{
	const struct ibv_qp *qp = binding->object;

	if (qp->qp_type == IBV_QPT_RAW_PACKET && !call->runner->options.allow_remote)
		return call__refuse_remote("send a raw packet to");
	binding->has_sent = true;
	return call__check_paths(call, qp->qp_type == IBV_QPT_UD ? call__binding(call, "wr.ud.ah") :
								   binding);
}

static sigjmp_buf before_post;

static void leave_post(int signal G_GNUC_UNUSED)
{
	siglongjmp(before_post, 1);
}

/*
 * Posts to a queue that the QP does not have. Most providers return an errno, which is an outcome
 * like any other, but some use the queue without a check, as siw's does.
 */
static int post_to_missing_queue(struct call *call, int (*post)(struct call *call), const char *why)
{
	sighandler_t on_fault = signal(SIGSEGV, leave_post),
		     on_division = signal(SIGFPE, leave_post);
	int err;

	if (sigsetjmp(before_post, 1))
		err = fail(-EINVAL, "the library of %s crashes on a %s to a QP that %s",
			   call->context->device->name, call->step->verb->name, why);
	else
		err = post(call);
	signal(SIGSEGV, on_fault);
	signal(SIGFPE, on_division);
	return err;
}

/* Providers take this request only through ibv_qp_ex. */
static int write_atomically(struct ibv_qp *qp, const struct ibv_send_wr *wr, uint64_t value)
{
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);

	if (!extended || !extended->wr_atomic_write || qp->qp_type != IBV_QPT_RC)
		return fail(-EINVAL, "atomic_wr needs an RC QP with send_ops_flags=ATOMIC_WRITE");
	ibv_wr_start(extended);
	extended->wr_id = wr->wr_id;
	extended->wr_flags = wr->send_flags;
	ibv_wr_atomic_write(extended, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, &value);
	return call__status(ibv_wr_complete(extended));
}

static int send_work(struct call *call)
{
	struct binding *qp = call__binding(call, "qp");
	struct binding *window = call__binding(call, "bind_mw.mw");
	struct ibv_send_wr *wr = call__attr(call), *bad;
	struct ibv_sge list[MAX_SGES];
	int err;

	wr->sg_list = list;
	wr->num_sge = fill_sg_list(call, list);
	if (wr->num_sge < 0)
		return wr->num_sge;
	err = check_pointers(call, qp->object, wr) ?: check_destination(call, qp);
	if (!err && step__arg(call->step, "atomic_wr"))
		return write_atomically(qp->object, wr, call__number(call, "atomic_wr"));
	if (!err)
		err = call__status(ibv_post_send(qp->object, wr, &bad));
	if (!err && window && wr->opcode == IBV_WR_BIND_MW)
		window->properties[PROPERTY_RKEY] = wr->bind_mw.rkey;
	return err;
}

static int post_send(struct call *call)
{
	const struct ibv_qp *qp = call__object(call, "qp");

	if (qp->qp_type == IBV_QPT_XRC_RECV)
		return post_to_missing_queue(call, send_work, "is an XRC target, with no queues");
	return send_work(call);
}

/* It also serves post_recv, which names a QP instead. */
static int post_srq_recv(struct call *call)
{
	struct ibv_qp *qp = call__object(call, "qp");
	struct ibv_recv_wr *wr = call__attr(call), *bad;
	struct ibv_sge list[MAX_SGES];

	wr->sg_list = list;
	wr->num_sge = fill_sg_list(call, list);
	if (wr->num_sge < 0)
		return wr->num_sge;
	return call__status(qp ? ibv_post_recv(qp, wr, &bad) :
				 ibv_post_srq_recv(call__object(call, "srq"), wr, &bad));
}

static int post_recv(struct call *call)
{
	const struct ibv_qp *qp = call__object(call, "qp");

	if (qp->srq || qp->qp_type == IBV_QPT_XRC_SEND || qp->qp_type == IBV_QPT_XRC_RECV)
		return post_to_missing_queue(call, post_srq_recv,
					     "has no receive queue of its own (use post_srq_recv)");
	return post_srq_recv(call);
}

static int bind_mw(struct call *call)
{
	struct binding *window = call__binding(call, "mw");
	struct ibv_mw_bind *attr = call__attr(call);
	struct ibv_mw *mw;
	int err;

	if (!window || !attr->bind_info.mr)
		return fail(-EINVAL, "bind_mw needs mw and bind_info.mr");
	mw = window->object;
	err = call__status(ibv_bind_mw(call__object(call, "qp"), mw, attr));
	window->properties[PROPERTY_RKEY] = mw->rkey;
	return err;
}

/* Takes the oldest completion of @cq that is held, from @qp if that is given. */
static bool take_completion(GArray *held, const struct ibv_cq *cq, const struct ibv_qp *qp,
			    struct ibv_wc *wc)
{
	for (unsigned i = 0; i < held->len; i++) {
		const struct held_completion *entry =
			&g_array_index(held, struct held_completion, i);

		if (entry->cq == cq && (!qp || entry->wc.qp_num == qp->qp_num)) {
			*wc = entry->wc;
			g_array_remove_index(held, i);
			return true;
		}
	}
	return false;
}

static int poll_cq(struct call *call)
{
	struct held_completion polled = { .cq = call__object(call, "cq") };
	GArray *held = call->runner->completions;
	int64_t deadline = call__deadline(call);

	while (!take_completion(held, polled.cq, call__object(call, "qp"), call__attr(call))) {
		int count = ibv_poll_cq(polled.cq, 1, &polled.wc);

		if (count < 0)
			return EIO;
		if (count)
			g_array_append_val(held, polled);
		else if (g_get_monotonic_time() > deadline)
			return ETIME;
		else
			g_usleep(POLL_INTERVAL_US);
	}
	return 0;
}

static int get_async_event(struct call *call)
{
	if (!fd__wait(call->context->async_fd, call__deadline(call)))
		return ETIME;
	if (ibv_get_async_event(call->context, call__attr(call)))
		return call__status(-1);
	ibv_ack_async_event(call__attr(call));
	return 0;
}

const struct action work_actions[] = {
	{ ACTION(post_send), .c = "ibv_post_send($qp, &$attr, &(struct ibv_send_wr *){ NULL })",
	  .variant = { "atomic_wr", "write_atomically($qp, &$attr, $atomic_wr)" } },
	{ ACTION(post_recv), .c = "ibv_post_recv($qp, &$attr, &(struct ibv_recv_wr *){ NULL })" },
	{ ACTION(post_srq_recv),
	  .c = "ibv_post_srq_recv($srq, &$attr, &(struct ibv_recv_wr *){ NULL })" },
	{ ACTION(bind_mw), .c = "ibv_bind_mw($qp, $mw, &$attr)" },
	{ ACTION(poll_cq), .c = "next_completion($cq, $qp, &$attr)" },
	{ ACTION(get_async_event), .c = "next_async_event($ctx, &$attr)" },
	{ 0 },
};
