/* Decides which threads and QPs were stuck, and not just idle or slow, and says why. */
#include <inttypes.h>

#include "diagnosis/findings/run.h"
#include "diagnosis/peers/incident.h"
#include "drivers/driver.h"
#include "recording/decode/finding.h"
#include "util/json.h"

/* How long a wait must last to be a hang: if its cause is known not to pass, and otherwise. */
#define SHORT_WAIT NS_PER_S
#define LONG_WAIT (3 * NS_PER_S)
#define ENDLESS_RETRIES 7
#define MOST_NAMESAKES 64

static double seconds(uint64_t ns)
{
	return (double)ns / 1e9;
}

static struct event *add_hang(struct run *run, const struct seen_wait *seen, struct cause *cause)
{
	static const char *const kept[] = { "still_ns",	   "call_site", "stack",
					    "outstanding", "retries",	"work_request" };
	const struct seen_process *process = run__process(run, seen->event->pid);
	const struct seen_ending *end = process->interrupt ?: process->exit;
	g_autofree char *ending = end ? ending__describe(&end->ending) : NULL;
	struct event *finding = run__add_finding(run, seen->event, "hang", "%s%s%s", ending ?: "",
						 end ? ": " : "", event__text(seen->event) ?: "");

	for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
		json__put(finding->notes, kept[i],
			  json_incref(json__at(seen->event->notes, kept[i])));
	cause__copy(&event__diagnosis(finding)->cause, cause);
	return finding;
}

/* The functions that wait, after the kernel has answered, until the program has acknowledged. */
static const struct acknowledger {
	const char *function, *events, *getter, *acknowledge;
} acknowledgers[] = {
#define ASYNC_EVENTS "an async event", "ibv_get_async_event", "ibv_ack_async_event"
#define CM_EVENTS "a CM event", "rdma_get_cm_event", "rdma_ack_cm_event"
	{ "ibv_destroy_cq", "a completion event", "ibv_get_cq_event", "ibv_ack_cq_events" },
	{ "ibv_destroy_qp", ASYNC_EVENTS },
	{ "ibv_destroy_srq", ASYNC_EVENTS },
	{ "ibv_destroy_wq", ASYNC_EVENTS },
	{ "rdma_destroy_id", CM_EVENTS },
	{ "rdma_migrate_id", CM_EVENTS },
	{ "rdma_leave_multicast", CM_EVENTS },
};

/* @call, which may be NULL, is the one in which the kernel said how many events it had given. */
static void blame_acknowledgement(struct cause *cause, const struct acknowledger *kind,
				  const struct event *call)
{
	uint64_t async = call ? event__reply_number(call, "async_events_reported", 0) : 0;
	uint64_t count = call ? event__reply_number(call, "comp_events_reported", 0) +
					 event__reply_number(call, "events_reported", 0) :
				0;
	const char *function = kind->function;
	bool either = kind == acknowledgers && (!call || (async && count));

	kind += async && !count;
	cause__set(cause, "unacknowledged_event", "%s waits for %s%s that was never acknowledged",
		   function, kind->events, either ? ", or an async event," : "");
	if (call && call->object)
		cause__append(cause, ": the program took %" PRIu64 " for %s with %s%s",
			      count + async, call->object->name, kind->getter,
			      either ? " and the like" : "");
	cause__advise(cause, "call %s exactly once for each event from %s%s, before %s",
		      kind->acknowledge, kind->getter,
		      either ? ", and ibv_ack_async_event for each async event" : "", function);
}

static const struct acknowledger *find_acknowledger(const struct thread_wait *thread)
{
	for (size_t i = 0; thread->state == THREAD_ON_CONDITION && i < G_N_ELEMENTS(acknowledgers);
	     i++)
		if (!g_strcmp0(acknowledgers[i].function, thread->function))
			return &acknowledgers[i];
	return NULL;
}

static const char *verb_of(const char *function)
{
	return function && g_str_has_prefix(function, "ibv_") ? function + strlen("ibv_") :
								function;
}

static void judge_thread(struct run *run, const struct seen_wait *seen)
{
	const struct thread_wait *thread = &seen->wait.thread;
	const struct acknowledger *kind = find_acknowledger(thread);
	const struct event *call = seen->call;
	cause_auto cause = { .certainty = CERTAINTY_OBSERVED };
	struct event *finding;

	if (!thread_wait__is_suspect(thread) ||
	    seen->wait.still_ns < (kind ? SHORT_WAIT : LONG_WAIT))
		return;
	if (call && (kind ? !event__is(call, verb_of(kind->function)) :
			    call->time_ns + call->call.duration_ns < seen->event->time_ns))
		call = NULL;
	if (kind) {
		blame_acknowledgement(&cause, kind, call);
	} else if (call && event__is_injected(call)) {
		incident__blame_fault(&(struct incident){ .cause = &cause }, call);
	} else if (thread->state == THREAD_IN_VERB) {
		cause__set(&cause, "stuck_in_kernel",
			   "The kernel had not returned from %s after %.1f s%s%s",
			   thread->called ?: "a verb", seconds(seen->wait.still_ns),
			   thread->kernel_function ? ": the thread waits in " : "",
			   thread->kernel_function ?: "");
		cause__advise(&cause,
			      "see whether the driver or the firmware has complained in 'dmesg'; "
			      "'echo w >/proc/sysrq-trigger' logs what else is blocked");
	} else {
		cause.certainty = CERTAINTY_UNKNOWN;
		cause__set(
			&cause, "stuck_in_library",
			"The thread sleeps inside the library's %s, and not in the kernel's part "
			"of it. What it waits for is unknown: it may be another thread's lock",
			thread->function);
		cause__advise(&cause,
			      "see what the other threads hold, with 'thread apply all bt' in gdb");
	}
	finding = add_hang(run, seen, &cause);
	json__put(finding->notes, "verb", json__string(verb_of(thread->called)));
	if (call)
		finding__tie(finding, call);
	if (cause__is(&cause, "injected"))
		event__copy_labels(finding, call);
}

/* One QP, and what is known of the other end. */
struct stall {
	struct run *run;
	const struct seen_wait *seen;
	const struct qp_wait *wait;
	const struct qp_end *qp, *peer; /* either may be NULL */
	const struct seen_ending *peer_exit; /* if its process ended badly */
	bool peer_gone;
	uint64_t gone_ns;
	struct cause *cause;
};

/* A QP that was destroyed before its state was stored is no longer the event's object. */
static const struct qp_end *find_qp(const struct run *run, const struct seen_wait *seen)
{
	const struct ends *ends = run->recording->ends;
	const void *adapter = ends__only(ends, ADAPTERS_BY_DEVICE, run->recording,
					 (uintptr_t)seen->event->device);
	const GPtrArray *qps = ends__all(ends, QPS_BY_NUMBER, adapter, seen->wait.qp.qp_num);

	for (guint i = qps->len; !seen->qp && i-- && qps->len - i <= MOST_NAMESAKES;) {
		const struct lifetime *qp = qps->pdata[i];

		if (qp->recording == run->recording && qp->pid == seen->event->pid &&
		    qp->created_ns <= seen->event->time_ns)
			return qps->pdata[i];
	}
	return seen->qp;
}

static struct stall stall_of(struct run *run, const struct seen_wait *seen, struct cause *cause)
{
	const struct qp_wait *wait = &seen->wait.qp;
	const struct qp_end *qp = find_qp(run, seen), *peer = qp_end__peer(qp);
	struct stall stall = { run,
			       seen,
			       wait,
			       qp,
			       peer,
			       NULL,
			       wait->peer.presence == PEER_GONE,
			       wait->peer.gone_ns,
			       cause };
	const struct run *theirs;

	if (!peer || peer->lifetime.ended_ns == NEVER)
		return stall;
	stall.gone_ns = MAX(stall.gone_ns, qp_end__time_since(qp, seen->event->time_ns, peer,
							      peer->lifetime.ended_ns));
	stall.peer_gone |= stall.gone_ns > 0;
	theirs = g_hash_table_lookup(run->runs, peer->lifetime.recording);
	stall.peer_exit = run__process(theirs, peer->lifetime.pid)->exit;
	/* It may have given up the QP long before it ended. */
	if (stall.peer_exit &&
	    stall.peer_exit->event->time_ns > peer->lifetime.ended_ns + SHORT_WAIT)
		stall.peer_exit = NULL;
	return stall;
}

static void name_peer(const struct stall *stall)
{
	const struct qp_wait *wait = stall->wait;

	if (!wait) {
		cause__append(stall->cause, "the other end of one of its QPs");
		return;
	}
	if (stall->peer) {
		cause__append(stall->cause, "%s", lifetime__describe(&stall->peer->lifetime));
		return;
	}
	cause__append(stall->cause, "QP %d", wait->dest_qp_num);
	if (wait->peer.pid > 0)
		cause__append(stall->cause, " of %s (pid %d)", wait->peer.comm ?: "?",
			      wait->peer.pid);
	if (wait->dgid)
		cause__append(stall->cause, " at %s", address__plain(wait->dgid));
}

static bool blame_departure(const struct stall *stall)
{
	const struct qp_end *peer = stall->peer;
	g_autofree char *exit =
		stall->peer_exit ? ending__describe(&stall->peer_exit->ending) : NULL;
	struct cause *cause = stall->cause;

	cause__set(cause, "peer_gone", "The peer is gone: ");
	name_peer(stall);
	if (peer && peer->lifetime.ending)
		cause__append(cause, " %s about %.1f s earlier", peer->lifetime.ending,
			      seconds(stall->gone_ns));
	else if (stall->wait->peer.pid > 0)
		cause__append(cause, " was destroyed about %.1f s earlier",
			      seconds(stall->gone_ns));
	else
		cause__append(cause, " would be on this host, and the kernel lists no such QP. It "
				     "was destroyed, or never existed");
	if (exit)
		cause__append(cause, "; %s", exit);
	if (stall->wait->outstanding <= 0)
		cause__append(cause, ". A QP that only waits to receive is never told of that");
	return cause__advise(cause,
			     "find out why the peer ended; to notice it, watch the socket or "
			     "the CM's events, or limit the time of the wait");
}

static bool blame_receiver(const struct stall *stall)
{
	cause__set(stall->cause, "no_receive", "The peer has posted no receive%s: ",
		   stall->peer && stall->peer->has_srq ? " to its SRQ" : "");
	name_peer(stall);
	cause__append(stall->cause, " keeps answering \"receiver not ready\" (RNR)");
	return cause__advise(stall->cause, "post receives at the peer before it is sent to; with "
					   "rnr_retry below 7 the send fails instead of waiting");
}

static bool blame_unsent(const struct stall *stall)
{
	const struct work_request *request = &event__notification(stall->seen->event)->request;
	uint32_t right = work_request__remote_right(request);

	if (stall->wait->max_rd_atomic || !right || right == IBV_ACCESS_REMOTE_WRITE) {
		stall->cause->certainty = CERTAINTY_UNKNOWN;
		return cause__set(
			stall->cause, "unsent_request",
			"The driver has not sent the oldest request. The cause is unknown");
	}
	cause__set(stall->cause, "no_initiator_resources",
		   "The driver never sends this read or atomic, because the QP may have none "
		   "outstanding: its max_rd_atomic is 0");
	return cause__advise(stall->cause,
			     "set max_rd_atomic, or the CM's initiator_depth, to 1 or more");
}

/* With both ends recorded, or the other one out of sight, it is as if the retries had run out. */
static void blame_silence(const struct stall *stall)
{
	const struct event *event = stall->seen->event;
	int state = stall->wait->peer.state;
	bool deaf = state == IBV_QPS_ERR || state == IBV_QPS_RESET || state == IBV_QPS_INIT;

	stall->cause->certainty = CERTAINTY_INFERRED;
	if (stall->peer || stall->wait->peer.presence != PEER_HERE) {
		incident__explain_no_answer(&(struct incident){
			event, IBV_WC_RETRY_EXC_ERR, &event__notification(event)->request,
			stall->qp, stall->peer, stall->cause });
		return;
	}
	cause__set(stall->cause,
		   !deaf		? "no_answer" :
		   state == IBV_QPS_ERR ? "peer_failed" :
					  "peer_not_ready",
		   "No acknowledgement comes from ");
	name_peer(stall);
	cause__append(stall->cause, ", which is in the state %s%s", qp_state__name(state),
		      deaf ? " and so drops what arrives" : ". The cause is unknown");
	stall->cause->certainty = deaf ? CERTAINTY_OBSERVED : CERTAINTY_UNKNOWN;
	cause__advise(stall->cause, "record both ends from their start");
}

static void add_patience(const struct stall *stall)
{
	const struct qp_wait *wait = stall->wait;
	const struct event *event = stall->seen->event;
	const struct driver *driver = driver__of(host__device(event->host, event->device));

	if (wait->not_ready && wait->rnr_retry == ENDLESS_RETRIES)
		cause__append(stall->cause, ". With rnr_retry=7 the QP retries for ever");
	else if (!wait->not_ready && !wait->timeout)
		cause__append(stall->cause, ". With timeout=0 the QP waits for ever");
	else if (!wait->not_ready && wait->retry_cnt == ENDLESS_RETRIES && driver->retries_for_ever)
		cause__append(stall->cause, ". With retry_cnt=7, %s retries for ever",
			      driver->name);
}

static bool explain_sender(const struct stall *stall)
{
	uint64_t still_ns = stall->seen->wait.still_ns;
	const struct cause *cause = stall->cause;

	if (stall->wait->not_ready)
		blame_receiver(stall);
	else if (stall->wait->unsent)
		blame_unsent(stall);
	else if (stall->peer_gone && stall->gone_ns >= MIN(still_ns / 2, SHORT_WAIT))
		blame_departure(stall);
	else
		blame_silence(stall);
	if (!stall->wait->unsent)
		add_patience(stall);
	return still_ns >= LONG_WAIT ||
	       (cause->certainty != CERTAINTY_UNKNOWN && !cause__is(cause, "packet_loss"));
}

/* What the other threads and QPs of a process say of a QP that has nothing outstanding. */
struct company {
	bool traffic; /* some QP was making progress */
	bool waiting; /* some thread was polling, or waiting for a completion */
	bool may_poll; /* some thread was running, or would have been had it not been stopped */
	uint64_t asleep_ns; /* the longest wait of a thread for a completion event */
	unsigned connected, stranded, patient;
};

static struct company survey(struct run *run, const struct seen_process *process)
{
	struct company company = { 0 };

	for_each_pointer(const struct seen_wait, seen, process->waits) {
		const struct wait *wait = &seen->wait;

		if (wait->moment != WAIT_AT_END && wait->moment != WAIT_STALLED)
			continue;
		if (!wait->is_qp) {
			bool sleeps = !g_strcmp0(wait->thread.function, "ibv_get_cq_event");

			company.may_poll |= wait->thread.state == THREAD_ACTIVE ||
					    wait->thread.state == THREAD_STOPPED;
			company.waiting |= wait->thread.state == THREAD_ACTIVE || sleeps;
			company.asleep_ns = MAX(company.asleep_ns, sleeps ? wait->still_ns : 0);
			continue;
		}
		company.traffic |= wait->still_ns < SHORT_WAIT;
		if (!qp_wait__is_connected(&wait->qp))
			continue;
		company.connected++;
		company.stranded += stall_of(run, seen, NULL).peer_gone;
		company.patient += wait->qp.rnr_retry == ENDLESS_RETRIES;
	}
	return company;
}

/* A healthy server may keep the QP of a client that has left, so that alone proves nothing. */
static bool explain_receiver(const struct stall *stall, const struct company *company)
{
	const struct seen_process *process = run__process(stall->run, stall->seen->event->pid);
	const struct qp_wait *wait = stall->wait;
	bool left = process->exit && !process->exit->ending.signal && !process->interrupt;
	int64_t peer_pid = stall->peer ? (int64_t)stall->peer->lifetime.pid : wait->peer.pid;
	bool own = peer_pid == stall->seen->event->pid &&
		   (!stall->peer || stall->peer->lifetime.recording == stall->run->recording);

	if (!stall->peer_gone || stall->gone_ns < SHORT_WAIT || company->traffic || own ||
	    (peer_pid <= 0 && !wait->older))
		return false;
	stall->cause->certainty = CERTAINTY_INFERRED;
	return ((stall->peer_exit && !ending__was_requested(&stall->peer_exit->ending)) ||
		(!left && company->waiting && company->stranded == company->connected)) &&
	       blame_departure(stall);
}

static void add_qp_hang(const struct stall *stall)
{
	struct event *finding = add_hang(stall->run, stall->seen, stall->cause);

	if (!stall->qp)
		return;
	qp_end__write(stall->qp, finding->notes);
	finding->object = finding->object ?: object__ref(stall->qp->lifetime.object);
}

/* A card's queues cannot be seen, and its counters are for all of its users together. */
static bool judge_by_counter(const struct stall *stall, const struct company *company)
{
	const struct qp_wait *wait = stall->wait;
	const struct wait *seen = &stall->seen->wait;
	struct event *finding;

	if (seen->moment != WAIT_AT_END || seen->still_ns < LONG_WAIT || !wait->not_ready ||
	    wait->outstanding != UNSET || wait->shared || company->traffic ||
	    wait->rnr_retry != ENDLESS_RETRIES)
		return false;
	blame_receiver(company->patient == 1 ? stall : &(struct stall){ .cause = stall->cause });
	add_patience(stall);
	stall->cause->certainty = CERTAINTY_INFERRED;
	cause__append(stall->cause,
		      ". This is inferred from the device's counter, as no other process uses it");
	if (company->patient == 1) {
		add_qp_hang(stall);
		return true;
	}
	finding = run__add_finding(
		stall->run, stall->seen->event, "hang",
		"its QPs had made no progress for %.1f s, while the device counted %" PRId64
		" retries",
		seconds(seen->still_ns), wait->retries);
	g_clear_pointer(&finding->object, object__unref);
	cause__copy(&event__diagnosis(finding)->cause, stall->cause);
	return true;
}

/* An event is raised only by a completion that arrives while its CQ is armed. */
static bool judge_by_cq(struct run *run, const struct seen_wait *seen,
			const struct company *company)
{
	const struct qp_wait *wait = &seen->wait.qp;
	cause_auto cause = { .certainty = CERTAINTY_INFERRED };
	struct stall stall = stall_of(run, seen, &cause);

	if (wait->unpolled <= 0 || MIN(seen->wait.still_ns, company->asleep_ns) < LONG_WAIT ||
	    company->may_poll || company->traffic)
		return false;
	cause__set(
		&cause, "missed_event",
		"A thread sleeps in ibv_get_cq_event while a CQ of this QP holds %d completion%s that will raise no event: %s",
		wait->unpolled, wait->unpolled == 1 ? "" : "s",
		wait->armed ?
			"the CQ was armed only afterwards" :
			"the CQ is not armed, and each ibv_req_notify_cq is good for one event only");
	cause__advise(
		&cause,
		"before each wait, call ibv_req_notify_cq and then poll the CQ until it is empty");
	add_qp_hang(&stall);
	return true;
}

static void judge_process(struct run *run, const struct seen_process *process)
{
	struct company company = survey(run, process);
	bool counted = false, missed = false;

	for_each_pointer(const struct seen_wait, seen, process->waits) {
		cause_auto cause = { .certainty = CERTAINTY_OBSERVED };
		struct stall stall;

		if (seen->wait.moment != WAIT_AT_END && seen->wait.moment != WAIT_STALLED)
			continue;
		if (!seen->wait.is_qp)
			judge_thread(run, seen);
		else if (!missed && seen->wait.qp.unpolled > 0)
			missed = judge_by_cq(run, seen, &company);
		if (!seen->wait.is_qp || !qp_wait__is_connected(&seen->wait.qp) ||
		    seen->wait.still_ns < SHORT_WAIT)
			continue;
		stall = stall_of(run, seen, &cause);
		/* It gave up after the last look, and that error is the failure. */
		if (stall.qp && (stall.qp->error || stall.qp->stop))
			continue;
		if (stall.wait->outstanding > 0 ? explain_sender(&stall) :
						  explain_receiver(&stall, &company))
			add_qp_hang(&stall);
		else
			counted = counted || judge_by_counter(&stall, &company);
	}
}

bool run__find_hangs(struct run *run)
{
	guint before = run->findings->len;

	for_each_pointer(const struct seen_wait, seen, run->waits) {
		const struct seen_process *process = run__process(run, seen->event->pid);

		if (process->waits->pdata[0] == seen)
			judge_process(run, process);
	}
	return run->findings->len > before;
}
