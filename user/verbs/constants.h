/* Names for enums, mask bits and errnos, as libibverbs and librdmacm spell them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_ERRNO 4095

struct constant {
	const char *name; /* in full: "IBV_QPT_RC" */
	int64_t value;
};

struct constant_set {
	const char *prefix; /* what text may leave out: "IBV_QPT_" */
	const struct constant *constants; /* ends with a NULL name */
};

#define CONSTANT(name)      \
	{                   \
#name, name \
	}

/* The full name of @value, or NULL. */
const char *constant_set__name(const struct constant_set *set, int64_t value);

/* @name without the set's prefix. */
const char *constant_set__shorten(const struct constant_set *set, const char *name);

/* Finds a full or short @name in any letter case. Fails with a suggestion. */
int constant_set__parse(const struct constant_set *set, const char *name, int64_t *value);

/* "EINVAL" for a positive errno, the kernel's own included, or "errno N". Never freed. */
const char *errno__name(int err);

/* The positive errno of a name in any letter case, or of a number. Fails with a suggestion. */
int errno__parse(const char *name, int *err);

extern const struct constant_set access_flags, advices, async_event_types, atomic_caps,
	buffer_types, cm_event_types, cm_join_flags, cm_option_levels, cm_options, cm_port_spaces,
	counted_operations, cq_flags, device_cap_flags, gid_types, link_layers, mig_states, mtus,
	mw_types, open_flags, port_states, protections, qp_attr_mask, qp_create_flags,
	qp_send_operations, qp_states, qp_types, rereg_flags, send_flags, srq_attr_mask, srq_types,
	wc_opcodes, wc_statuses, wq_states, wr_opcodes;
