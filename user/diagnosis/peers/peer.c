/* Collects the failures that have no failing call, and judges each once all ends are known. */
#include "diagnosis/peers/peer.h"

#include <infiniband/verbs.h>
#include <inttypes.h>
#include <string.h>

#include "diagnosis/peers/peer_cause.h"
#include "diagnosis/peers/peer_ends.h"
#include "util/json.h"

/* In one recording. Those beyond are reported as they were recorded, without a cause. */
#define MAX_CASES 8192
#define MAX_FINDINGS 8192

/* An event that is to be judged. */
struct case_file {
	struct event *event;
	struct recording *recording;
	struct qp_end *qp;
	struct cm_end *id;
	json_t *added;
	bool failed;
	bool recovered;
};

struct peers {
	struct fabric *fabric;
	GPtrArray *cases;
	GHashTable *by_key; /* see key_of() */
	GPtrArray *findings;
	const struct recording *counted;
	unsigned count;
};

static void case_file__free(void *data)
{
	struct case_file *file = data;

	event__unref(file->event);
	json_decref(file->added);
	g_free(file);
}

struct peers *peers__new(void)
{
	struct peers *peers = g_new0(struct peers, 1);

	peers->fabric = fabric__new();
	peers->cases = g_ptr_array_new_with_free_func(case_file__free);
	peers->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	peers->findings = events__new();
	return peers;
}

void peers__free(struct peers *peers)
{
	if (!peers)
		return;
	g_ptr_array_unref(peers->findings);
	g_hash_table_unref(peers->by_key);
	g_ptr_array_unref(peers->cases);
	fabric__free(peers->fabric);
	g_free(peers);
}

static char *key_of(const struct event *event)
{
	return g_strdup_printf("%" PRIu64 " %d %s", event->seq, event->kind, event->host->path);
}

static bool is_flush(const struct event *event)
{
	return event->kind == EVENT_COMPLETION &&
	       json__is_text(event->notes, "status", "IBV_WC_WR_FLUSH_ERR");
}

static bool is_qp_error(const struct event *event)
{
	return event->kind == EVENT_OTHER && json__is_text(event->notes, "kind", "qp_error");
}

static bool is_judged(const struct event *event)
{
	if (event->kind == EVENT_CM || event->kind == EVENT_ASYNC)
		return event->failed;
	return event->kind == EVENT_COMPLETION || is_qp_error(event);
}

static void want_keys(struct fabric *fabric, const json_t *notes)
{
	json_t *entry;
	size_t i;

	fabric__want(fabric, json__number(notes, "work_request.rkey", 0));
	fabric__want(fabric, json__number(notes, "refused.rkey", 0));
	json_array_foreach(json__at(notes, "work_request.sg_list"), i, entry)
		fabric__want(fabric, json__number(entry, "lkey", 0));
}

void peers__feed(struct peers *peers, struct event *event)
{
	struct recording *recording = fabric__feed(peers->fabric, event);
	struct case_file *file;

	if (!is_judged(event))
		return;
	if (peers->counted != recording)
		peers->count = 0;
	peers->counted = recording;
	/* The flushes of a long life of orderly shutdowns must leave room for a real error. */
	if (peers->count >= (event->failed ? MAX_CASES : MAX_CASES / 2))
		return;
	peers->count++;

	file = g_new0(struct case_file, 1);
	file->event = event__ref(event);
	file->recording = recording;
	file->qp = fabric__pin_qp(peers->fabric, event);
	file->id = fabric__pin_id(peers->fabric, event);
	file->added = json_object();
	file->failed = event->failed;
	g_ptr_array_add(peers->cases, file);
	g_hash_table_insert(peers->by_key, key_of(event), file);
	want_keys(peers->fabric, event->notes);
	if (file->qp && file->qp->settings[QP_DEST] != UNSET)
		fabric__want(peers->fabric, file->qp->settings[QP_DEST]);
}

/* Enters the event in its QP's story. What follows the program's own shutdown is no part of it. */
static void file_under_qp(struct case_file *file)
{
	struct event *event = file->event, **first;
	struct qp_end *qp = file->qp;

	/* ibv_wc_status_str() names no QP, but a process may have had only one. */
	if (!qp && event->kind == EVENT_COMPLETION && !json__at(event->notes, "qp_num") &&
	    !file->recording->has_gaps && !file->recording->forgot[OBJECT_QP])
		qp = g_hash_table_lookup(file->recording->sole_qps, GUINT_TO_POINTER(event->pid));
	if (!qp)
		return;

	file->qp = qp;
	if (is_flush(event))
		qp->flushed += CLAMP(json__number(event->notes, "count", 1), 1, UINT32_MAX);
	if (!event->failed && qp->lifetime.ended_ns <= event->time_ns)
		return;
	first = is_flush(event)			? &qp->flush :
		event->kind == EVENT_COMPLETION ? &qp->error :
						  &qp->sign;
	if (!*first)
		*first = event;
}

/* The one event under which all that went wrong on @qp is reported, or NULL. */
static const struct event *lead_event(const struct qp_end *qp)
{
	if (qp->error)
		return qp->error;
	if (qp->sign && qp->sign->kind == EVENT_ASYNC)
		return qp->sign;
	/* An iWARP QP is flushed when its peer disconnects, which is how a connection ends. */
	if (qp->iwarp || !qp->lifetime.seen_created || qp->lifetime.recording->has_gaps)
		return qp->sign && json__at(qp->sign->notes, "source") ? NULL : qp->sign;
	return qp->flush ? qp->flush : qp->sign;
}

static int64_t status_in(const json_t *notes, const char *key)
{
	const char *name = json__text(notes, key, NULL);
	int64_t status;

	return name && !constant_set__parse(&wc_statuses, name, &status) ? status : UNSET;
}

/* Whether @peer's first error is the other side of a request that this end refused. */
static bool was_refused(const struct qp_end *peer)
{
	int64_t status = peer && peer->error ? status_in(peer->error->notes, "status") : UNSET;

	return (status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR ||
		status == IBV_WC_REM_OP_ERR) &&
	       !json__is_text(peer->error->notes, "queue", "receive");
}

static struct incident incident_of(const struct fabric *fabric, const struct event *event,
				   const char *status_key, const struct qp_end *qp)
{
	return (struct incident){ fabric,
				  event,
				  status_in(event->notes, status_key),
				  json__at(event->notes, "work_request"),
				  qp,
				  qp ? fabric__peer(fabric, qp) : NULL };
}

/* Says what @qp's peer had asked of it, from the responder's own view. */
static void explain_refusal(const struct fabric *fabric, const struct qp_end *qp,
			    struct peer_cause *verdict)
{
	const json_t *refused = json__at(qp->sign->notes, "refused");
	struct incident incident = { fabric,  qp->sign, status_in(refused, "status"),
				     refused, NULL,	qp };
	g_autofree char *detail = NULL;

	if (completion__check_remote_memory(&incident, verdict))
		detail = g_strdup_printf(". As its sender would see it: %s", verdict->cause);
	peer_cause__blame(
		verdict, verdict->id ? verdict->id : "refused_request",
		"This QP entered the error state by refusing a request of its peer with %s%s",
		json__text(refused, "status", "an error"), detail ? detail : "");
}

/* Why a QP with no error completion of its own entered the error state. */
static void explain_state(const struct fabric *fabric, const struct qp_end *qp,
			  const struct qp_end *peer, struct peer_cause *verdict)
{
	const json_t *sign = qp->sign ? qp->sign->notes : NULL;
	struct incident incident;

	if (was_refused(peer)) {
		g_autofree char *who = lifetime__describe(&peer->lifetime);

		peer_cause__blame(verdict, "refused_request",
				  "This QP entered the error state by refusing a request of %s: %s",
				  who, json__text(peer->error->notes, "text", ""));
		verdict->consequence = true;
	} else if (json__at(sign, "refused")) {
		explain_refusal(fabric, qp, verdict);
	} else if (json__at(sign, "driver_status")) {
		incident = incident_of(fabric, qp->sign, "driver_status", qp);
		completion__explain(&incident, verdict);
		if (verdict->id)
			peer_cause__add(verdict, ". ");
		else
			peer_cause__blame(verdict, "local_error", "%s", "");
		peer_cause__add(verdict, "The driver failed the request with %s, then flushed it",
				json__text(sign, "driver_status", "an error"));
	} else if (lead_event(qp)->kind != EVENT_ASYNC) {
		peer_cause__blame(
			verdict, "unknown",
			"The QP entered the error state, and the program had not asked for that. "
			"The cause is unknown: no error completion of it was recorded");
	}
}

/*
 * An iWARP responder refuses a request by ending the connection, so its sender sees only a flush.
 */
static bool check_termination(const struct incident *incident, struct peer_cause *verdict)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;

	return qp && qp->iwarp && qp->flush == incident->event && !lead_event(qp) && peer &&
	       peer->sign && peer->sign->kind == EVENT_ASYNC &&
	       peer_cause__blame(
		       verdict, "peer_failed",
		       "The peer ended the connection after an error of its own, such as a request whose key, rights or bounds it refused: %s",
		       json__text(peer->sign->notes, "text", "an async event"));
}

static void judge_qp_event(const struct fabric *fabric, struct case_file *file,
			   struct peer_cause *verdict)
{
	const struct event *event = file->event;
	struct qp_end *qp = file->qp, *peer = qp ? fabric__peer(fabric, qp) : NULL;
	bool leads = qp && lead_event(qp) == event;
	struct incident incident = incident_of(fabric, event, "status", qp);

	file->failed |= check_termination(&incident, verdict);
	if (qp && (leads || file->failed))
		qp_ends__note(file->added, qp, peer);
	if (leads) {
		incident.request = qp__failed_request(qp);
		json__put(file->added, "work_request", json_incref(qp__failed_request(qp)));
		/*
		 * Within a recording, the responder's side of an error folds under the requester's.
		 */
		file->failed =
			event->failed || !was_refused(peer) ||
			(is_flush(event) && peer->lifetime.recording != qp->lifetime.recording);
		if (qp->flushed && !is_flush(event))
			json__put(file->added, "flushed", json_integer(qp->flushed));
	} else if (qp && lead_event(qp)) {
		json__put(file->added, "follows", json_integer(lead_event(qp)->seq));
		verdict->consequence = event->failed && event->kind != EVENT_COMPLETION;
	}
	if (qp && qp->sign && event__is_injected(qp->sign) && !qp->error) {
		peer_cause__blame_fault(verdict, qp->sign);
		return;
	}
	if (event__is_injected(event))
		peer_cause__blame_fault(verdict, event);
	else if (event->kind == EVENT_COMPLETION && !is_flush(event))
		completion__explain(&incident, verdict);
	else if (leads)
		explain_state(fabric, qp, peer, verdict);
}

static void judge(const struct fabric *fabric, struct case_file *file)
{
	struct peer_cause verdict = { 0 };

	if (file->event->kind != EVENT_CM) {
		judge_qp_event(fabric, file, &verdict);
	} else {
		if (file->id)
			cm_ends__note(file->added, file->id, fabric__other_id(fabric, file->id));
		if (event__is_injected(file->event) && !json__at(file->event->notes, "failed_call"))
			peer_cause__blame_fault(&verdict, file->event);
		else
			cm_event__explain(fabric, file->event, file->id, &verdict);
		file->recovered = cm_event__is_recovered(fabric, file->event, file->id);
	}
	peer_cause__store(&verdict, file->added);
}

static void apply(const struct case_file *file, struct event *event)
{
	json_t *notes = event->notes ? json_copy(event->notes) : json_object();

	/* An earlier explanation stays if it was proved, or saw a peer that is missing now. */
	if (json__flag(notes, "fix.verified") ||
	    (json__at(notes, "peer.host") && !json__at(file->added, "peer.host")))
		json_object_update_missing(notes, file->added);
	else
		json_object_update(notes, file->added);
	json_object_del(notes, "same_number_here");
	json_decref(event->notes);
	event->notes = notes;
	event->failed = file->failed;
	event->harmless = event->recovered = file->recovered;
	if (!event->object && file->qp)
		event->object = object__ref(file->qp->lifetime.object);
}

static struct event *add_finding(struct peers *peers, const struct qp_end *qp,
				 const struct qp_end *peer, struct peer_cause *verdict)
{
	json_t *notes = json_pack("{s:s, s:s}", "kind", "finding", "finding", verdict->id);
	struct event *finding = event__derive(qp->lifetime.recording->first, EVENT_FINDING, notes);

	finding->seq = qp->ready_seq;
	finding->time_ns = qp->ready_ns;
	finding->pid = finding->tid = qp->lifetime.pid;
	finding->device = qp->lifetime.device;
	g_clear_pointer(&finding->process, json_decref);
	finding->object = object__ref(qp->lifetime.object);
	json__put(notes, "text", json__string(verdict->cause));
	qp_ends__note(notes, qp, peer);
	peer_cause__store(verdict, notes);
	g_ptr_array_add(peers->findings, finding);
	return finding;
}

/* Routed RoCE is healthy, so without a failure this is a remark, made once for each recording. */
static void compare_subnets(struct peers *peers, const struct qp_end *qp, const struct qp_end *peer,
			    GHashTable *done)
{
	bool failed =
		qp->error && json__is_text(qp->error->notes, "status", "IBV_WC_RETRY_EXC_ERR");
	struct peer_cause verdict = { 0 };

	if ((!failed && (!peer || g_hash_table_contains(done, qp->lifetime.recording))) ||
	    !qp__leaves_subnet(qp, &verdict))
		return;
	g_hash_table_add(done, qp->lifetime.recording);
	add_finding(peers, qp, peer, &verdict)->failed = failed;
}

/* @done holds the QPs, and the recordings, that have had their say. */
static void compare_ends(struct peers *peers, const struct qp_end *qp, GHashTable *done)
{
	const struct qp_end *peer = fabric__peer(peers->fabric, qp);
	bool mutual = peer && peer->ready_ns != NEVER && fabric__peer(peers->fabric, peer) == qp;
	struct peer_cause verdict = { 0 };

	compare_subnets(peers, qp, peer, done);
	if (!mutual || qp->iwarp)
		return;
	if (qps__differ_in_psn(qp, peer, &verdict))
		add_finding(peers, qp, peer, &verdict);
	if (g_hash_table_contains(done, peer))
		return;
	g_hash_table_add(done, (void *)qp);
	if (qps__differ_in_mtu(qp, peer, &verdict))
		add_finding(peers, qp, peer, &verdict);
	if (qps__differ_in_type(qp, peer, &verdict))
		add_finding(peers, qp, peer, &verdict);
	if (qps__differ_in_gid_type(qp, peer, &verdict))
		add_finding(peers, qp, peer, &verdict);
}

void peers__finish(struct peers *peers)
{
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
	struct case_file **cases = (struct case_file **)peers->cases->pdata;
	const GPtrArray *qps = fabric__qps(peers->fabric);

	fabric__finish(peers->fabric);
	for (guint i = 0; i < peers->cases->len; i++)
		file_under_qp(cases[i]);
	for (guint i = 0; i < peers->cases->len; i++)
		judge(peers->fabric, cases[i]);
	for (guint i = 0; i < qps->len && peers->findings->len < MAX_FINDINGS; i++)
		if (((struct qp_end *)qps->pdata[i])->ready_ns != NEVER)
			compare_ends(peers, qps->pdata[i], done);
	for (guint i = 0; i < peers->cases->len; i++)
		apply(cases[i], cases[i]->event);
}

void peers__annotate(const struct peers *peers, struct event *event)
{
	g_autofree char *key = is_judged(event) ? key_of(event) : NULL;
	const struct case_file *file = key ? g_hash_table_lookup(peers->by_key, key) : NULL;

	if (file)
		apply(file, event);
}

const GPtrArray *peers__findings(const struct peers *peers)
{
	return peers->findings;
}

bool peers__is_consequence(const struct event *event)
{
	return json__flag(event->notes, "consequence");
}
