/* The host that a scenario runs on: its devices, and what its GIDs and addresses mean. */
#pragma once

#include <infiniband/verbs.h>

#include "scenario/scenario.h"

struct site;

/* @forced_device, unless NULL, stands for every device that is named. It is never freed. */
struct site *site__new(const char *forced_device);

/*
 * Makes context @number of the device @name current, opening it on first use. The first device
 * stands in for a NULL @name, and for one that this host does not have.
 */
int site__select(struct site *site, const char *name, uint64_t number);

/* The current context, or else the first device's. NULL, with a message, if there is none. */
struct ibv_context *site__context(struct site *site);

/* The current device, which this does not open. NULL, with a message, if there is none. */
struct ibv_device *site__device(struct site *site);

/* These fail with a message that says what the current device lacks. */
int site__find_gid(struct site *site, unsigned port, struct gid_meaning meaning,
		   struct ibv_gid_entry *entry);
int site__find_address(struct site *site, enum gid_family family, uint16_t port,
		       struct sockaddr *address);
int site__find_lid(struct site *site, unsigned port, uint16_t *lid);

/* Fails, naming the first, unless this host meets the needs of @step. */
int site__check_needs(struct site *site, const struct step *step);

/* Whether packets sent there stay on this host. */
bool site__is_local_path(struct site *site, const struct ibv_ah_attr *path);
bool address__is_local(const struct sockaddr *address);
