/* Pairs the ends of connections by their addresses and numbers, orders and describes them. */
#include <infiniband/verbs.h>

#include "diagnosis/peers/ends_private.h"
#include "util/json.h"

/* A number that was reused more often than this pairs only within the last of its uses. */
#define MAX_CANDIDATES 64

static struct adapter *find_destination(const struct qp_end *qp, const struct recording *within)
{
	return ends__only(qp->lifetime.recording->ends, ADAPTERS_BY_ADDRESS, within,
			  (uintptr_t)qp->path.destination);
}

bool qp_end__stays_local(const struct qp_end *qp)
{
	return find_destination(qp, qp->lifetime.recording);
}

struct adapter *qp_end__destination(const struct qp_end *qp)
{
	if (!qp->path.destination || qp->iwarp || qp->settings[QP_DEST] == UNSET)
		return NULL;
	/* Many hosts share some addresses, such as a container bridge's, and each means its own. */
	return find_destination(qp, qp->lifetime.recording) ?: find_destination(qp, NULL);
}

struct cm_end *cm_end__peer(const struct cm_end *id)
{
	return ends__only(id->lifetime.recording->ends, IDS_BY_ADDRESSES, id->destination,
			  (uintptr_t)id->source);
}

/* Whether @qp is connected to @target. */
static bool points_at(const struct qp_end *qp, const struct qp_end *target)
{
	if (qp->iwarp)
		return qp_end__peer(qp) == target;
	return qp->settings[QP_DEST] == (int32_t)target->lifetime.number &&
	       qp_end__destination(qp) == target->adapter;
}

/* How well @candidate, which has the number that @qp sends to, fits as its peer. */
static int fit(const struct qp_end *qp, const struct qp_end *candidate)
{
	bool outlived_setup = candidate->lifetime.recording != qp->lifetime.recording ||
			      (candidate->lifetime.created_ns <= qp->ready_ns &&
			       candidate->lifetime.ended_ns >= qp->lifetime.created_ns);

	if (!points_at(candidate, qp))
		return outlived_setup;
	return 2 + 4 * outlived_setup +
	       (candidate->settings[QP_RQ_PSN] == qp->settings[QP_SQ_PSN]) +
	       (candidate->settings[QP_SQ_PSN] == qp->settings[QP_RQ_PSN]);
}

struct qp_end *qp_end__peer(const struct qp_end *qp)
{
	const struct cm_end *other = qp && qp->id ? cm_end__peer(qp->id) : NULL;
	const GPtrArray *candidates;
	struct qp_end *best = NULL;
	int best_fit = -1;

	if (!qp || (other && other->qp))
		return other ? other->qp : NULL;
	candidates = ends__all(qp->lifetime.recording->ends, QPS_BY_NUMBER, qp_end__destination(qp),
			       qp->settings[QP_DEST]);
	for (guint i = candidates->len - MIN(candidates->len, MAX_CANDIDATES); i < candidates->len;
	     i++) {
		int score = fit(qp, candidates->pdata[i]);

		if (score >= best_fit)
			best = score > best_fit ? candidates->pdata[i] : NULL;
		best_fit = MAX(score, best_fit);
	}
	return best;
}

uint32_t qp_end__mtu(const struct qp_end *qp)
{
	int32_t code = qp->settings[QP_MTU];

	return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128U << code : 0;
}

/* A time of @peer's recording, plus some offset in [least, most], is that time in @qp's. */
struct offsets {
	__int128 least, most;
};

static struct offsets bound_offset(const struct qp_end *qp, const struct qp_end *peer)
{
	int64_t own_start = qp->lifetime.recording->host->start_realtime_ns;
	int64_t peer_start = peer->lifetime.recording->host->start_realtime_ns;
	struct offsets offsets = { -(__int128)NEVER, NEVER };

	if (qp->lifetime.recording == peer->lifetime.recording)
		return (struct offsets){ 0, 0 };
	/* One device is one boot of one machine, and so one clock. */
	if (qp->adapter == peer->adapter && own_start && peer_start) {
		offsets.least = offsets.most = (__int128)peer_start - own_start;
		return offsets;
	}
	/* Each end has to learn the other's number before it can reach RTR. */
	if (qp->ready_ns != NEVER && peer->lifetime.seen_created && !qp->iwarp)
		offsets.most = (__int128)qp->ready_ns - peer->lifetime.created_ns;
	if (peer->ready_ns != NEVER && qp->lifetime.seen_created &&
	    peer->settings[QP_DEST] == (int32_t)qp->lifetime.number)
		offsets.least = (__int128)qp->lifetime.created_ns - peer->ready_ns;
	return offsets;
}

enum order qp_end__order(const struct qp_end *qp, uint64_t own_ns, const struct qp_end *peer,
			 uint64_t peer_ns)
{
	struct offsets offsets = bound_offset(qp, peer);

	if (peer_ns == NEVER || peer_ns + offsets.least > own_ns)
		return ORDER_AFTER;
	return peer_ns + offsets.most <= own_ns ? ORDER_BEFORE : ORDER_UNSURE;
}

uint64_t qp_end__time_since(const struct qp_end *qp, uint64_t own_ns, const struct qp_end *peer,
			    uint64_t peer_ns)
{
	struct offsets offsets = bound_offset(qp, peer);
	__int128 offset = offsets.most;

	if (qp->ready_ns != NEVER && peer->ready_ns != NEVER)
		offset =
			CLAMP((__int128)qp->ready_ns - peer->ready_ns, offsets.least, offsets.most);
	return (uint64_t)CLAMP(own_ns - (peer_ns + offset), 0, INT64_MAX);
}

const char *lifetime__owner(const struct lifetime *lifetime)
{
	g_autofree char *process = g_strdup_printf("pid %u", lifetime->pid);

	return lifetime->consumer ?: ends__string(lifetime->recording->ends, process);
}

const char *lifetime__describe(const struct lifetime *lifetime)
{
	g_autoptr(GString) text = g_string_new(lifetime->object->name);

	if (lifetime->object->kind == OBJECT_QP && lifetime->number)
		g_string_append_printf(text, " (QP %u)", lifetime->number);
	g_string_append_printf(text, " of %s on %s", lifetime__owner(lifetime),
			       lifetime->recording->host->name);
	return ends__string(lifetime->recording->ends, text->str);
}

static json_t *lifetime_json(const struct lifetime *lifetime)
{
	return json_pack(
		"{so so* sI so* ss}", "host", json__string(lifetime->recording->host->name),
		"consumer", json__string(lifetime->consumer), "pid", (json_int_t)lifetime->pid,
		"device", json__string(lifetime->device), "object", lifetime->object->name);
}

static json_t *setting_json(const struct qp_end *qp, enum qp_setting setting)
{
	return qp->settings[setting] == UNSET ? NULL : json_integer(qp->settings[setting]);
}

static json_t *qp_json(const struct qp_end *qp)
{
	json_t *json = lifetime_json(&qp->lifetime);

	if (qp->lifetime.seen_created)
		json__put(json, "qp_num", json_integer(qp->lifetime.number));
	json__put(json, "gid", json__string(qp->path.source));
	json__put(json, "gid_index", setting_json(qp, QP_GID_INDEX));
	json__put(json, "gid_type",
		  qp->path.gid_type ? json_string(gid_type__name(qp->path.gid_type)) : NULL);
	json__put(json, "netdev", json__string(qp->path.netdev));
	json__put(json, "address", json__string(qp->id ? qp->id->source : NULL));
	return json;
}

void qp_end__write(const struct qp_end *qp, json_t *notes)
{
	const struct qp_end *peer = qp_end__peer(qp);
	json_t *settings = json_object();

	json__put(settings, "qp_type", json__string(constant_set__name(&qp_types, qp->type)));
	json__put(settings, "path_mtu",
		  json__string(constant_set__name(&mtus, qp->settings[QP_MTU])));
	for (enum qp_setting shown = QP_TIMEOUT; shown <= QP_RQ_PSN; shown++)
		json__put(settings, qp_setting_fields[shown], setting_json(qp, shown));
	json__put(notes, "local", qp_json(qp));
	json__put(notes, "settings", settings);
	json__put(notes, "peer", peer ? qp_json(peer) : NULL);
	/* What this end was told stands, even where the peer sends from another address. */
	json__put(notes, "peer.qp_num", setting_json(qp, QP_DEST));
	if (!qp->iwarp)
		json__put(notes, qp->settings[QP_GID_INDEX] == UNSET ? "peer.address" : "peer.gid",
			  json__string(qp->path.destination));
	json__put(notes, "peer.address", json__string(qp->id ? qp->id->destination : NULL));
}

void cm_end__write(const struct cm_end *id, json_t *notes)
{
	const struct cm_end *peer = cm_end__peer(id);

	json__put(notes, "local", lifetime_json(&id->lifetime));
	json__put(notes, "local.address", json__string(id->source));
	json__put(notes, "peer", peer ? lifetime_json(&peer->lifetime) : NULL);
	json__put(notes, "peer.address", json__string(id->destination));
}
