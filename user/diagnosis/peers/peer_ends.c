/* Describes the two ends of a connection in a failure's notes. */
#include "diagnosis/peers/peer_ends.h"

#include "diagnosis/peers/peer_cause.h"
#include "util/json.h"

static json_t *lifetime_json(const struct lifetime *lifetime)
{
	json_t *json = json_object();

	json__put(json, "host", json__string(lifetime->recording->host->name));
	json__put(json, "pid", json_integer(lifetime->pid));
	json__put(json, "device", json__string(lifetime->device));
	json__put(json, "object", json__string(lifetime->name));
	return json;
}

static void put_setting(json_t *json, const char *key, const struct qp_end *qp,
			enum qp_setting setting)
{
	if (qp->settings[setting] != UNSET)
		json__put(json, key ? key : qp_setting_fields[setting],
			  json_integer(qp->settings[setting]));
}

static json_t *qp_json(const struct qp_end *qp)
{
	json_t *json = lifetime_json(&qp->lifetime);

	if (qp->lifetime.seen_created)
		json__put(json, "qp_num", json_integer(qp->lifetime.number));
	json__put(json, "gid", json__string(qp->address));
	put_setting(json, "gid_index", qp, QP_GID_INDEX);
	json__put(json, "gid_type", json__string(qp->gid_type));
	json__put(json, "netdev", json__string(qp->netdev));
	if (qp->id)
		json__put(json, "address", json__string(qp->id->source));
	return json;
}

static json_t *settings_json(const struct qp_end *qp)
{
	static const enum qp_setting shown[] = { QP_TIMEOUT,	   QP_RETRY_CNT, QP_RNR_RETRY,
						 QP_MIN_RNR_TIMER, QP_SQ_PSN,	 QP_RQ_PSN };
	json_t *json = json_object();

	json__put(json, "qp_type", json__string(constant_set__name(&qp_types, qp->type)));
	json__put(json, "path_mtu", json__string(constant_set__name(&mtus, qp->settings[QP_MTU])));
	for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
		put_setting(json, NULL, qp, shown[i]);
	return json;
}

void qp_ends__note(json_t *notes, const struct qp_end *qp, const struct qp_end *peer)
{
	json__put(notes, "local", qp_json(qp));
	json__put(notes, "settings", settings_json(qp));
	if (peer)
		json__put(notes, "peer", qp_json(peer));
	/* What this end was told stands, even where the peer sends from another address. */
	put_setting(notes, "peer.qp_num", qp, QP_DEST);
	if (qp->destination && !qp->iwarp)
		json__put(notes, qp->settings[QP_GID_INDEX] == UNSET ? "peer.address" : "peer.gid",
			  json__string(qp->destination));
	if (qp->id && qp->id->destination)
		json__put(notes, "peer.address", json__string(qp->id->destination));
}

void cm_ends__note(json_t *notes, const struct cm_end *id, const struct cm_end *other)
{
	json__put(notes, "local", lifetime_json(&id->lifetime));
	json__put(notes, "local.address", json__string(id->source));
	if (other)
		json__put(notes, "peer", lifetime_json(&other->lifetime));
	if (id->destination)
		json__put(notes, "peer.address", json__string(id->destination));
}
