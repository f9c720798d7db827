/* What the files behind recording/host/host.h share. */
#pragma once

#include <jansson.h>
#include <libmnl/libmnl.h>
#include <stdbool.h>

#include "recording/host/host.h"

/*
 * Sets netdevs, routes and neighbours in @facts, and lists under "truncated" those that are not
 * whole.
 */
void host__add_network(json_t *facts);

/* Attributes by type. Types from here up are newer than any that is read. */
#define NETLINK_TYPES 128

struct attributes {
	const struct nlattr *of[NETLINK_TYPES];
};

void attributes__of_message(struct attributes *attributes, const struct nlmsghdr *message,
			    size_t header_size);

/* A NULL @nest has none. */
void attributes__of_nest(struct attributes *attributes, const struct nlattr *nest);

/* An attribute of one or four bytes, or @absent. */
int64_t attributes__number(const struct attributes *attributes, int type, int64_t absent);

/* A string attribute, borrowed, or NULL. */
const char *attributes__text(const struct attributes *attributes, int type);

/*
 * Sends netlink @protocol a request of @type, with @size bytes of @payload, and calls @callback for
 * each message until it returns MNL_CB_STOP. @flags is NLM_F_DUMP or NLM_F_ACK. False if the kernel
 * refused.
 */
bool netlink__request(int protocol, uint16_t type, uint16_t flags, const void *payload, size_t size,
		      mnl_cb_t callback, void *context);

/* {DEVICE: its enum rdma_driver_id}. If ib_uverbs is not loaded, asking loads it. */
json_t *host__driver_ids(void);

/* json__put() of a string, which is freed. NULL and "" are skipped. */
void host__put_text(json_t *object, const char *key, char *text);

/* Probes for features.c: each says what it has @seen, and returns NULL or a remedy. */
const char *feature__probe_devices(GString *seen);
const char *feature__probe_libibverbs(GString *seen);
const char *feature__probe_rdma_cm(GString *seen);
