/* Finds the QPs that stand still, with what they have outstanding and what became of their peers.
 */
#include <arpa/inet.h>

#include "recording/host/host.h"
#include "recording/probes/completion.h"
#include "recording/watch/process_watch_private.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/sysfs.h"

/* A peer may ask for a pause of 655 ms after each "receiver not ready". */
#define RNR_MEMORY (1500 * NS_PER_MS)

/* One look at one device. */
struct survey {
	struct process_watch *watch;
	GHashTable *by_number; /* the QPs that the kernel listed */
	uint64_t timeouts, rnr_naks;
	uint32_t owner; /* of the connected QPs, or UINT32_MAX if they have several */
};

static uint64_t read_counter(const struct device *device, const char *name)
{
	uint64_t sum = 0;

	for_each_item(port, device->ports) {
		g_autofree char *text =
			name ? sysfs__read("/sys/class/infiniband/%s/ports/%d/hw_counters/%s",
					   device->name, (int)port->number, name) :
			       NULL;

		sum += g_ascii_strtoull(text ?: "", NULL, 10);
	}
	return sum;
}

static bool has_gid(const struct device *device, const char *address)
{
	for_each_item(port, device->ports)
		for_each_item(gid, port->gids)
			if (!g_strcmp0(gid->address, address))
				return true;
	return false;
}

static void look_at_peer(const struct survey *survey, struct watched *it)
{
	struct qp_wait *qp = &it->wait.qp;
	const struct device *home = NULL;
	json_auto_t *elsewhere = NULL;
	const json_t *peer;

	for_each_item(device, qp_tracker__devices(survey->watch->tracker)->devices)
		if (has_gid(device, qp->dgid) && (!home || g_str_equal(device->name, it->device)))
			home = device;
	if (!home)
		return;
	peer = g_hash_table_lookup(survey->by_number, GUINT_TO_POINTER(qp->dest_qp_num));
	if (!g_str_equal(home->name, it->device)) {
		elsewhere = host__queue_pairs(home->name, qp->dest_qp_num);
		peer = json_array_get(elsewhere, 0);
		if (!elsewhere)
			return;
	}
	qp->peer.presence = peer ? PEER_HERE : PEER_GONE;
	it->qp.peer_missed = peer ? 0 : it->qp.peer_missed ?: it->seen;
	qp->peer.gone_ns = peer ? 0 : it->seen - it->qp.peer_missed;
	if (!peer)
		return;
	qp->peer.pid = (int)json__number(peer, "pid", 0);
	qp->peer.state = (int)json__number(peer, "state", UNSET);
	qp->peer.comm = intern(json__text(peer, "comm", NULL));
}

static void note_settings(struct qp_wait *qp, const struct queried_qp *queried)
{
	char dgid[INET6_ADDRSTRLEN];

	qp->port = queried->port;
	qp->timeout = queried->timeout;
	qp->retry_cnt = queried->retry_cnt;
	qp->rnr_retry = queried->rnr_retry;
	qp->max_rd_atomic = queried->max_rd_atomic;
	if (!queried->ah_flags)
		return;
	qp->gid_index = queried->gid_index;
	qp->dgid = intern(inet_ntop(AF_INET6, queried->dgid, dgid, sizeof(dgid)));
}

static uint64_t mix_cq(uint64_t progress, const struct queried_cq *cq)
{
	return (progress * 31 + cq->polled) * 31 + cq->unpolled;
}

/* Without the driver's own view, only the device's counter tells of "receiver not ready". */
static void note_progress(const struct survey *survey, struct watched *it, const json_t *listed,
			  const struct queried_qp *queried)
{
	struct qp_wait *qp = &it->wait.qp;
	uint64_t rnr_mark = queried->has_queue ? queried->rnr_timer : survey->rnr_naks;
	uint64_t progress = queried->has_queue ? queried->progress :
						 (uint64_t)json__number(listed, "sq_psn", 0);
	bool moved;

	/* What it receives does not help a QP whose sends are stuck. */
	progress =
		progress * 31 + (queried->outstanding ? 0 : json__number(listed, "rq_psn", 0) + 1);
	if (!queried->outstanding)
		progress = mix_cq(mix_cq(progress, &queried->send_cq), &queried->recv_cq);
	progress = progress * 31 + qp->state;
	moved = !it->seen || progress != it->qp.progress;
	process_watch__saw(survey->watch, it, moved);
	if (moved) {
		it->qp.retries = survey->timeouts + survey->rnr_naks;
		it->qp.refused = 0;
		it->qp.sent = false;
	} else if (rnr_mark != it->qp.rnr_mark) {
		it->qp.refused = it->seen;
	}
	it->qp.progress = progress;
	it->qp.rnr_mark = rnr_mark;
	it->qp.sent |= queried->oldest_was_sent;
	qp->outstanding = queried->has_queue ? (int)queried->outstanding : UNSET;
	qp->unsent = queried->outstanding && !it->qp.sent;
	qp->not_ready = qp->outstanding && it->seen - it->qp.refused < RNR_MEMORY;
	qp->retries = (int64_t)(survey->timeouts + survey->rnr_naks - it->qp.retries);
}

/*
 * A program may leave completions alone on purpose: those that are not solicited, and those of its
 * sends while it waits on another CQ for a receive.
 */
static void note_unpolled(struct qp_wait *qp, const struct queried_qp *queried)
{
	const struct queried_cq *cq = queried->recv_cq.unpolled || queried->recv_cq.notify ?
					      &queried->recv_cq :
					      &queried->send_cq;

	qp->unpolled = cq->unpolled && cq->notify != NOTIFY_SOLICITED ? (int)cq->unpolled : UNSET;
	qp->armed = cq->notify;
}

static void look_at_qp(const struct survey *survey, struct watched *it, const json_t *listed)
{
	int type = (int)json__number(listed, "type", 0);
	struct qp_wait *qp = &it->wait.qp;
	struct queried_qp queried = { 0 };

	*qp = (struct qp_wait){ it->number,
				(int)json__number(listed, "state", UNSET),
				type == IBV_QPT_RC || type == IBV_QPT_UC,
				(int)json__number(listed, "dest_qp_num", UNSET),
				UNSET,
				UNSET,
				UNSET,
				UNSET,
				UNSET,
				UNSET,
				.older = it->older,
				.shared = survey->owner != it->pid,
				.peer = qp->peer };
	if (completion_hooks__queried(survey->watch->hooks, it->number, &queried) &&
	    qp_wait__is_connected(qp))
		note_settings(qp, &queried);
	note_progress(survey, it, listed, &queried);
	note_unpolled(qp, &queried);
	qp->peer.presence = PEER_UNKNOWN;
	if (qp->dgid && qp->dest_qp_num > 0)
		look_at_peer(survey, it);
	it->suspect = qp_wait__is_connected(qp) &&
		      (queried.outstanding || (qp->not_ready && !qp->shared) ||
		       qp->peer.presence == PEER_GONE);
	if (queried.outstanding && it->wait.still_ns)
		json__put(it->details, "work_request", work_request__json(&queried.oldest, NULL));
}

static uint32_t owner_of(const struct process_watch *watch, const char *device,
			 const json_t *listed)
{
	const struct owned_qp *qp =
		qp_tracker__qp(watch->tracker, device, json__number(listed, "qp_num", 0));

	return json__number(listed, "pid", qp ? qp->pid : 0);
}

void process_watch__look_at_qps(struct process_watch *watch, const char *name)
{
	const struct device *device = network__device(qp_tracker__devices(watch->tracker), name);
	g_autoptr(GHashTable) by_number = g_hash_table_new(NULL, NULL);
	json_auto_t *listed = device ? completion_hooks__list_qps(watch->hooks, device) : NULL;
	struct survey survey = { watch, by_number };

	if (!json_array_size(listed))
		return;
	survey.timeouts = read_counter(device, driver__of(device)->timeout_counter);
	survey.rnr_naks = read_counter(device, driver__of(device)->rnr_counter);
	for_each_json(qp, listed) {
		uint32_t pid = owner_of(watch, name, qp) ?: UINT32_MAX;

		g_hash_table_insert(by_number, GUINT_TO_POINTER(json__number(qp, "qp_num", 0)), qp);
		if (json__number(qp, "dest_qp_num", 0))
			survey.owner = survey.owner && survey.owner != pid ? UINT32_MAX : pid;
	}
	for_each_json(qp, listed) {
		struct watched *it = process_watch__find(watch, owner_of(watch, name, qp), name,
							 json__number(qp, "qp_num", 0));

		if (it)
			look_at_qp(&survey, it, qp);
	}
}
