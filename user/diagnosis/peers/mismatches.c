/* Finds what the two ends of a connection disagree about. */
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <string.h>

#include "diagnosis/peers/incident.h"

bool incident__check_mtus(struct incident *incident)
{
	uint32_t own = qp_end__mtu(incident->qp), other = qp_end__mtu(incident->peer);

	if (!own || !other || own == other)
		return false;
	cause__set(incident->cause, "mtu_mismatch",
		   "The two ends disagree on the path MTU: %s has %u, and %s has %u",
		   lifetime__describe(&incident->qp->lifetime), own,
		   lifetime__describe(&incident->peer->lifetime), other);
	return cause__advise(incident->cause, "set path_mtu=%u at both ends", MIN(own, other));
}

/* A message that fits into one packet at both ends does not show the difference. */
bool incident__check_message_mtu(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	int64_t length = incident->request->length;

	if (!qp || !peer ||
	    (length != UNSET && length <= MIN(qp_end__mtu(qp), qp_end__mtu(peer))) ||
	    !incident__check_mtus(incident))
		return false;
	return length == UNSET || cause__append(incident->cause,
						". So they cut this message of %" PRId64
						" bytes into different packets",
						length);
}

bool incident__check_psns(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;
	int32_t sent = qp->settings[QP_SQ_PSN], expected = peer->settings[QP_RQ_PSN];

	/* An unreliable QP takes up whatever number a message starts with. */
	if (sent == UNSET || expected == UNSET || sent == expected || qp->type == IBV_QPT_UC)
		return false;
	cause__set(
		incident->cause, "psn_mismatch",
		"The two ends disagree on the first PSN: %s sends from sq_psn %d, and %s expects "
		"rq_psn %d",
		lifetime__describe(&qp->lifetime), sent, lifetime__describe(&peer->lifetime),
		expected);
	return cause__advise(incident->cause, "make each end's rq_psn the other's sq_psn");
}

/* NULL for XRC, whose two ends differ by design, and for a vendor's types. */
static const char *type_name(const struct qp_end *qp)
{
	if (qp->type < IBV_QPT_RC || qp->type > IBV_QPT_UD)
		return NULL;
	return constant_set__shorten(&qp_types, constant_set__name(&qp_types, qp->type));
}

bool incident__check_qp_types(struct incident *incident)
{
	const struct qp_end *qp = incident->qp, *peer = incident->peer;

	if (qp->type == peer->type || !type_name(qp) || !type_name(peer))
		return false;
	cause__set(incident->cause, "qp_type_mismatch",
		   "The two ends disagree on the QP type: %s is %s, and %s is %s",
		   lifetime__describe(&qp->lifetime), type_name(qp),
		   lifetime__describe(&peer->lifetime), type_name(peer));
	return cause__advise(incident->cause, "create both QPs with the same qp_type");
}

static bool is_ipv4(const char *gid)
{
	return !strchr(address__plain(gid), ':');
}

static void add_gid(struct cause *cause, const char *before, const struct qp_end *qp)
{
	cause__append(cause, "%s%s uses GID %d (%s, %s)", before, lifetime__describe(&qp->lifetime),
		      qp->settings[QP_GID_INDEX], gid_type__name(qp->path.gid_type),
		      address__plain(qp->path.source));
}

bool incident__check_gid_types(struct incident *incident)
{
	const struct qp_path *own = &incident->qp->path, *other = &incident->peer->path;

	if (!own->gid_type || !other->gid_type ||
	    (own->gid_type == other->gid_type && is_ipv4(own->source) == is_ipv4(other->source)))
		return false;
	cause__set(incident->cause, "gid_type_mismatch", "The two ends disagree on the GID type");
	add_gid(incident->cause, ": ", incident->qp);
	add_gid(incident->cause, ", and ", incident->peer);
	return cause__advise(
		incident->cause,
		"choose GIDs of one type and address family, by looking at each host's "
		"table: their indexes need not match");
}

bool incident__check_subnets(struct incident *incident)
{
	const struct qp_end *qp = incident->qp;
	const struct qp_path *path = &qp->path;
	const struct host *host = qp->lifetime.recording->host;
	const struct netdev *netdev = network__netdev(host->network, path->netdev);
	const char *subnet = NULL;

	if (!netdev || is_ipv4(path->source) != is_ipv4(path->destination) ||
	    network__owner(host->network, path->destination))
		return false;
	for_each_item(prefix, netdev->addresses) {
		if (address__match(*prefix, address__plain(path->source)) < 0)
			continue;
		if (address__match(*prefix, address__plain(path->destination)) >= 0)
			return false;
		subnet = *prefix;
	}
	if (!subnet)
		return false;
	cause__set(incident->cause, "subnet_mismatch",
		   "The two ends are on different subnets: %s on %s sends from GID %d (%s on %s) "
		   "to %s, which works only if RoCE is routed between them",
		   qp->lifetime.object->name, host->name, qp->settings[QP_GID_INDEX], subnet,
		   path->netdev, address__plain(path->destination));
	return cause__advise(incident->cause,
			     "choose GIDs on one subnet, or check the routes both ways");
}
