/* Finds what the two ends of a connection disagree about. */
#include <infiniband/verbs.h>
#include <string.h>

#include "diagnosis/peers/peer_cause.h"
#include "model/network.h"
#include "util/json.h"

uint32_t qp__mtu(const struct qp_end *qp)
{
	int32_t code = qp->settings[QP_MTU];

	return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128U << code : 0;
}

bool qps__differ_in_mtu(const struct qp_end *qp, const struct qp_end *peer,
			struct peer_cause *verdict)
{
	g_autofree char *own = NULL, *other = NULL;

	if (!qp__mtu(qp) || !qp__mtu(peer) || qp__mtu(qp) == qp__mtu(peer))
		return false;
	own = lifetime__describe(&qp->lifetime);
	other = lifetime__describe(&peer->lifetime);
	peer_cause__blame(verdict, "mtu_mismatch",
			  "The two ends disagree on the path MTU: %s has %u, and %s has %u", own,
			  qp__mtu(qp), other, qp__mtu(peer));
	return peer_cause__advise(verdict, "set path_mtu=%u at both ends",
				  MIN(qp__mtu(qp), qp__mtu(peer)));
}

bool qps__differ_in_psn(const struct qp_end *sender, const struct qp_end *receiver,
			struct peer_cause *verdict)
{
	int32_t sent = sender->settings[QP_SQ_PSN], expected = receiver->settings[QP_RQ_PSN];
	g_autofree char *own = NULL, *other = NULL;

	/* An unreliable QP takes up whatever number a message starts with. */
	if (sent == UNSET || expected == UNSET || sent == expected || sender->type == IBV_QPT_UC)
		return false;
	own = lifetime__describe(&sender->lifetime);
	other = lifetime__describe(&receiver->lifetime);
	peer_cause__blame(verdict, "psn_mismatch",
			  "The two ends disagree on the first PSN: %s sends from sq_psn %d, and %s "
			  "expects rq_psn %d",
			  own, sent, other, expected);
	return peer_cause__advise(verdict, "make each end's rq_psn the other's sq_psn");
}

static const char *type_name(const struct qp_end *qp)
{
	return constant_set__shorten(&qp_types, constant_set__name(&qp_types, qp->type));
}

bool qps__differ_in_type(const struct qp_end *qp, const struct qp_end *peer,
			 struct peer_cause *verdict)
{
	g_autofree char *own = NULL, *other = NULL;

	/* The two ends of an XRC connection differ by design, and a vendor's types are unknown. */
	if (qp->type == peer->type || qp->type < IBV_QPT_RC || qp->type > IBV_QPT_UD ||
	    peer->type < IBV_QPT_RC || peer->type > IBV_QPT_UD)
		return false;
	own = lifetime__describe(&qp->lifetime);
	other = lifetime__describe(&peer->lifetime);
	peer_cause__blame(verdict, "qp_type_mismatch",
			  "The two ends disagree on the QP type: %s is %s, and %s is %s", own,
			  type_name(qp), other, type_name(peer));
	return peer_cause__advise(verdict, "create both QPs with the same qp_type");
}

static bool is_ipv4(const char *gid)
{
	return !strcmp(address__kind(gid), "ipv4");
}

bool qps__differ_in_gid_type(const struct qp_end *qp, const struct qp_end *peer,
			     struct peer_cause *verdict)
{
	g_autofree char *own = NULL, *other = NULL;

	if (!qp->gid_type || !peer->gid_type || !qp->address || !peer->address ||
	    (!strcmp(qp->gid_type, peer->gid_type) &&
	     is_ipv4(qp->address) == is_ipv4(peer->address)))
		return false;
	own = lifetime__describe(&qp->lifetime);
	other = lifetime__describe(&peer->lifetime);
	peer_cause__blame(
		verdict, "gid_type_mismatch",
		"The two ends disagree on the GID type: %s uses GID %d (%s, %s), and %s uses "
		"GID %d (%s, %s)",
		own, qp->settings[QP_GID_INDEX], qp->gid_type, address__plain(qp->address), other,
		peer->settings[QP_GID_INDEX], peer->gid_type, address__plain(peer->address));
	return peer_cause__advise(
		verdict, "choose GIDs of one type and address family, by looking at each host's "
			 "table: their indexes need not match");
}

bool qp__leaves_subnet(const struct qp_end *qp, struct peer_cause *verdict)
{
	const struct network *network = qp->lifetime.recording->host->network;
	const struct netdev *netdev = network__netdev(network, qp->netdev);
	const char *subnet = NULL;

	if (!qp->address || !qp->destination || !netdev ||
	    is_ipv4(qp->address) != is_ipv4(qp->destination) ||
	    network__owner(network, qp->destination))
		return false;
	for_each_item(assigned, netdev->addresses) {
		const char *prefix = *assigned;

		if (address__match(prefix, address__plain(qp->address)) < 0)
			continue;
		if (address__match(prefix, address__plain(qp->destination)) >= 0)
			return false;
		subnet = prefix;
	}
	if (!subnet)
		return false;
	peer_cause__blame(
		verdict, "subnet_mismatch",
		"The two ends are on different subnets: %s on %s sends from GID %d (%s on %s) "
		"to %s, which works only if RoCE is routed between them",
		qp->lifetime.name, qp->lifetime.recording->host->name, qp->settings[QP_GID_INDEX],
		subnet, qp->netdev, address__plain(qp->destination));
	return peer_cause__advise(verdict,
				  "choose GIDs on one subnet, or check the routes both ways");
}
