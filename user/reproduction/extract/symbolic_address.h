/* What a GID, an address or a QP number meant on the host that was recorded. */
#pragma once

#include "recording/decode/event.h"
#include "reproduction/scenario/scenario.h"

/* The kind of GID at @index of a port's table. False if that entry is empty. */
bool symbolic_address__of_gid_index(const struct event *call, unsigned port, uint64_t index,
				    struct symbolic_gid *symbolic);

/* The device that has @gid, interned, and the kind that it is there. NULL if it is another host's.
 */
const char *symbolic_address__of_gid(const struct event *call, const uint8_t gid[16],
				     struct symbolic_gid *symbolic);

/* Whether @address is that of a netdev under an RDMA device. */
bool symbolic_address__is_local(const struct event *call, const struct value *address);

/* A key for the QP that has @number on @device, for a table that hashes pointers. */
void *symbolic_address__qp_key(const char *device, uint32_t number);

/* The key of the QP that @number names in @call, or NULL if that QP is on another host. */
void *symbolic_address__of_qp_number(const struct event *call, uint64_t number);
