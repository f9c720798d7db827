/* The host that a scenario runs on: its devices, GIDs and addresses. */
#pragma once

#include <infiniband/verbs.h>

#include "reproduction/scenario/scenario.h"

struct local_devices;

/* @forced_device, unless NULL, stands for every device that is named. It is never freed. */
struct local_devices *local_devices__new(const char *forced_device);

/* Loads the providers and learns the devices' drivers, once, so that children inherit both. */
void local_devices__preload(void);

/*
 * Makes the context that the device line @step names current, opening it on first use. If another
 * device stands in, @remark says so.
 */
int local_devices__select(struct local_devices *local, const struct step *step, char *remark,
			  size_t size);

/* Fails if the CM has bound an id to a @device that could not stand in for the current one. */
int local_devices__check_bound(struct local_devices *local, const struct ibv_device *device);

/* The current context, or else the first device's. NULL, with a message, if there is none. */
struct ibv_context *local_devices__context(struct local_devices *local);

/* The current device, which this does not open. NULL, with a message, if there is none. */
struct ibv_device *local_devices__device(struct local_devices *local);

/* These fail with a message that says what the current device lacks. */
int local_devices__find_gid(struct local_devices *local, unsigned port, struct symbolic_gid wanted,
			    struct ibv_gid_entry *entry);
int local_devices__find_address(struct local_devices *local, enum gid_family family, uint16_t port,
				struct sockaddr *address);
int local_devices__find_lid(struct local_devices *local, unsigned port, uint16_t *lid);

/* Fails, naming the first, unless this host meets the needs of @step. */
int local_devices__check_needs(struct local_devices *local, const struct step *step);

/* Whether packets sent there stay on this host. */
bool local_devices__is_local_path(struct local_devices *local, const struct ibv_ah_attr *path);
bool address__is_local(const struct sockaddr *address);
