/*
 * Questions to the recorded network: netdevs, routes, neighbours and GIDs. @network is a "network"
 * note or a host's facts. Addresses are text, and an IPv4-mapped GID counts as its IPv4 address.
 */
#pragma once

#include "recording/decode/event.h"

/* The network just after @event if that was noted, else as the host's facts have it. Borrowed. */
const json_t *network__at(const struct event *event);

/* The GID table of a port, as a new array. */
json_t *network__gids(const json_t *network, const char *device, uint64_t port);

/*
 * Whether the recording holds all of a table such as "routes", so that an absence means something.
 */
bool network__is_whole(const json_t *network, const char *table);

/* These lend their results, and give NULL for none. A NULL @netdev matches any. */
const json_t *network__netdev(const json_t *network, const char *name);
const json_t *network__owner(const json_t *network, const char *address);
const json_t *network__route(const json_t *network, const char *address, const char *netdev);

/* "d0", or "bond0 (a bond in mode active-backup of d0, d2)". The caller frees it. */
char *network__describe_netdev(const json_t *network, const char *name);

/*
 * "nobody answered for 192.0.2.77 on d0...", or NULL if the address is local or its next hop is
 * known to have answered. The caller frees it.
 */
char *network__describe_silence(const json_t *network, const char *address, const char *netdev);

/* "ipv4", "link-local" or "ipv6", as scenarios name a GID's meaning. */
const char *address__kind(const char *address);

/* @address without the "::ffff:" of an IPv4 GID. */
const char *address__plain(const char *address);

/* The length of @prefix, such as "192.0.2.0/24", if it holds the plain @address. Otherwise -1. */
int address__match(const char *prefix, const char *address);
