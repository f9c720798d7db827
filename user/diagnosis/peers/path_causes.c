/* Looks for the cause of a failed request in the ports, addresses and links under a QP. */
#include <string.h>

#include "diagnosis/peers/incident.h"

/* The recorder sees a change of the host at most this long after it happened. */
#define CHANGE_LAG_NS (NS_PER_S / 2)

/* The largest path MTU whose packets fit into an Ethernet frame of 1500 bytes. */
#define STANDARD_PATH_MTU 1024

static uint32_t packet_bytes(const struct incident *incident)
{
	return CLAMP(incident->request->length, 0, qp_end__mtu(incident->qp));
}

bool incident__check_port_mtu(struct incident *incident, const struct qp_end *end)
{
	if (!end->path.port_mtu || packet_bytes(incident) <= end->path.port_mtu)
		return false;
	cause__set(
		incident->cause, "port_mtu",
		"Packets of %u bytes do not fit: the path MTU is %u, and the active MTU of %s on "
		"%s is %u",
		packet_bytes(incident), qp_end__mtu(incident->qp),
		end->lifetime.device ?: "the port", end->adapter->host, end->path.port_mtu);
	return cause__advise(incident->cause,
			     "set path_mtu=%u at both ends, or raise the link's MTU",
			     end->path.port_mtu);
}

/* Whether @network lacks something that @end needs for the request. If so, sets @cause. */
static bool find_outage(const struct incident *incident, const struct qp_end *end,
			const struct network *network, struct cause *cause)
{
	const char *whose = end == incident->qp ? "This end's" : "The peer's";
	const char *name = end->lifetime.device, *host = end->adapter->host;
	const struct port *port =
		device__port(network__device(network, name), end->settings[QP_PORT]);
	const struct gid *gid = port__gid(port, end->settings[QP_GID_INDEX]);

	if (!port)
		return false;
	if (!strcmp(port->state, "DOWN")) {
		cause__set(cause, "port_down",
			   "%s port went down: port %d of %s on %s lost its link", whose,
			   end->settings[QP_PORT], name, host);
		return cause__advise(cause, "check that link and its switch port");
	}
	if (end->path.source && (!gid || strcmp(gid->address, end->path.source))) {
		cause__set(
			cause, "gid_gone",
			"%s GID went away while the QP was connected: %s on %s lost GID %d (%s on %s)",
			whose, name, host, end->settings[QP_GID_INDEX],
			address__plain(end->path.source), end->path.netdev ?: "no netdev");
		return cause__advise(cause, "keep that address while QPs use it; after a change, "
					    "query the GIDs again and connect new QPs");
	}
	if (!port->active_mtu ||
	    port->active_mtu >= MIN(packet_bytes(incident), end->path.port_mtu))
		return false;
	cause__set(
		cause, "port_mtu",
		"%s MTU was lowered while the QP was connected: %s on %s went from %u to %u, and "
		"packets of %u bytes no longer fit",
		whose, name, host, end->path.port_mtu, port->active_mtu, packet_bytes(incident));
	return cause__advise(cause, "restore the link's MTU, or connect again with path_mtu=%u",
			     port->active_mtu);
}

bool incident__check_outage(struct incident *incident, const struct qp_end *end)
{
	const struct host *host = end->lifetime.recording->host;
	uint64_t failed = incident->event->time_ns, sent = incident__first_try_ns(incident);
	const struct qp_end *qp = incident->qp;

	/* If there were more snapshots than are kept, nothing says how long the last one held. */
	for (size_t i = 0; i < MIN(host->snapshots.count, HOST_MAX_SNAPSHOTS - 1); i++) {
		const struct snapshot *now = &host->snapshots.items[i];
		uint64_t earliest = now->time_ns - MIN(now->time_ns, CHANGE_LAG_NS);
		uint64_t until = i + 1 < host->snapshots.count ? now[1].time_ns : NEVER;

		if (now->time_ns < end->ready_ns || earliest > end->lifetime.ended_ns ||
		    qp_end__order(qp, failed, end, earliest) == ORDER_AFTER ||
		    qp_end__order(qp, sent, end, until) == ORDER_BEFORE ||
		    !find_outage(incident, end, snapshot__network(now), incident->cause))
			continue;
		return qp_end__order(qp, failed, end, now->time_ns) == ORDER_BEFORE ||
		       cause__append(incident->cause,
				     ". That this came before the failure is inferred");
	}
	return false;
}

/* The tables that were read after the failure, or else the last ones of @end's recording. */
static const struct network *network_of(const struct incident *incident, const struct qp_end *end)
{
	const struct host *host = end->lifetime.recording->host;

	for_each_item(snapshot, host->snapshots)
		if (qp_end__order(incident->qp, incident->event->time_ns - 1, end,
				  snapshot->time_ns) == ORDER_AFTER)
			return snapshot__network(snapshot);
	return host->network;
}

/* A container's netdev may have the name of one of the recorder's, so the address counts too. */
static const struct netdev *netdev_of(const struct network *network, const struct qp_end *end)
{
	const struct netdev *netdev = network__netdev(network, end->path.netdev);

	return netdev && network__owner(network, end->path.source) ? netdev : NULL;
}

bool incident__check_neighbour(struct incident *incident, const struct qp_end *from,
			       const struct qp_end *to)
{
	const struct network *there = network_of(incident, to);
	const struct netdev *right = netdev_of(there, to), *wrong;
	const struct neighbour *entry =
		right ? network__neighbour(network_of(incident, from), to->path.source,
					   from->path.netdev) :
			NULL;
	struct cause *cause = incident->cause;

	if (!entry || !entry->mac || !right->mac || !strcmp(entry->mac, right->mac))
		return false;
	wrong = network__netdev_with_mac(there, entry->mac);
	/* Some modes of a bond answer with the MAC of any of its slaves. */
	if (wrong ? wrong->master && right->bond_mode : !there->all_netdevs || right->bond_mode)
		return false;
	if (!wrong) {
		cause__set(cause, "wrong_neighbour",
			   "Another machine answered for %s, or the entry is stale",
			   entry->address);
		cause__advise(cause,
			      "look for a second holder of %s and for a proxy ARP; then flush "
			      "that entry and connect again",
			      entry->address);
	} else {
		cause__set(cause, "wrong_nic",
			   "%s has two NICs %s, and the wrong one, %s, answered %s",
			   to->adapter->host,
			   netdev__is_in_subnet(wrong, to->path.source) ? "in one subnet" :
									  "on one link",
			   wrong->name, strchr(entry->address, ':') ? "for its address" : "ARP");
		cause__advise(
			cause,
			"on %s, give each NIC a subnet of its own, or set the sysctls "
			"net.ipv4.conf.all.arp_ignore=1 and arp_announce=2; then flush that neighbour "
			"entry and connect again",
			to->adapter->host);
	}
	return cause__append(cause,
			     ": the neighbour entry on %s sends packets for %s to %s, but that GID "
			     "belongs to %s on %s (%s, %s)",
			     from->adapter->host, entry->address, entry->mac,
			     to->lifetime.device ?: "a device", to->adapter->host, right->name,
			     right->mac);
}

/* Whether the earlier requests show that only packets far smaller than this one's have passed. */
static bool is_first_of_its_size(const struct incident *incident)
{
	return incident->request->earlier_count &&
	       incident->request->earlier_longest <= packet_bytes(incident) / 2;
}

static void add_sizes(const struct incident *incident)
{
	cause__append(
		incident->cause,
		"requests of up to %u bytes had succeeded just before, and no packet of %u bytes was acknowledged",
		incident->request->earlier_longest, packet_bytes(incident));
}

bool incident__check_sizes(struct incident *incident)
{
	if (!is_first_of_its_size(incident) || packet_bytes(incident) <= STANDARD_PATH_MTU)
		return false;
	cause__set(
		incident->cause, "path_mtu_too_large",
		"Small messages passed and a large one did not, so an MTU between the two ports "
		"is probably lower than theirs (inferred; a link that broke just then would look "
		"the same): ");
	add_sizes(incident);
	return cause__advise(incident->cause,
			     "raise the MTU of every switch port and router on the way, or set "
			     "path_mtu=%u at both ends; 'ping -M do -s %u %s' tests the way",
			     STANDARD_PATH_MTU, packet_bytes(incident),
			     address__plain(incident->qp->path.destination));
}

/* Only a neighbour entry would show that this is the cause. */
static void add_shared_subnet(struct incident *incident, const struct qp_end *from,
			      const struct qp_end *to)
{
	const struct network *there = to ? network_of(incident, to) : NULL;
	const struct netdev *own = to ? netdev_of(there, to) : NULL;

	if (!own ||
	    (from && own->mac &&
	     network__neighbour(network_of(incident, from), to->path.source, from->path.netdev)))
		return;
	for_each_item(other, there->netdevs) {
		if (other == own || !netdev__is_in_subnet(other, to->path.source))
			continue;
		cause__append(
			incident->cause,
			". %s has two NICs in one subnet, %s and %s, so the wrong one may have "
			"answered ARP",
			to->adapter->host, own->name, other->name);
		return;
	}
}

void incident__add_path_hints(struct incident *incident)
{
	const struct qp_end *qp = incident->qp;
	const struct work_request *request = incident->request;
	uint32_t packet = request->length == UNSET ? qp_end__mtu(qp) : packet_bytes(incident);

	if (is_first_of_its_size(incident)) {
		cause__append(incident->cause, ". A lower MTU on the way is possible: ");
		add_sizes(incident);
	} else if (qp->path.netdev && packet > STANDARD_PATH_MTU && !request->earlier_count) {
		cause__append(incident->cause,
			      ". Its packets of up to %u bytes need jumbo frames on "
			      "every switch between the two",
			      packet);
	}
	if (qp_end__stays_local(qp))
		return;
	add_shared_subnet(incident, qp, incident->peer);
	add_shared_subnet(incident, incident->peer, qp);
}
