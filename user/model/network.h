/*
 * A host's RDMA devices, netdevs, routes and neighbours, as its facts or a failure's "network" note
 * have them. Addresses are text, and an IPv4-mapped GID counts as its IPv4 address. A string that
 * was not recorded is "?", or NULL where a comment says so.
 */
#pragma once

#include "model/device.h"

struct netdev {
	const char *name;
	const char *master; /* or NULL */
	const char *mac; /* or NULL */
	bool down, carrier, ipv6_disabled;
	int64_t mtu, carrier_changes;
	LIST_OF(const char *) addresses; /* "192.0.2.1/24" */
	const char *bond_mode; /* NULL unless it is a bond */
	const char *active_slave; /* or NULL */
	LIST_OF(const char *) slaves;
};

struct ip_route {
	const char *destination; /* "192.0.2.0/24" */
	const char *gateway; /* or NULL */
	const char *netdev; /* or NULL */
};

struct neighbour {
	const char *address, *netdev;
	const char *state; /* "REACHABLE", or NULL */
	const char *mac; /* or NULL */
};

struct network {
	LIST_OF(struct device) devices; /* a note has only their names and their GIDs */
	LIST_OF(struct netdev) netdevs;
	LIST_OF(struct ip_route) routes;
	LIST_OF(struct neighbour) neighbours;
	bool all_netdevs, all_routes; /* none is left out, so that an absence means something */
	int64_t namespace; /* the inode of the network namespace that was read, or 0 */
	json_t *source; /* holds the strings */
};

/* @json may be NULL. */
struct network *network__new(const json_t *json);
void network__free(struct network *network);

/* For a variable that is freed when it goes out of scope. */
#define network_autoptr __attribute__((cleanup(network__clear))) struct network
void network__clear(struct network **network);

/* Replaces the tables that @json has, which ends the life of what was borrowed from those. */
void network__update(struct network *network, const json_t *json);

/* These lend their results, and give NULL for none. A NULL @netdev matches any route. */
const struct device *network__device(const struct network *network, const char *name);
const struct netdev *network__netdev(const struct network *network, const char *name);
const struct netdev *network__owner(const struct network *network, const char *address);
const struct ip_route *network__route(const struct network *network, const char *address,
				      const char *netdev);
const struct neighbour *network__neighbour(const struct network *network, const char *address,
					   const char *netdev);
const struct netdev *network__netdev_with_mac(const struct network *network, const char *mac);

/* Whether @netdev is up and has an address in the subnet of @address, which is not link-local. */
bool netdev__is_in_subnet(const struct netdev *netdev, const char *address);

/* "d0", or "bond0 (a bond in mode active-backup of d0, d2)". The caller frees it. */
char *network__describe_netdev(const struct network *network, const char *name);

/*
 * "nobody answered for 192.0.2.77 on d0...", or NULL if the address is local or its next hop is
 * known to have answered. The caller frees it.
 */
char *network__describe_silence(const struct network *network, const char *address,
				const char *netdev);

/* "ipv4", "link-local" or "ipv6", as scenarios name a GID's meaning. */
const char *address__kind(const char *address);

/* @address without the "::ffff:" of an IPv4 GID. */
const char *address__plain(const char *address);

/* The length of @prefix, such as "192.0.2.0/24", if it holds the plain @address. Otherwise -1. */
int address__match(const char *prefix, const char *address);
