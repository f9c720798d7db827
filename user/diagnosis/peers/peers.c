/* Collects the failures that have no failing call, and explains each once all ends are known. */
#include "diagnosis/peers/peers.h"

#include <infiniband/verbs.h>
#include <inttypes.h>

#include "diagnosis/peers/incident.h"
#include "recording/decode/finding.h"
#include "util/json.h"

/* In one recording. Those beyond are reported as they were recorded, without a cause. */
#define MAX_ENTRIES 8192
#define MAX_FINDINGS 8192

/* An event that is to be explained, and then what was found. */
struct entry {
	struct event *event;
	struct recording *recording;
	struct qp_end *qp;
	struct cm_end *id;
	json_t *added;
	bool failed;
	struct cause cause;
	bool recovered;
	bool consequence;
};

struct peers {
	struct ends *ends;
	GPtrArray *entries;
	GHashTable *by_key; /* see key_of() */
	GPtrArray *findings;
	struct recording *recording;
	unsigned count; /* of its entries */
};

static void entry__free(void *data)
{
	struct entry *entry = data;

	event__unref(entry->event);
	json_decref(entry->added);
	cause__clear(&entry->cause);
	g_free(entry);
}

struct peers *peers__new(void)
{
	struct peers *peers = g_new0(struct peers, 1);

	peers->ends = ends__new();
	peers->entries = g_ptr_array_new_with_free_func(entry__free);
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
	g_ptr_array_unref(peers->entries);
	ends__free(peers->ends);
	g_free(peers);
}

static char *key_of(const struct event *event)
{
	return g_strdup_printf("%" PRIu64 " %d %s", event->seq, event->kind, event->host->path);
}

static bool needs_cause(const struct event *event)
{
	const struct notification *seen = event__notification(event);

	return seen && seen->kind != NOTIFICATION_COUNTERS && seen->kind != NOTIFICATION_QP_STATE &&
	       (event->failed || (event->kind != EVENT_CM && event->kind != EVENT_ASYNC));
}

/* A full CQ raises the event for each completion, and the first explains them all. */
static void explain_overflow(struct peers *peers, struct entry *entry)
{
	g_autofree char *key = g_strdup_printf("overflow of %p", (void *)entry->event->object);
	const struct entry *first = g_hash_table_lookup(peers->by_key, key);

	if (first) {
		cause__copy(&entry->cause, &first->cause);
		return;
	}
	ends__explain_overflow(peers->ends, entry->event, &entry->cause);
	g_hash_table_insert(peers->by_key, g_steal_pointer(&key), entry);
}

void peers__feed(struct peers *peers, struct event *event)
{
	struct recording *recording = ends__feed(peers->ends, event);
	const struct notification *seen = event__notification(event);
	struct entry *entry;

	if (peers->recording != recording)
		peers->count = 0;
	peers->recording = recording;
	if (!needs_cause(event))
		return;
	/* The flushes of many orderly shutdowns must leave room for a real error. */
	if (peers->count >= (event->failed ? MAX_ENTRIES : MAX_ENTRIES / 2))
		return;
	peers->count++;

	entry = g_new(struct entry, 1);
	*entry = (struct entry){ event__ref(event),
				 recording,
				 ends__pin(peers->ends, event, OBJECT_QP),
				 ends__pin(peers->ends, event, OBJECT_CM_ID),
				 json_object(),
				 event->failed };
	g_ptr_array_add(peers->entries, entry);
	g_hash_table_insert(peers->by_key, key_of(event), entry);
	if (event->kind == EVENT_ASYNC && seen->type == IBV_EVENT_CQ_ERR && event->object &&
	    !event__is_injected(event))
		explain_overflow(peers, entry);
	ends__want(peers->ends, seen->request.window.range.key);
	ends__want(peers->ends, seen->request.remote.key);
	ends__want(peers->ends, seen->refused.remote.key);
	for (unsigned i = 0; i < seen->request.buffer_count; i++)
		ends__want(peers->ends, seen->request.buffers[i].key);
	if (entry->qp && entry->qp->settings[QP_DEST] != UNSET)
		ends__want(peers->ends, entry->qp->settings[QP_DEST]);
}

struct recording *peers__recording(const struct peers *peers)
{
	return peers->recording;
}

/* Notes the event at its QP, unless it follows the program's own shutdown. */
static void tie_to_qp(struct entry *entry)
{
	const struct recording *recording = entry->recording;
	struct event *event = entry->event, **first;
	bool is_flush = notification__completes(event__notification(event), IBV_WC_WR_FLUSH_ERR);
	struct qp_end *qp;

	/* ibv_wc_status_str() names no QP, but a process may have had only one. */
	if (!entry->qp && event->kind == EVENT_COMPLETION &&
	    !event__notification(event)->names_qp && !recording->has_gaps &&
	    !recording->forgot[OBJECT_QP])
		entry->qp = ends__only(recording->ends, QPS_BY_PROCESS, recording, event->pid);
	qp = entry->qp;
	if (qp && is_flush)
		qp->flushed += event__notification(event)->count;
	if (!qp || (!event->failed && qp->lifetime.ended_ns <= event->time_ns))
		return;
	first = is_flush ? &qp->flush : event->kind == EVENT_COMPLETION ? &qp->error : &qp->stop;
	if (!*first)
		*first = event;
}

bool incident__blame_fault(struct incident *incident, const struct event *fault)
{
	if (!fault)
		return false;
	incident->fault = fault;
	incident->cause->certainty = CERTAINTY_OBSERVED;
	return cause__set(incident->cause, "injected", "It was injected by the rule %s",
			  event__rule(fault) ?: "that was given");
}

void incident__add_earlier_failure(struct incident *incident, const struct lifetime *lifetime,
				   uint64_t ns)
{
	const struct event *failure = ends__only(lifetime->recording->ends, FAILED_CALLS,
						 lifetime->recording, OWNER(lifetime));

	if (!failure || failure->time_ns > ns)
		return;
	cause__append(incident->cause, ". Before that, %s had failed with %s in %s",
		      event__verb(failure), errno__name(failure->call.err),
		      lifetime->consumer ?: "that process");
	incident->consequence = true;
}

static void explain(struct entry *entry)
{
	const struct event *event = entry->event;
	const struct notification *seen = event__notification(event);
	struct incident incident = {
		event,	      seen->status, &seen->request, entry->qp, qp_end__peer(entry->qp),
		&entry->cause
	};

	if (event->kind == EVENT_CM) {
		if (entry->id)
			cm_end__write(entry->id, entry->added);
		incident__explain_cm_event(&incident, entry->id);
		entry->recovered = entry->id && cm_end__recovered_from(entry->id, event);
	} else {
		entry->failed = incident__explain_qp_event(&incident, entry->added);
	}
	if (incident.fault)
		event__copy_labels(&(struct event){ .notes = entry->added }, incident.fault);
	entry->consequence = incident.consequence;
	if (incident.consequence)
		json__put(entry->added, "consequence", json_true());
}

static void apply(const struct entry *entry, struct event *event)
{
	json_t *notes = json_copy(event->notes);
	struct cause *cause = &event__diagnosis(event)->cause;
	/* An earlier explanation stays if it was proved, or saw a peer that is missing now. */
	bool stays = cause->fix.verified ||
		     (json__at(notes, "peer.host") && !json__at(entry->added, "peer.host"));

	if (entry->cause.text && !(stays && cause->text))
		cause__copy(cause, &entry->cause);
	if (stays)
		json_object_update_missing(notes, entry->added);
	else
		json_object_update(notes, entry->added);
	json_object_del(notes, "same_number_here");
	json_decref(event->notes);
	event->notes = notes;
	event->failed = entry->failed;
	event->consequence |= entry->consequence;
	event->harmless = event->recovered = entry->recovered;
	if (!event->object && entry->qp)
		event->object = object__ref(entry->qp->lifetime.object);
}

/* Makes a finding of what @check says of the two ends, and returns it. Or NULL. */
static struct event *compare(struct peers *peers, const struct qp_end *qp,
			     const struct qp_end *peer, incident_check *check)
{
	cause_auto cause = { 0 };
	struct event *finding;

	if (!check(&(struct incident){ .qp = qp, .peer = peer, .cause = &cause }))
		return NULL;
	finding = finding__new(qp->lifetime.recording->first, cause.id, cause.text);
	qp_end__write(qp, finding->notes);
	cause__copy(&event__diagnosis(finding)->cause, &cause);
	finding->seq = qp->ready_seq;
	finding->time_ns = qp->ready_ns;
	finding->pid = finding->tid = qp->lifetime.pid;
	finding->consumer = qp->lifetime.consumer;
	finding->background = false;
	finding->device = qp->lifetime.device;
	process__unref(finding->process);
	finding->process = &unknown_process;
	object__unref(finding->object);
	finding->object = object__ref(qp->lifetime.object);
	g_ptr_array_add(peers->findings, finding);
	return finding;
}

/* @done holds the QPs that have been compared, and the recordings whose subnets have. */
static void compare_ends(struct peers *peers, const struct qp_end *qp, GHashTable *done)
{
	const struct qp_end *peer = qp_end__peer(qp);
	bool unanswered =
		notification__completes(event__notification(qp->error), IBV_WC_RETRY_EXC_ERR);
	struct event *subnets = NULL;

	/* Routed RoCE is healthy, so without a failure this is a remark, once a recording. */
	if (unanswered || (peer && !g_hash_table_contains(done, qp->lifetime.recording)))
		subnets = compare(peers, qp, peer, incident__check_subnets);
	if (subnets) {
		subnets->failed = unanswered;
		g_hash_table_add(done, qp->lifetime.recording);
	}
	if (!peer || peer->ready_ns == NEVER || qp_end__peer(peer) != qp || qp->iwarp)
		return;
	compare(peers, qp, peer, incident__check_psns);
	if (g_hash_table_contains(done, peer))
		return;
	g_hash_table_add(done, (void *)qp);
	compare(peers, qp, peer, incident__check_mtus);
	compare(peers, qp, peer, incident__check_qp_types);
	compare(peers, qp, peer, incident__check_gid_types);
}

void peers__finish(struct peers *peers)
{
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
	const GPtrArray *qps = ends__finish(peers->ends);

	for_each_pointer(struct entry, entry, peers->entries)
		tie_to_qp(entry);
	for_each_pointer(struct entry, entry, peers->entries)
		explain(entry);
	for_each_pointer(const struct qp_end, qp, qps)
		if (qp->ready_ns != NEVER && peers->findings->len < MAX_FINDINGS)
			compare_ends(peers, qp, done);
	for_each_pointer(const struct entry, entry, peers->entries)
		apply(entry, entry->event);
}

void peers__annotate(const struct peers *peers, struct event *event)
{
	g_autofree char *key = needs_cause(event) ? key_of(event) : NULL;
	const struct entry *entry = key ? g_hash_table_lookup(peers->by_key, key) : NULL;

	if (entry)
		apply(entry, event);
}

const GPtrArray *peers__findings(const struct peers *peers)
{
	return peers->findings;
}
